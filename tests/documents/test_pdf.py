import io
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pypdf import PdfReader

from settlement.documents.pdf import render_pdf
from tests.documents import samples
from tests.documents.samples import UK, changed, line, tax

BOXES_NOTE = "Boxes stand for characters"


def read(document):
    return PdfReader(io.BytesIO(render_pdf(document)))


def words(*pages):
    return " ".join(" ".join(page.extract_text() for page in pages).split())


def is_archival(pdf):
    return pdf.xmp_metadata.pdfaid_part == "2"


CONTENTS = {
    "uk": (
        UK,
        "Invoice UK-000042",
        "Date of issue 1 November 2026",
        "Tax point 1 November 2026",
        "Example Software Ltd 1 Example Street Birmingham B1 1AA United Kingdom",
        "Harbour & Finch Ltd 14 Quay Road Bristol BS1 4DB",
        "VAT number GB999999973",
        "1,250,000 £0.0015 20% £1,875.00",
        "20% −£9.58",
        "Subtotal £1,964.42 Launch offer, 10% −£196.44 Net total £1,767.98",
        "VAT at 20% £353.60 Total £2,121.58 Amount due £2,121.58",
    ),
    "intra-state": (
        samples.INTRA_STATE,
        "Tax invoice IN/2627/000001",
        "GSTIN 29AAACE0001A1ZP",
        "GSTIN 29AAACK0002B1Z5",
        "Place of supply Karnataka (29) Reverse charge No",
        "998315 1,12,05,172 ₹0.11 18% ₹12,32,568.92",
        "Taxable value ₹12,34,567.92 CGST at 9% ₹1,11,111.11 SGST at 9% ₹1,11,111.11",
    ),
    "inter-state": (
        samples.INTER_STATE,
        "Place of supply Maharashtra (27)",
        "IGST at 18% ₹2,22,222.23",
    ),
    "export": (samples.EXPORT, samples.ENDORSEMENT, "Place of supply Germany", "IGST ₹0.00"),
    "flat": (samples.FLAT, "Tax at 8.875% US$156.91"),
    "yen": (changed(samples.FLAT, draft={"currency": "JPY"}), "Amount due JP¥192,489"),
    "credit note": (
        samples.CREDIT_NOTE,
        "Credit note UK-CN-000007",
        "Corrects invoice UK-000042 Invoice date 1 November 2026",
        "Reason: Outage on 3 October",
        "VAT at 20% £2.00 Total credited £12.00",
    ),
    "credit applied": (
        changed(UK, balance_minor=-2158),
        "Total £2,121.58 Credit applied −£21.58 Amount due £2,100.00",
    ),
    "carried": (samples.CARRIED, "Brought forward £0.05 Carried forward £0.17", "too small"),
    "negative": (
        changed(
            samples.CARRIED,
            carried_forward=False,
            balance_minor=0,
            draft={"lines": (line("Corrected", 1, "-5", -500),), "taxes": (tax("VAT", 20, -100),)},
        ),
        "Total −£6.00 Credit to your account £6.00",
    ),
}


@pytest.mark.parametrize("case", CONTENTS)
def test_a_document_carries_what_the_law_and_the_customer_need(case):
    document, *expected = CONTENTS[case]
    pdf = read(document)
    text = words(*pdf.pages)
    assert [phrase for phrase in expected if phrase not in text] == []
    assert len(pdf.pages) == 1
    assert is_archival(pdf)


def test_no_digit_of_a_quantity_or_price_is_rounded_away():
    longest = line("Bytes", "9" * 18 + "." + "9" * 12, "0.000000000001", 0)
    text = re.sub(" ", "", words(*read(changed(UK, draft={"lines": (longest,)})).pages))
    assert "999,999,999,999,999,999.999999999999£0.000000000001" in text


def test_a_long_invoice_repeats_its_heading_and_numbers_its_pages():
    pages = [words(page) for page in read(samples.LONG).pages]
    assert re.findall(r"Meter (\d+)", " ".join(pages)) == [f"{n:02}" for n in range(40)]
    for number, page in enumerate(pages, start=1):
        assert "Description Quantity" in page
        assert f"UK-000042 Page {number} of 3" in page
    assert "Amount due £480.00" in pages[-1]


def test_threads_get_the_same_bytes_as_one_caller():
    documents = [changed(UK, number=f"UK-{n}") for n in range(8)]
    alone = [render_pdf(document) for document in documents]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(render_pdf, documents)) == alone
    assert len(set(alone)) == 8
    assert max(map(len, alone)) < 40_000


def test_the_clock_is_not_in_the_file():
    assert read(UK).metadata.creation_date.isoformat() == "2026-11-01T00:00:00+00:00"


def test_markup_stays_text():
    name = '#panic("x") *a* $b$ <c>'
    assert name in words(*read(changed(UK, customer={"name": name + "\0\u202e"})).pages)


def test_the_shipped_scripts_need_no_boxes():
    name = "Łódź Ελλάς Київ हिन्दी বাংলা ગુજરાતી ਪੰਜਾਬੀ ಕನ್ನಡ മലയാളം ଓଡ଼ିଆ தமிழ் తెలుగు عربي עברית ไทย"
    pdf = read(changed(UK, customer={"name": name}))
    assert is_archival(pdf)
    assert "Łódź Ελλάς Київ" in words(*pdf.pages)
    assert BOXES_NOTE not in words(*pdf.pages)


@pytest.mark.parametrize("name", ["株式会社 Example", "Example 😀", "Example \ue000"])
def test_another_script_shows_as_boxes_and_says_so(name, caplog):
    pdf = read(changed(UK, customer={"name": name}))
    assert BOXES_NOTE in words(*pdf.pages)
    assert "Amount due £2,121.58" in words(*pdf.pages)
    assert not is_archival(pdf)
    assert "UK-000042" in caplog.text
    assert "templates/fonts" in caplog.text


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(st.text(max_size=40))
def test_no_text_blocks_a_bill(text):
    document = changed(
        UK,
        reason=text,
        seller={"name": text},
        customer={"name": text, "address": text},
        draft={"lines": (line(text, 1, 1, 100, text),)},
    )
    assert "VAT at 20% £353.60" in words(*read(document).pages)


def test_unbroken_text_wraps_and_none_is_lost():
    document = changed(
        UK,
        customer={"name": "Ж" * 200, "address": "Ш" * 3000},
        draft={"lines": (line("Ю" * 4000, 1, 1, 100),), "tax_note": "Щ" * 300},
    )
    text = words(*read(document).pages)
    assert [text.count(letter) for letter in "ЖШЮЩ"] == [200, 3000, 4000, 300]
    assert max(len(word) for word in text.split()) < 40
