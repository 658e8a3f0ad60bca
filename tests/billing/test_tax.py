import pytest

from settlement.billing.drafts import Unbillable
from settlement.billing.india import gst_state_number, state_code, state_name
from settlement.billing.pricing import price
from settlement.billing.tax import levy
from tests.billing.builders import CUSTOMER, INDIA, UK, bill, but, flat, plan

EXPORTER = but(INDIA, tax={"scheme": "gst", "percent": "18", "sac": "998315", "lut": "AD2904"})


def taxed(seller, **customer):
    return price(bill(plan("100.05"), seller=seller, customer=but(CUSTOMER, **customer)))


@pytest.mark.parametrize(
    ("seller", "country", "state", "expected"),
    [
        (UK, "GB", None, [("VAT", 20, 20_01)]),
        (INDIA, "IN", "Karnataka", [("CGST", 9, 9_00), ("SGST", 9, 9_00)]),
        (but(INDIA, state="04"), "IN", "CH", [("CGST", 9, 9_00), ("UTGST", 9, 9_00)]),
        (EXPORTER, "IN", "MH", [("IGST", 18, 18_01)]),
        (flat(5), "US", None, [("Tax", 5, 5_00)]),
        (flat(0), "US", None, []),
    ],
)
def test_tax_follows_the_seller(seller, country, state, expected):
    draft = taxed(seller, country=country, state=state)
    assert [(tax.name, tax.percent, tax.amount_minor) for tax in draft.taxes] == expected
    assert draft.tax_note == ""


@pytest.mark.parametrize(("seller", "reason"), [(UK, "Reverse charge"), (EXPORTER, "LUT AD2904")])
def test_a_business_abroad_is_told_why_there_is_no_tax(seller, reason):
    draft = taxed(seller, country="DE", tax_id="DE136695976")
    assert draft.taxes == ()
    assert reason in draft.tax_note


@pytest.mark.parametrize(
    ("seller", "customer", "cause"),
    [
        (UK, {"country": "DE"}, "consumer abroad"),
        (INDIA, {"country": "DE"}, "Set lut"),
        (INDIA, {"country": "IN"}, "no state"),
        (INDIA, {"country": "IN", "state": "Kent"}, "unknown state 'Kent'"),
    ],
)
def test_tax_is_never_guessed(seller, customer, cause):
    with pytest.raises(Unbillable, match=cause):
        taxed(seller, **customer)


@pytest.mark.parametrize("text", ["JK", " jk ", "IN-JK", "01", "1", "01-Jammu & Kashmir"])
def test_spellings_of_a_state(text):
    code = state_code(text)
    assert (code, state_name(code), gst_state_number(code)) == ("JK", "Jammu and Kashmir", "01")


@pytest.mark.parametrize("text", ["", "00", "99", "IN", "27-Karnataka"])
def test_what_is_not_a_state(text):
    assert state_code(text) is None


def test_the_isle_of_man_has_uk_vat():
    douglas = but(CUSTOMER, country="IM", tax_id="GB000472631")
    assert levy(UK, douglas).percents == {"VAT": 20}


def test_a_special_economic_zone_is_inter_state_and_free_under_a_lut():
    zone = but(CUSTOMER, country="IN", state="KA", tax_id="29AAACK0002B1Z5", sez=True)
    assert levy(INDIA, zone).percents == {"IGST": 18}
    free = levy(but(INDIA, tax=but(INDIA.tax, lut="AD1")), zone)
    assert (free.percents, "SEZ unit" in free.note) == ({}, True)


def test_a_consumer_abroad_takes_the_sellers_rate_for_that_country():
    seller = but(UK, tax=but(UK.tax, consumers_abroad={"FR": "20", "US": "0"}))
    trader = but(CUSTOMER, country="FR", tax_id="FR40303265045")
    assert levy(seller, trader).percents == {}
    assert levy(seller, but(trader, business=False)).percents == {"FR VAT": 20}
    assert levy(seller, but(CUSTOMER, country="US")).percents == {}
    assert "Reverse charge" in levy(seller, but(CUSTOMER, country="DE", business=True)).note
    with pytest.raises(Unbillable, match=r'consumers_abroad = \{ DE = "20" \}'):
        levy(seller, but(CUSTOMER, country="DE"))
