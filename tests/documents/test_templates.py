import io
import shutil
from datetime import UTC, datetime

import pytest
from pypdf import PdfReader

from settlement.documents import pdf
from settlement.documents.overrides import SHIPPED
from settlement.errors import SettlementError
from settlement.extras.doctor.mail import check_templates
from settlement.mail.compose import compose
from tests.documents.samples import INTER_STATE, UK


def receipt(templates):
    now = datetime.now(UTC)
    return compose(
        "receipt", UK, key="k", recipient="a@example.org", sent_at=now, templates=templates
    )


def test_an_override_replaces_only_its_own_file(tmp_path):
    (tmp_path / "receipt.subject.txt").write_text("Ta for {{ document.number }}\r\n", "utf-8-sig")
    check_templates(tmp_path)
    raw = receipt(tmp_path)
    assert b"Subject: Ta for UK-000042\r\n" in raw
    assert b"We have received your payment" in raw


def test_a_pdf_override_can_use_files_beside_it(tmp_path):
    (tmp_path / "terms.txt").write_text("Thirty days")
    source = (SHIPPED / "document.typ").read_text("utf-8") + '\n#read("terms.txt")'
    (tmp_path / "document.typ").write_text(source, "utf-8-sig", newline="\r\n")
    page = PdfReader(io.BytesIO(pdf.render_pdf(UK, tmp_path))).pages[0]
    assert "Thirty days" in page.extract_text()


def test_a_workspace_font_fills_a_gap(tmp_path, monkeypatch):
    def has_boxes(templates):
        page = PdfReader(io.BytesIO(pdf.render_pdf(INTER_STATE, templates))).pages[0]
        return "Boxes stand for" in page.extract_text()

    for folder, font in {"latin": "NotoSans", "own/fonts": "NotoSansDevanagari"}.items():
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(pdf.FONTS / f"{font}-Regular.ttf", tmp_path / folder)
    monkeypatch.setattr(pdf, "FONTS", tmp_path / "latin")
    assert has_boxes(tmp_path / "absent")
    assert not has_boxes(tmp_path / "own")


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("document.typ", b"#nonsense()", "unknown variable: nonsense"),
        ("document.typ", b'#image("logo.svg")', "file not found"),
        ("document.typ", b"\xa3 \xff", "(?i)utf-8"),
        ("receipt.txt", b"Hello\n{% if %}", "line 2: TemplateSyntaxError"),
        ("layout.html", b"{{ document.totl }}", "line 1: .*totl"),
        ("layout.txt", b"{% endif %}", "line 1: .*endif"),
        ("layout.txt", b"\xa3", "(?i)utf-8"),
        ("credit_note.subject.txt", b"{{ 1 // 0 }}", "ZeroDivisionError"),
        ("payment_failed.html", b'{% extends "gone.html" %}', "gone.html"),
    ],
)
def test_a_broken_override_is_named_with_its_cause(tmp_path, name, source, cause):
    (tmp_path / name).write_bytes(source)
    with pytest.raises(SettlementError, match=cause) as refusal:
        check_templates(tmp_path)
    assert str(tmp_path / name) in str(refusal.value)


def test_a_corrected_override_works_without_a_restart(tmp_path):
    (tmp_path / "receipt.txt").write_text("{{ document.totl }}")
    with pytest.raises(SettlementError, match="totl"):
        check_templates(tmp_path)
    (tmp_path / "receipt.txt").write_text("{{ document.number }} corrected")
    assert b"UK-000042 corrected" in receipt(tmp_path)
