import pytest

from settlement.extras.drill import forks
from settlement.ledger.tools import Ledger
from tests.tools.shop import Shop, calls


@pytest.fixture
def tidy():
    yield
    forks.kill_all()


@pytest.fixture
def ledger(empty_database_url):
    return Ledger(empty_database_url)


@pytest.fixture
def shop(empty_database_url, sandbox):
    sandbox.script("money back", calls({"ticket": "T-1", "amount": "10.00"}))
    return Shop(empty_database_url, sandbox.env, sandbox.pay("cus_ann", 10_000, "GBP").id)


@pytest.fixture
def refunded(sandbox):
    """The amounts that Stripe has sent back."""
    return lambda: [refund.amount_minor for refund in sandbox.records().refunds]
