import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from settlement.billing.credits import credit
from settlement.billing.drafts import Draft, Line
from settlement.billing.money import plain
from settlement.billing.pricing import price
from settlement.billing.tax import levy
from settlement.errors import SettlementError
from tests.billing.builders import CUSTOMER, INDIA, UK, bill, but, flat, plan, quickly


def notes_for(invoice, amounts_minor):
    notes = []
    for amount_minor in amounts_minor:
        notes.append(credit(invoice, notes, amount_minor, "Refund"))
    return notes


def test_the_last_note_takes_the_odd_penny():
    notes = notes_for(price(bill(plan("25.00"))), [10_00] * 3)
    assert [(n.net_minor, n.tax_minor) for n in notes] == [(833, 167), (833, 167), (834, 166)]
    assert notes[0].taxes[0].percent == 20


@pytest.mark.parametrize("amounts_minor", [[0], [-1], [30_01], [30_00, 1], [30_00, 0]])
def test_only_what_is_left_can_be_credited(amounts_minor):
    with pytest.raises(SettlementError, match="Cannot credit"):
        notes_for(price(bill(plan("25.00"))), amounts_minor)


@pytest.mark.parametrize(("net_minor", "tax_minor"), [(0, 0), (-10_00, -2_00)])
def test_a_zero_or_negative_invoice_is_credited_whole(net_minor, tax_minor):
    line = Line.single("late_usage", "Corrected usage", net_minor, "GBP")
    invoice = Draft(currency="GBP", lines=[line], taxes=levy(UK, CUSTOMER).on(net_minor))
    (note,) = notes_for(invoice, [net_minor + tax_minor])
    assert (note.net_minor, note.tax_minor) == (net_minor, tax_minor)


@quickly
@given(
    seller=st.sampled_from([UK, INDIA, flat(0), flat(100)]),
    fee_minor=st.integers(1, 60) | st.integers(1, 10**7),
    cuts=st.sets(st.integers(1, 70) | st.integers(1, 10**7), max_size=30),
)
@example(seller=INDIA, fee_minor=50, cuts=set(range(1, 60)))
@example(seller=UK, fee_minor=50, cuts=set(range(3, 60, 3)))
def test_notes_add_up_to_the_invoice(seller, fee_minor, cuts):
    customer = but(CUSTOMER, country=seller.country, state=seller.state)
    invoice = price(bill(plan(plain(fee_minor, "GBP")), seller=seller, customer=customer))
    ends = [*sorted(cut for cut in cuts if cut < invoice.total_minor), invoice.total_minor]
    asked = [end - start for start, end in zip([0, *ends], ends, strict=False)]

    notes = notes_for(invoice, asked)

    assert [note.total_minor for note in notes] == asked
    assert sum(note.net_minor for note in notes) == invoice.net_minor
    for index, tax in enumerate(invoice.taxes):
        assert sum(note.taxes[index].amount_minor for note in notes) == tax.amount_minor
    assert all(part.amount_minor >= 0 for note in notes for part in (*note.lines, *note.taxes))
