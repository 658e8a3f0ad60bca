"""A month closes when the books agree with the bank and with Stripe, and then it stays as it is."""

import csv
import io
from collections import Counter
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from zoneinfo import ZoneInfo

import pytest
from beancount import loader

from settlement.billing.periods import Period
from settlement.extras.accountant.gstr1 import receiver_name
from settlement.extras.drill.backup import Backup
from tests.support.office import MONTH

PLANS = """
[plans.euros]
currency = "EUR"
fee = "33.33"

[plans.hundred]
currency = "EUR"
fee = "100.00"

[plans.quarter]
currency = "EUR"
billed = "advance"
interval = "quarter"
fee = "100.01"

[plans.dollars]
currency = "USD"
fee = "10.00"
"""
LONDON = ZoneInfo("Europe/London")
NOW = Period.of(datetime.now(LONDON).date())
HMRC = "Country/Territories,Currency,Currency Code,Currency Units per £1,Start date,End date\n"


def rate(value, currency="EUR"):
    days = {"date": "2020-01-01", "until": "2099-01-01"}
    return {"currency": currency, "to": "GBP", "rate": value} | days


def journal(office, flags=""):
    return list(csv.DictReader(io.StringIO(office.cli(f"journal --seller uk {flags}").out)))


def at_home(rows):
    sums = Counter()
    for row in rows:
        sums[row["debit"]] += Decimal(row["home_amount"])
        sums[row["credit"]] -= Decimal(row["home_amount"])
    return sums


def vat_return_in_xero(office, flags=""):
    """Boxes 1 and 6, as Xero works them out from a journal whose amounts include tax."""
    lines, box_1, box_6 = journal(office, f"--format xero {flags}"), 0, 0
    assert sum(Decimal(line["*Amount"]) for line in lines) == 0
    assert not [line for line in lines if "Tax:VAT" in line["Description"]]
    for line in (each for each in lines if each["*TaxRate"] != "No VAT"):
        percent = {"20% (VAT on Income)": 20, "Zero Rated Income": 0}[line["*TaxRate"]]
        gross = -Decimal(line["*Amount"])
        vat = (gross * percent / (100 + percent)).quantize(Decimal("0.01"), ROUND_HALF_UP)
        box_1, box_6 = box_1 + vat, box_6 + gross - vat
    return {"box_1": str(box_1), "box_6": str(box_6)}


@pytest.mark.parametrize(
    ("name", "taken"),
    [
        ("D’Souza & Söhne (Goa)", "D'Souza & Sohne (Goa)"),
        ('=cmd|"x"\n Ltd', "cmd x Ltd"),
        ("टाटा", "tata"),
        ("A" * 120, "A" * 99),
    ],
)
def test_a_name_is_one_that_the_gst_tool_takes(name, taken):
    assert receiver_name(name) == taken


@pytest.mark.slow
def test_foreign_invoices_clear_and_a_closed_month_stays_as_it_is(office):
    office.config += PLANS
    office.configure()
    office.load("rates", rate("0.8567"))
    office.add("card", plan="euros")
    office.add("parts", "credited", plan="euros", collection="invoice")
    office.add("gone", "late", collection="invoice")
    office.add("abroad", plan="dollars", country="US", business="yes", collection="invoice")
    invoices = {name: bill["invoice"] for name, bill in office.run().items()}
    last = NOW.previous
    then = f"--date {last.last_day}"
    office.cli(f"record-payment parts {MONTH} --reference A --amount 13.33 {then}")
    office.cli(f"record-payment abroad {MONTH} --reference B {then}")
    office.cli(f"write-off gone {MONTH} --reason Gone")
    office.cli(f"record-payment gone {MONTH} --reference C {then}")

    assert "doesn't end until" in office.cli(f"close {NOW} --seller uk", expect=1).err
    assert "`USD,GBP," in office.cli(f"close {last} --seller uk", expect=1).err
    office.load("rates", rate("0.75", "USD"))
    assert "closed for uk" in office.cli(f"close {last} --seller uk --by ann").out
    closed = journal(office, f"--to {last.last_day}")
    assert [row["description"] for row in closed] == ["Payment"] * 3

    office.load("rates", rate("0.5"), rate("0.5", "USD"))
    office.cli(f"record-payment parts {MONTH} --reference D {then}")
    office.cli(f"record-payment late {MONTH} --reference E {then}")
    office.cli(f"credit-note {invoices['credited']} --amount 40 --ticket T --reason Wrong")
    assert journal(office, f"--to {last.last_day}") == closed
    rows = journal(office)
    days = {row["date"] for row in rows if row["reference"] in ("D", "E")}
    assert days == {str(NOW.first_day)}
    written_off, reversed_ = (row["date"] for row in rows if "Write-off" in row["description"])
    assert written_off == reversed_
    assert at_home(row for row in rows if row["account"] != "abroad")["Assets:Receivable"] == 0
    assert [r["home_amount"] for r in rows if r["account"] == "card" and not r["document"]] == [
        "34.26"  # Not 34.27, since the invoice is worth 28.55 and 5.71.
    ]

    office.cli(f"export {MONTH} --only payments")
    register = (office.folder / f"exports/payments-{MONTH}.csv").read_text("utf-8-sig")
    assert ",34.26" in register and ",34.27" not in register

    found = office.cli(f"tax-return {NOW} --seller uk --json").json
    assert vat_return_in_xero(office).items() <= found.items()


