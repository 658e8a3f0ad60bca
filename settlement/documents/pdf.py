"""Invoices and credit notes as PDF/A, set by typst."""

import json
import logging
from dataclasses import asdict
from datetime import UTC, datetime, time
from functools import cache
from pathlib import Path

import typst

from settlement.billing.drafts import Document
from settlement.documents.overrides import broken_template, template_path
from settlement.documents.view import view_of

FONTS = Path(__file__).with_name("fonts")
TEMPLATE = "document.typ"
MISSING_GLYPH = "could not be displayed"

log = logging.getLogger(__name__)


def render_pdf(document: Document, templates: Path | None = None) -> bytes:
    """The same document always gives the same bytes. Safe to call from many threads."""
    try:
        try:
            return _typeset(document, templates, missing_glyphs=False)
        except typst.TypstError as error:
            if MISSING_GLYPH not in error.message:
                raise
        # PDF/A forbids a character that no font has. A name must never block a bill, so this
        # one becomes an ordinary PDF, with a box for each such character and a note about it.
        log.warning(
            "%s has characters that no font covers, so they show as boxes. "
            "Add a font for their script to templates/fonts.",
            document.number,
        )
        return _typeset(document, templates, missing_glyphs=True)
    except typst.TypstError as error:
        raise broken_template(template_path(TEMPLATE, templates), error.diagnostic) from None


def _typeset(document: Document, templates: Path | None, *, missing_glyphs: bool) -> bytes:
    template = template_path(TEMPLATE, templates)
    data = asdict(view_of(document)) | {"missing_glyphs": missing_glyphs}
    # Only the fonts are shared. Keeping a compiler for each thread would save only about 5%.
    return typst.compile(
        template,
        root=template.parent,
        font_paths=_fonts(templates),
        sys_inputs={"document": json.dumps(data)},
        pdf_standards=[] if missing_glyphs else ["a-2b"],
        pdf_tags=False,  # Tags make the file over a third larger.
        timestamp=datetime.combine(document.issued_on, time(), UTC),
    )


@cache
def _fonts(templates: Path | None) -> typst.Fonts:
    folders = [FONTS, templates / "fonts"] if templates else [FONTS]
    return typst.Fonts(include_system_fonts=False, include_embedded_fonts=False, font_paths=folders)
