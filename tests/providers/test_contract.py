import os

import pytest
import stripe

from providers.contract_suite import PaymentsContract
from providers.stripe_payments import StripePayments

OWN_KEY = os.environ.get("SETTLEMENT_CONTRACT_STRIPE_KEY", "")


class TestAgainstTheSandbox(PaymentsContract):
    @pytest.fixture
    def customer(self):
        return "cus_contract"


@pytest.mark.skipif(not OWN_KEY, reason="set SETTLEMENT_CONTRACT_STRIPE_KEY to a Stripe test key")
class TestAgainstStripeTestMode(PaymentsContract):
    @pytest.fixture
    def api_key(self):
        if not OWN_KEY.startswith(("sk_test_", "rk_test_")):
            pytest.fail("SETTLEMENT_CONTRACT_STRIPE_KEY must start with sk_test_ or rk_test_.")
        return OWN_KEY

    @pytest.fixture
    def payments(self, api_key, closing):
        return closing(StripePayments(api_key, base_url=None, timeout_seconds=60))

    @pytest.fixture
    def customer(self, api_key):
        customers = stripe.StripeClient(api_key).v1.customers
        made = customers.create({"description": "Settlement contract suite"})
        yield made.id
        customers.delete(made.id)