def test_hmrcs_file_values_an_invoice_and_its_payment_takes_the_odd_penny(office):
    office.config += PLANS
    office.configure()
    days = f"{NOW.first_day:%d/%m/%Y},{NOW.last_day:%d/%m/%Y}"
    (office.folder / "hmrc.csv").write_text(f"{HMRC}Eurozone,Euro,EUR,1.1564,{days}\n")
    office.cli("import rates hmrc.csv")
    office.add("acme", plan="hundred")
    office.run()
    home = at_home(journal(office))
    assert (home["Liabilities:Tax:VAT"], home["Income:Revenue"]) == (
        Decimal("-17.30"),
        Decimal("-86.48"),
    )
    assert (home["Assets:Stripe"], home["Assets:Receivable"]) == (Decimal("103.78"), 0)  # Not .77.


@pytest.mark.slow
def test_an_upgrade_leaves_past_months_their_penny_and_no_fees(office):
    office.config += PLANS
    office.configure()
    office.load("rates", rate("0.8567"))
    office.add("acme", plan="euros", start=f"{MONTH}-01")
    office.run()
    # As the migration marks them, in the month after.
    office.sql(f"""SET session_replication_role = replica;
                   UPDATE journal SET clears_from = '{NOW.plus(2).first_day}'""")
    office.cli(f"clock --to {NOW.plus(2).first_day}")
    office.cli("payouts")
    past = at_home(journal(office, f"--to {NOW.last_day}"))
    assert (past["Assets:Receivable"], past["Assets:Stripe"]) == (
        Decimal("-0.01"),
        Decimal("34.27"),
    )
    since = at_home(journal(office))
    assert (since["Assets:Receivable"], since["Assets:Stripe"]) == (0, 0)


