# midcall on PostgreSQL. Put the four variables below in a file named .env, then: docker compose up
services:
  midcall:
    build: .
    read_only: true
    restart: unless-stopped
    # Longer than midcall's own 25 s.
    stop_grace_period: 30s
    ports: ["127.0.0.1:7400:7400"]
    environment:
      # The database is reachable only on this project's own network.
      MIDCALL_DATABASE: postgres://midcall:${POSTGRES_PASSWORD:?openssl rand -hex 24}@postgres/midcall?sslmode=disable
      MIDCALL_ENCRYPTION_KEY: ${MIDCALL_ENCRYPTION_KEY:?openssl rand -base64 32}
      MIDCALL_API_KEY: ${MIDCALL_API_KEY:?openssl rand -hex 24}
      MIDCALL_ADMIN_KEY: ${MIDCALL_ADMIN_KEY:?openssl rand -hex 24}
    depends_on:
      postgres: {condition: service_healthy}
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: midcall
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?openssl rand -hex 24}
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, midcall]
      interval: 2s
      retries: 30
volumes:
  data:
