"""One eventful month, as the accountant gets it. The journal and the returns must agree."""

import csv
import io
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from beancount import loader
from beancount.core.data import Transaction

from settlement.billing.periods import Period
from tests.support.office import INDIAN

PLANS = """
[plans.annual]
currency = "GBP"
billed = "advance"
interval = "year"
fee = "3650.00"

[plans.euros]
currency = "EUR"
fee = "100.00"

[plans.dollars]
currency = "USD"
fee = "10.00"

[plans.lakh]
currency = "INR"
fee = "100000.00"

[xero.uk]
revenue = "4000"
"""
NOW = Period.of(datetime.now(ZoneInfo("Europe/London")).date())
LAST = Period.of(datetime.now(UTC).date()).previous
ISSUED = f"{LAST} {NOW.next}"


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def rate(currency, to, value, day="2020-01-01"):
    return {"currency": currency, "to": to, "date": day, "rate": value, "until": "2099-12-31"}


def beancount_balances(office, flags=""):
    entries, errors, _ = loader.load_string(office.cli(f"journal --format beancount {flags}").out)
    assert errors == []
    sums = Counter()
    for entry in (each for each in entries if isinstance(each, Transaction)):
        for posting in entry.postings:
            sums[posting.account, posting.units.currency] += posting.units.number
    return sums


def home_balances(office, seller):
    sums = Counter()
    for row in rows(office.cli(f"journal --seller {seller}").out):
        amount = Decimal(row["home_amount"])
        sums.update({row["debit"]: amount, row["credit"]: -amount})
    return sums


@pytest.mark.slow
def test_a_vat_seller(office):
    office.config += PLANS
    office.edit_config('percent = "20" }', 'percent = "20", consumers_abroad = { FR = "20" } }')
    start = {"start": f"{LAST}-01"}
    office.add("yearly", "leaver", plan="annual", **start)
    office.add('=odd "one"', "cancelled", email="x@example.com", stripe_customer="cus_x", **start)
    office.add("bad", payment_method="pm_card_chargeDeclined", **start)
    office.add("leeds", plan="euros", **start)
    office.add("paris", plan="euros", country="FR", tax_id="TBC", **start)
    office.add("berlin", plan="dollars", country="DE", business="yes", **start)
    office.add("mysore", **INDIAN, **start)

    assert "no exchange rate for EUR" in office.cli(f"preview {LAST}").out
    bills = office.run(LAST, expect=3)
    assert [name for name, bill in bills.items() if bill["state"] == "held"] == ["leeds"]
    assert "leeds" not in dict(office.paid())
    office.load("rates", rate("EUR", "GBP", "0.85"), rate("EUR", "GBP", "0.9", f"{NOW.plus(2)}-01"))
    bills = office.run(LAST)
    office.load("rates", rate("EUR", "GBP", "0.80"))
    office.cli(f"refund {bills['leeds']['invoice']} --amount 12 --ticket T-1")
    office.cli(f"cancel cancelled {LAST} --reason Wrong")
    office.cli(f"write-off bad {LAST} --reason Gone")
    office.cli("credit leeds --amount 5 --currency GBP --ticket T-2 --reason Sorry")
    office.add("leaver", plan="annual", end=str(NOW.last_day), name="Leaver plc", **start)
    office.run(LAST)
    office.cli(f"reissue {bills['leaver']['invoice']} --reason Renamed")
    receipt, note = [
        mail.message.get_body(("plain",)).get_content()
        for mail in office.sandbox.records().mails
        if mail.recipient == "leeds@example.com"
    ]
    assert "In GBP, at 0.85 to 1 EUR: net £85.00, VAT £17.00." in receipt
    assert "net £8.50, VAT £1.70." in note

    records, stripe = office.sandbox.records(), Counter()
    for sign, moves in ((1, records.paid), (-1, records.refunds)):
        for each in moves:
            stripe["Assets:Stripe", each.currency.upper()] += (
                sign * Decimal(each.amount_minor) / 100
            )
    books = beancount_balances(office, f"--to {NOW.last_day}")
    assert {key: sum for key, sum in books.items() if key[0] == "Assets:Stripe"} == stripe
    assert books["Expenses:BadDebt", "GBP"] == Decimal("37.20")
    assert books["Assets:Receivable", "GBP"] == 0
    year = (LAST.plus(12).first_day - LAST.first_day).days
    unearned = Decimal(3650) * (year - LAST.days - NOW.days) / year
    assert abs(books["Liabilities:DeferredRevenue", "GBP"] + unearned) <= Decimal("0.01")
    assert beancount_balances(office, "--to 2999-01-01")["Liabilities:DeferredRevenue", "GBP"] == 0

    for line in (f"tax-return {ISSUED} --seller uk", "journal --seller uk --format xero"):
        assert "`USD,GBP," in office.cli(line, expect=1).err
    office.load("rates", rate("USD", "GBP", "0.75"))
    found = office.cli(f"tax-return {ISSUED} --seller uk --json").json
    home = home_balances(office, "uk")
    assert Decimal(found["box_1"]) == -home["Liabilities:Tax:VAT"]
    sales = -home["Income:Revenue"] - home["Liabilities:DeferredRevenue"]
    assert (
        Decimal(found["box_6"]) == sales == sum(Decimal(d["home_net"]) for d in found["documents"])
    )
    assert [list(row.values()) for row in found["consumers_abroad"]] == [
        ["FR", "20", "EUR", "100.00", "20.00", 1]
    ]

    xero = rows(office.cli("journal --seller uk --format xero").out)
    assert sum(Decimal(row["*Amount"]) for row in xero) == 0
    revenue = sum(Decimal(row["*Amount"]) for row in xero if row["*AccountCode"] == "4000")
    assert revenue == home["Income:Revenue"] + home["Liabilities:Tax:VAT"]  # Xero takes it out.
    assert '\'=odd "one"' in {row["account"] for row in rows(office.cli("journal").out)}

    office.cli(f"export {LAST} --seller uk --only invoices --only payments")
    for part, column, total in (
        ("invoices", "home_net", sales),
        ("payments", "home_amount", home["Assets:Stripe"]),
    ):
        register = rows((office.folder / f"exports/{part}-uk-{LAST}.csv").read_text("utf-8-sig"))
        assert sum(Decimal(row[column]) for row in register) == total

    moves = office.cli(f"mrr {LAST} {NOW.next} --seller uk --json").json["months"]
    pounds = [(m["new"], m["left"], m["closing"]) for m in moves if m["currency"] == "GBP"]
    assert pounds == [
        ("701.34", "0.00", "701.34"),
        ("0.00", "0.00", "701.34"),
        ("0.00", "-304.17", "397.17"),
    ]


@pytest.mark.slow
def test_a_gst_seller(office):
    office.config += PLANS
    office.edit_config('sac = "998315"', 'sac = "998315", lut = "AD290426000001X"')
    office.load("rates", rate("USD", "INR", "83.5"))
    office.add("local", **INDIAN, tax_id="29AAACK0002B1ZG")
    office.add("zone", **INDIAN, tax_id="29AAACK0002B1ZG", sez="yes")
    office.add("small", **INDIAN)
    office.add("large", **INDIAN | {"state": "TN", "plan": "lakh"})
    office.add("abroad", seller="india", country="US", plan="dollars")
    run = office.cli("run 2026-03 --json")
    assert "over 30 days after it ended" in run.err
    numbers = {bill["account"]: bill["invoice"] for bill in run.json["bills"]}
    for account in ("local", "small", "large"):
        office.cli(f"credit-note {numbers[account]} --amount 118 --ticket {account} --reason Late")

    found = office.cli(f"tax-return {ISSUED} --seller india --json --to out").json

    def section(name, *columns):
        (path,) = (office.folder / "out").glob(f"india-*/{name}.csv")
        return sorted(tuple(row[each] for each in columns) for row in rows(path.read_text()))

    value = ("Rate", "Taxable Value")
    assert section("b2b", "Invoice Type", "Place Of Supply", "Invoice Value", *value) == [
        ("Regular B2B", "29-Karnataka", "1180.00", "18", "1000.00"),
        ("SEZ supplies without payment", "29-Karnataka", "1000.00", "0", "1000.00"),
    ]
    assert section("b2cl", "Invoice Number", *value) == [(numbers["large"], "18", "100000.00")]
    assert section("b2cs", "Place Of Supply", *value) == [("29-Karnataka", "18", "900.00")]
    assert section("cdnr", "Note Value", *value) == [("118.00", "18", "100.00")]
    assert section("cdnur", "UR Type", *value) == [("B2CL", "18", "100.00")]
    assert section("exp", "Export Type", *value) == [("WOPAY", "0", "835.00")]
    assert section("docs", "Nature of Document", "Total Number") == [
        ("Credit Note", "3"),
        ("Invoices for outward supply", "5"),
    ]
    home, summary = home_balances(office, "india"), found["hsn(b2b)"] + found["hsn(b2c)"]
    for figure, column, book in [
        ("taxable_value", "Taxable Value", "Income:Revenue"),
        ("igst", "Integrated Tax Amount", "Liabilities:Tax:IGST"),
        ("cgst", "Central Tax Amount", "Liabilities:Tax:CGST"),
    ]:
        assert Decimal(found[figure]) == sum(Decimal(r[column]) for r in summary) == -home[book] > 0
    assert "March 2026" in found["warnings"][0]
