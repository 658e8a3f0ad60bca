"""Receipts and notices to customers, from templates to the bytes that go on the wire."""

import hashlib
import traceback
from datetime import datetime
from email.utils import format_datetime
from functools import cache, partial
from pathlib import Path

import jinja2

from providers.text import one_line
from settlement.billing.drafts import Document
from settlement.documents.documents import file_name
from settlement.documents.overrides import broken_template, template_path
from settlement.documents.view import View, view_of
from settlement.errors import SettlementError
from settlement.mail import mime
from settlement.mail.outbox import Kind

MAXIMUM_KEY_CHARACTERS = 255


def compose(
    kind: Kind,
    document: Document,
    *,
    key: str,
    recipient: str,
    sent_at: datetime,
    detail: str = "",
    view: View | None = None,
    pdf: bytes | None = None,
    templates: Path | None = None,
) -> bytes:
    """A complete 7-bit message. The same arguments always give the same bytes."""
    if not (key.isascii() and key.isprintable() and 0 < len(key) <= MAXIMUM_KEY_CHARACTERS):
        raise SettlementError(
            f"{key!r} cannot be the key of a message. "
            f"Use 1 to {MAXIMUM_KEY_CHARACTERS} printable ASCII characters."
        )
    view = view or view_of(document)
    subject, text, html = (
        _render(f"{kind}.{suffix}", view, one_line(detail), templates)
        for suffix in ("subject.txt", "txt", "html")
    )
    sender = mime.ascii_address(document.seller.email)
    digest = hashlib.sha256(key.encode()).hexdigest()[:32]
    headers = {
        "From": mime.mailbox(view.seller.name, sender),
        "To": mime.ascii_address(recipient),
        "Subject": mime.header_text(subject),
        "Date": format_datetime(sent_at),
        "Message-ID": f"<{digest}@{sender.rpartition('@')[2]}>",
        "Auto-Submitted": "auto-generated",
        "X-Settlement-Kind": kind,
        "X-Settlement-Key": key,
    }
    body = mime.alternatives(text, html)
    if pdf is not None:
        body = mime.with_pdf(body, pdf, file_name(document))
    return mime.message(headers, body)


def _render(name: str, view: View, detail: str, templates: Path | None) -> str:
    try:
        return _environment(templates).get_template(name).render(document=view, detail=detail)
    except SettlementError:
        raise
    except Exception as error:  # A template is a small program, and can raise anything.
        _environment.cache_clear()  # So that a running worker picks up the correction.
        # Jinja puts templates in the traceback. The last is at fault, and may be a layout.
        places = [
            (Path(frame.f_code.co_filename), f"line {line}: ")
            for frame, line in traceback.walk_tb(error.__traceback__)
            if "__jinja_exception__" in frame.f_globals
        ]
        path, line = places[-1] if places else (template_path(name, templates), "")
        raise broken_template(path, f"{line}{type(error).__name__}: {error}") from None


@cache
def _environment(templates: Path | None) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FunctionLoader(partial(_source, templates=templates)),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )


def _source(name: str, templates: Path | None) -> tuple[str, str, None] | None:
    path = template_path(name, templates)
    if not path.is_file():
        return None
    try:
        return path.read_text("utf-8-sig"), str(path), None
    except UnicodeDecodeError:
        raise broken_template(path, "it is not saved as UTF-8.") from None
