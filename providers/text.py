"""Text on its way to or from a provider."""

import hashlib
import re

_BREAKS = re.compile(r"[\t\r\n\u2028\u2029]+")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FITS_A_HEADER = re.compile(r"[!-~]([ -~]{0,253}[!-~])?")
_LONGEST_MESSAGE = 500


def printable(text: str) -> str:
    """One line that is safe for a terminal, a database and a checkpoint."""
    return text if text.isprintable() else _CONTROLS.sub("", _BREAKS.sub(" ", text))


def quoted(said: object, secret: str | None = None) -> str:
    """What a provider said, fit to repeat in an error. Providers do echo secrets."""
    text = printable(str(said))
    if secret:
        text = text.replace(secret, "***")
    return text[:_LONGEST_MESSAGE].strip().rstrip(".")


def header_key(key: str) -> str:
    """The idempotency key itself if a header can carry it, and otherwise its digest."""
    if not key:
        raise ValueError("An idempotency key cannot be empty.")
    if _FITS_A_HEADER.fullmatch(key):
        return key
    return "sha256:" + hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()