class Bank:
    """The bank's own record: what customers send, and what Stripe pays out a day earlier."""

    def __init__(self, office, first_day):
        self.office, self.first_day, self.transfers = office, first_day, []

    def lines(self, until):
        listed = self.office.sandbox.balance_transactions()
        payouts = [
            (day_of(each) + timedelta(1), "STRIPE PAYMENTS UK", Decimal(-each.amount_minor) / 100)
            for each in listed
            if each.category == "payout"
        ]
        return sorted(e for e in self.transfers + payouts if self.first_day <= e[0] <= until)

    def send_statement(self, until):
        with (self.office.folder / "bank.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("Date", "Description", "Amount"), *self.lines(until)])
        self.office.cli("import payments bank.csv")


def day_of(transaction):
    return datetime.fromtimestamp(transaction.at, LONDON).date()


@pytest.mark.slow
def test_three_months_agree_with_the_bank_and_with_stripe(office):
    months = [NOW.plus(n) for n in (2, 3, 4)]

    def on(month, day):
        office.cli(f"clock --to {month}-{day:02}")

    on(months[0].previous, 1)
    sandbox, start = office.sandbox, f"{months[0].previous}-01"
    bank = Bank(office, months[0].first_day)
    office.config += PLANS
    office.configure()
    office.load("rates", rate("0.8567"))
    office.add("card", "refunded", "disputed", start=start)
    office.add("euros", plan="euros", start=start)
    office.add("ahead", plan="quarter", start=f"{months[0].previous}-15")
    office.add("terms", collection="invoice", start=start)
    sandbox.pay("cus_before", 9900)  # Before Settlement, and paid out before it too.
    on(months[0].previous, months[0].previous.days)
    sandbox.pay("cus_before", 4400)  # This one is in the opening balance.

    closed, assertions = {}, []
    for month in months:
        on(month, 2)
        bills = office.run(month.previous, expect=None)
        on(month, 10)
        half = (month.first_day + timedelta(9), bills["terms"]["invoice"], Decimal("18.60"))
        bank.transfers += [half, half]
        if month == months[0]:
            office.cli(f"refund {bills['refunded']['invoice']} --amount 12 --ticket T-1")
            office.cli(f"refund {bills['euros']['invoice']} --amount 10 --ticket T-2")
            (paid,) = (c for c in sandbox.records().paid if c.customer == "cus_disputed")
            dispute = sandbox.dispute(paid.intent)
        elif month == months[1]:
            sandbox.close_dispute(dispute.id, "lost")
            office.cli("reconcile", expect=3)
            office.cli(f"write-off disputed {months[0].previous} --reason Lost")

        on(month.next, 1)
        bank.send_statement(month.last_day)
        found = office.cli(f"close {month} --seller uk --json").json
        expected = {months[0]: ["disputed"]}.get(month, [])
        assert [e["kind"] for e in found["open_items"] if e["kind"] != "waiting"] == expected
        closed[month] = (
            journal(office, f"--to {month.last_day}"),
            office.cli(f"tax-return {month} --seller uk --json").json,
        )
        listed = sandbox.balance_transactions()
        held = sum(each.net_minor for each in listed if day_of(each) <= month.last_day)
        banked = sum(amount for _, _, amount in bank.lines(month.last_day))
        assertions += [
            f"{month.next.first_day} balance Assets:Stripe {Decimal(held) / 100:.2f} ~ 0 GBP",
            f"{month.next.first_day} balance Assets:Stripe 0.00 ~ 0 EUR",
            f"{month.next.first_day} balance Assets:Bank {banked:.2f} ~ 0 GBP",
            f"{month.next.first_day} balance Assets:Receivable 0.00 ~ 0 GBP",
            f"{month.next.first_day} balance Assets:Receivable 0.00 ~ 0 EUR",
        ]

    office.load("accounts", {"account": "ahead", "name": "Renamed Ltd"})
    office.cli(f"reissue {office.status(months[0].previous)['ahead']['invoice']} --why Renamed")
    beancount = office.cli(f"journal --format beancount --to {months[-1].last_day}").out
    assert loader.load_string("\n".join([beancount, *assertions]))[1] == []
    wrong = f"{months[-1].last_day} balance Assets:Bank {banked + Decimal('0.01'):.2f} ~ 0 GBP"
    assert len(loader.load_string(f"{beancount}\n{wrong}")[1]) == 1

    for month, (rows, vat_return) in closed.items():
        assert journal(office, f"--to {month.last_day}") == rows
        assert office.cli(f"tax-return {month} --seller uk --json").json == vat_return
        days = f"--from {month.first_day} --to {month.last_day}"
        assert vat_return_in_xero(office, days).items() <= vat_return.items()
    home = at_home(journal(office, "--to 2999-01-01"))
    for book in ("Assets:Receivable", "Assets:Disputed", "Liabilities:DeferredRevenue"):
        assert home[book] == 0


@pytest.mark.slow
def test_a_restore_that_loses_only_a_close_is_noticed(office):
    office.add("acme")
    (backup := Backup(office.database_url)).take()
    office.cli(f"close {MONTH} --seller uk")
    backup.restore()
    assert "old copy" in office.cli("check", expect=3).out
