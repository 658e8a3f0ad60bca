from urllib.parse import urlsplit


def url_of(server, name):
    """The address of another database on the same server."""
    parts = urlsplit(server.url)
    return f"postgresql://{parts.netloc}/{name}?{parts.query}"
