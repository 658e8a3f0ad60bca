import csv
import io
import json
import re
from datetime import date
from decimal import Decimal

import pytest

from settlement.documents.documents import file_name
from settlement.extras.accountant.registers import REGISTERS
from settlement.extras.accountant.sheets import write_sheet
from tests.documents.samples import CREDIT_NOTE, ENDORSEMENT, EXPORT, INTRA_STATE, UK, changed

ROW = ("=é", -3, Decimal("-9.50"), Decimal("1E-12"), date(2026, 11, 1), None)


def written(columns, rows, format):
    target = io.StringIO(newline="")
    write_sheet(target, columns, rows, format)
    target.seek(0)
    return list(csv.DictReader(target)) if format == "csv" else json.load(target)


def register(name, document):
    return written(REGISTERS[name].columns, REGISTERS[name].rows(document), "json")


def test_numbers_stay_numbers_in_csv():
    (row,) = written("abcdef", [ROW], "csv")
    assert list(row.values()) == ["'=é", "-3", "-9.50", "0.000000000001", "2026-11-01", ""]


def test_decimals_are_strings_in_json():
    (row,) = written("abcdef", [ROW], "json")
    assert list(row.values()) == ["=é", -3, "-9.50", "0.000000000001", "2026-11-01", None]
    assert written("a", [], "json") == []


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("+1+1", "'+1+1"),
        ("-1+1", "'-1+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("  =1", "'  =1"),
        ("\t=1", "\t'=1"),
        ("\r=1", "\r'=1"),
        ("\0=1", "'=1"),
        ("＝1", "'＝1"),
        ("Ltd;=1+1", "Ltd;'=1+1"),
        ('A-1, "B" = c@example.com', 'A-1, "B" = c@example.com'),
    ],
)
def test_no_text_becomes_a_formula(text, cell):
    assert written(["name"], [[text]], "csv") == [{"name": cell}]


@pytest.mark.parametrize("format", ["csv", "json"])
def test_each_row_is_written_before_the_next_is_read(format):
    target = io.StringIO()

    def rows():
        yield ["first"]
        yield ["streamed" if "first" in target.getvalue() else "buffered"]

    write_sheet(target, ["a"], rows(), format)
    assert "streamed" in target.getvalue()


def test_the_invoice_register_has_the_totals():
    (row,) = register("invoices", changed(UK, balance_minor=-2158))
    amounts = [row[name] for name in ("subtotal", "discount", "net", "tax", "total", "due")]
    assert amounts == ["1964.42", "196.44", "1767.98", "353.60", "2121.58", "2100.00"]


@pytest.mark.parametrize("document", [UK, INTRA_STATE, EXPORT, CREDIT_NOTE])
def test_the_registers_agree(document):
    (invoice,) = register("invoices", document)
    net = sum(Decimal(row["amount"]) for row in register("lines", document))
    tax = sum(Decimal(row["tax_amount"]) for row in register("tax", document))
    assert (net, tax) == (Decimal(invoice["net"]), Decimal(invoice["tax"]))


def test_a_credit_note_is_negative():
    (row,) = register("invoices", CREDIT_NOTE)
    assert (row["total"], row["discount"], row["corrects"]) == ("-12.00", "0.00", "UK-000042")


def test_each_tax_has_a_row():
    central, state = register("tax", INTRA_STATE)
    assert central | {"tax_name": "SGST"} == state
    assert central.items() >= {
        ("tax_name", "CGST"),
        ("seller_tax_id", "29AAACE0001A1ZP"),
        ("customer_tax_id", "29AAACK0002B1Z5"),
        ("place_of_supply", "Karnataka (29)"),
        ("taxable_value", "1234567.92"),
        ("tax_percent", "9"),
        ("tax_amount", "111111.11"),
    }


def test_an_untaxed_document_is_in_the_tax_register():
    (row,) = register("tax", EXPORT)
    assert (row["taxable_value"], row["tax_amount"]) == ("1234567.92", "0.00")
    assert row["tax_note"] == ENDORSEMENT


def test_file_names_are_safe_and_distinct():
    numbers = ["A/1", "A-1", "A_1", "A%5F1", "../..", "C:\\1", "CON", 'é "1"\n']
    names = {file_name(changed(UK, number=number)) for number in numbers}
    assert len(names) == len(numbers)
    assert all(re.fullmatch(r"invoice-[\w%.-]+\.pdf", name, re.ASCII) for name in names)
