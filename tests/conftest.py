from fixtures import endpoint, platform, serve, tenant

__all__ = ["endpoint", "platform", "serve", "tenant"]
