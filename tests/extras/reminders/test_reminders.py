"""Reminders, judged from the mail that the relay took. A plain bill is 37.20."""

import pytest

from tests.money.helpers import (
    BANK,
    DECLINED,
    PORTAL,
    SIGNED,
    TERMS,
    mails_to,
    open_accounts,
    text_of,
    with_ways_to_pay,
)
from tests.support.office import MONTH, account_row


@pytest.fixture
def office(office):
    return with_ways_to_pay(office)


def reminders(office, account):
    return [text_of(mail) for mail in mails_to(office, account) if mail.kind == "reminder"]


def run_after(office, days):
    office.cli(f"clock --days {days}")
    office.run(expect=None)


@pytest.mark.slow
def test_one_mail_asks_for_all_that_is_overdue_and_a_gap_sends_only_the_latest(office):
    open_accounts(office, late=TERMS, prompt=TERMS, patient=TERMS | {"terms_days": 90})
    months = (MONTH, "2026-04", "2026-05")
    first, second, third = (office.run(month)["late"]["invoice"] for month in months)
    office.cli(f"record-payment late {MONTH} --reference A --amount 7.20")
    office.cli(f"credit-note {third} --amount 37.20 --ticket T-1 --reason Outage")
    office.cli(f"hold prompt {SIGNED}")

    run_after(office, 30 + 20)  # Past the reminders of days 3 and 14.
    (letter,) = reminders(office, "late")
    assert "not yet received £67.20 for 2 invoices" in letter and BANK in letter
    assert [number in letter for number in (first, second, third)] == [True, True, False]
    assert PORTAL not in letter

    office.cli(f"record-payment late {MONTH} --reference B")
    run_after(office, 9)
    assert office.mailed("reminder") == ["late"]
    run_after(office, 1)
    _, last = reminders(office, "late")
    assert "not yet received £37.20" in last and first not in last
    assert office.mailed("reminder") == ["late", "late"]


def test_every_overdue_invoice_is_chased_however_it_came_to_be_unpaid(office):
    open_accounts(office, moved=DECLINED, asked="pm_card_authenticationRequired", broke=DECLINED)
    office.run()
    office.load("accounts", account_row("moved", collection="invoice"))
    run_after(office, 3)
    # The card that is tried again gets a notice of that failure, and no second mail that day.
    assert office.mailed("reminder") == ["asked", "moved"]
    assert office.mailed("payment_failed") == ["asked", "broke", "broke", "moved"]
    (moved,), (asked,) = reminders(office, "moved"), reminders(office, "asked")
    assert BANK in moved and "£37.20" in moved and PORTAL not in moved
    assert BANK in asked and PORTAL in asked


@pytest.mark.slow
def test_a_reminder_that_waited_leaves_out_what_was_paid_meanwhile(office):
    open_accounts(office, acme=TERMS)
    for month in (MONTH, "2026-04", "2026-05"):
        office.run(month)
    office.cli("clock --days 33")
    office.kill_at("reminder", "before_intent")
    ((period,),) = office.sql(
        "SELECT period FROM messages JOIN bills b ON b.id = bill_id WHERE kind = 'reminder'"
    )
    assert reminders(office, "acme") == []

    office.cli(f"record-payment acme {period} --reference A")  # The reminder's own invoice.
    run_after(office, 1)
    (letter,) = reminders(office, "acme")
    assert "£74.40 for 2 invoices" in letter


@pytest.mark.slow
def test_an_invoice_is_not_overdue_on_the_day_that_it_is_due(office):
    open_accounts(office, acme=TERMS)
    office.run()
    office.cli("clock --days 3")
    due_today = office.run("2026-04")["acme"]["invoice"]
    run_after(office, 30)
    (letter,) = reminders(office, "acme")
    assert "£37.20" in letter and due_today not in letter
