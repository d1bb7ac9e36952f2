from fixtures import endpoint, serve

__all__ = ["endpoint", "serve"]
