"""What the sandbox's three services have in common."""

from aiohttp import web


def is_bad_secret(secret: str) -> bool:
    return "bad" in secret or "invalid" in secret


def hang_up(request: web.Request) -> web.Response:
    """Drop the connection. aiohttp still wants a response, which goes nowhere."""
    if request.transport:
        request.transport.abort()
    return web.Response()
