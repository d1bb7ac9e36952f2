from fixtures import endpoint, platform, serve, shared_server, tenant

__all__ = ["endpoint", "platform", "serve", "shared_server", "tenant"]
