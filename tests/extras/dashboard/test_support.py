"""A customer rings: find them by whatever they quote, and answer from their page."""

from datetime import timedelta

import pytest

from settlement.billing.periods import Period
from settlement.extras.dashboard.phrases import prose
from settlement.reports.choices import CHOICES
from tests.money.helpers import SIGNED, bill
from tests.support.office import INDIAN, MONTH, account_row

YEAR = """
[plans.support]
currency = "GBP"
fee = "365.00"
billed = "advance"
interval = "year"
reductions = "at_renewal"
"""


def test_a_message_names_the_pages_buttons_and_stays_text():
    said = "Send it <b>back</b> and use --close, or run `settlement reconcile`. percent_off is 0."
    assert prose(said, CHOICES["paid_twice"]) == (
        "Send it &lt;b&gt;back&lt;/b&gt; and use “It was paid back another way”, or run "
        "<code>settlement reconcile</code>. The percent off is 0."
    )


@pytest.mark.slow
async def test_search_finds_what_a_caller_would_quote(office, sandbox, visitor):
    details = {"po_number": "PO-7731", "tax_id": "GB123456782", "cc": "payables@example.org"}
    names = {"obrien": "O’Brien & Sons", "lodz": "Łódź Textiles", "renamed": "Oldfield Mills"}
    invoices = bill(
        office, "refunded", "credited", acme=details, **{k: {"name": v} for k, v in names.items()}
    )
    office.load("accounts", account_row("renamed", name="Newfield Mills"))
    office.cli(f"credit credited --amount 5 --currency GBP --ticket ZD-4411 {SIGNED}")
    office.cli(f"refund {invoices['refunded']} --amount 5 --ticket T-1 {SIGNED}")
    (refund,) = sandbox.records().refunds

    for words, account in {
        **dict.fromkeys(("po-7731", "GB 123 4567 82", "payables@example.org"), "acme"),
        invoices["acme"].replace("-", ""): "acme",
        **dict.fromkeys(("O'Brien", "obrien &", "O’BRIEN"), "obrien"),
        **dict.fromkeys(("Lodz Tex", "ŁÓDŹ Tex"), "lodz"),
        "zd 4411": "credited",
        refund.id: "refunded",
        **dict.fromkeys(("oldfield", "newfield"), "renamed"),
    }.items():
        links = (await visitor.get("/search", params={"q": words})).links
        found = [each for each in links if "/customer" in each]
        assert found == [f"/customer?account={account}"], words


def day(date):
    return f"{date.day} {date:%b %Y}"


@pytest.mark.slow
async def test_a_customers_page_answers_a_call(office, visitor):
    ((today,),) = office.sql("SELECT now()::date")
    month = Period.of(today).previous
    start, renewal = month.first_day, month.plus(12).first_day
    office.config += YEAR
    office.configure()
    office.load("accounts", account_row("annual"), account_row("trial"))
    row = {"account": "annual", "subscription": "support", "plan": "support"}
    office.load(
        "subscriptions",
        row | {"start": start, "seats": 10},
        row | {"start": month.next.first_day, "seats": 6},
        {"account": "trial", "plan": "basic", "start": start, "trial_end": month.last_day},
    )
    fifth = {"kind": "percent_off", "value": 20, "first_day": start, "months": 3}
    office.load("adjustments", fifth | {"account": "trial"}, fifth | {"account": "annual"})
    office.add("namuna", start=start, **INDIAN)
    office.run(month, expect=3)
    office.cli(f"approve annual {month} {SIGNED}")
    office.run(month)

    text, end = (await visitor.get("/customer?account=annual")).text, renewal - timedelta(days=1)
    for words in (
        f"Term {day(start)} to {day(end)}, billed in advance",
        "Fee Support plan : 10 seats × GBP 365.00 a year, before tax",
        f"Renews On {day(renewal)}, as Support plan : 6 seats × GBP 365.00 a year",
        f"20% off From {day(start)} to {day(end)}",
        f"Next bill from the run for {month.plus(11).name}",
        "Total GBP 2,628.00",
        f"Support plan × 10 1 {month.name} to {end.day} {end:%B %Y} UK-000001",
    ):
        assert words in text
    text = (await visitor.get("/customer?account=trial")).text
    for words in (
        f"20% off From {day(month.next.first_day)} to {day(month.plus(3).last_day)}",
        "Calls GBP 0.10 each",
        f"Next bill from the run for {month.next.name}",
        "Total GBP 29.76",
    ):
        assert words in text

    text = (await visitor.wait_for(f"/months/{month}/revenue", "largest changes")).text
    pounds, rupees = text.split("The largest changes in")[1:]
    assert ("annual" in pounds, "namuna" in pounds, "namuna" in rupees) == (True, False, True)
    text = (await visitor.wait_for(f"/months/{month.next}/revenue", "Worked out")).text
    assert f"10 seats paid for, and 6 from 1 {renewal:%B %Y} GBP -121.67" in text


@pytest.mark.slow
async def test_old_revisions_days_and_findings_each_have_a_page(office, sandbox, visitor):
    bill(office, "acme")
    office.cli(f"cancel acme {MONTH} {SIGNED}")
    office.use("acme", 100)
    office.cli(f"rebill acme {MONTH} {SIGNED}")
    office.run()
    links = [
        link for link in (await visitor.get("/customer?account=acme")).links if "/bill?" in link
    ]
    later, first = [await visitor.get(link) for link in links[:2]]
    assert ("Total 49.20" in later.text, "Total 37.20" in first.text) == (True, True)
    assert "Revision 2 took its place" in first.text and "Record a payment" not in first.text

    charge = {"account": "acme", "description": "Training", "amount": 100, "date": "2026-04-15"}
    office.load("charges", charge)
    office.run("2026-04-15")
    assert "/months/2026-04-15" in (await visitor.get("/months/2026-04")).links
    page = await visitor.get("/months/2026-04-15")
    assert "15 April 2026" in page.text and "GBP 120.00" in page.text
    for link in {link for link in page.links if link.startswith("/")}:
        assert (await visitor.get(link)).status == 200, link

    sandbox.refund(sandbox.records().intents[-1].id, 500)
    path = "/months/2026-04/audit"
    await visitor.post(path, (await visitor.get(path)).forms[0])
    assert "/customer?account=acme" in (await visitor.wait_for(path, "Unknown refund")).links
