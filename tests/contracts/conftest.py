import pytest

from tests.contracts.office import Seller

PLANS = """
[plans]
year = { currency = "GBP", billed = "advance", interval = "year", fee = "365.00" }
dear = { currency = "GBP", billed = "advance", interval = "year", fee = "730.00" }
edited = { currency = "GBP", billed = "advance", interval = "year", fee = "365.0" }
month = { currency = "GBP", billed = "advance", fee = "100.00" }
starter = { currency = "GBP", fee = "29.00" }

[plans.committed]
currency = "GBP"
billed = "advance"
interval = "year"
fee = "365.00"
reductions = "at_renewal"

[plans.metered_year]
currency = "GBP"
billed = "advance"
interval = "year"
fee = "365.00"
charges = [{ meter = "calls", model = "per_unit", unit_price = "0.10" }]
"""


@pytest.fixture
def seller(office):
    office.config = office.config.replace("[plans.basic]", f"{PLANS}\n[plans.basic]")
    office.configure()
    return Seller(office)
