from datetime import date

import pytest

from settlement.billing import deadlines
from settlement.billing.credits import credit
from settlement.billing.drafts import Document
from settlement.billing.periods import Period
from settlement.billing.pricing import Pricing, price
from settlement.extras.accountant.deferral import Issued, Span, schedules
from tests.billing.builders import CUSTOMER, INDIA, UK, adjust, bill, but, flat, plan, row

YEAR = bill(plan("365", billed="advance", interval="year"), rows=[row(start=1)])


def document(kind, draft, issued_on, **fields):
    parties = {"account": "acme", "period": "2026-10", "seller": UK, "customer": CUSTOMER}
    return Document(kind=kind, number=kind, draft=draft, issued_on=issued_on, **parties | fields)


def invoiced(inputs):
    pricing = Pricing(inputs)
    spans = [Span(each.amount_minor, each.first_day, each.last_day) for each in pricing.items]
    return Issued(document("invoice", pricing.draft(), "2026-11-02"), spans, True)


def test_a_year_is_earned_by_days_after_its_discount():
    ((_, schedule),) = schedules([invoiced(but(YEAR, adjustments=[adjust("percent_off", "50")]))])
    assert sum(schedule.values()) == (365 - 31) * 50
    assert (schedule[date(2026, 11, 30)], schedule[date(2027, 2, 28)]) == (15_00, 14_00)


def test_a_cancellation_reverses_only_what_is_still_unearned():
    invoice = invoiced(YEAR)
    note = document("credit_note", credit(invoice.document.draft, [], 438_00, ""), "2027-08-15")
    assert list(schedules([invoice, Issued(note, [], False)]))[1][1] == {
        date(2027, 8, 31): -31_00,
        date(2027, 9, 30): -30_00,
    }


def test_an_invoice_is_late_after_thirty_days():
    october = Period(2026, 10)
    assert not deadlines.is_late(UK, october, date(2026, 11, 30))
    assert deadlines.is_late(UK, october, date(2026, 12, 1))
    assert not deadlines.is_late(flat(5), october, date(2030, 1, 1))


@pytest.mark.parametrize(
    ("invoiced", "credited", "is_late"),
    [
        ("2026-03-31", "2026-11-30", False),
        ("2026-03-31", "2026-12-01", True),
        ("2026-04-01", "2027-11-30", False),
    ],
)
def test_a_gst_credit_note_has_until_november_after_the_year(invoiced, credited, is_late):
    draft = price(bill(seller=INDIA, customer=but(CUSTOMER, country="IN", state="KA")))
    note = document("credit_note", draft, credited, seller=INDIA, corrects_issued_on=invoiced)
    assert ("30 November 2026" in deadlines.late_credit_note(note)) is is_late
    assert bool(deadlines.late_credit_note(note)) is is_late
