"""A toy payment provider that shares nothing with Stripe's. It serves one process at a time.

Its key is the path of a file, which stands in for the bank's own records.
"""

import shelve
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from providers.contracts import AMOUNT_TOO_SMALL, Decline, NoAnswer, Payment, Refund, Refused


class BankPayments:
    live = False
    key_lifetime = timedelta(days=1)

    def __init__(self, key):
        self._path = key

    async def check(self):
        self.records("payments")

    async def default_method(self, customer):
        return None

    async def create(self, key, *, customer, amount_minor, currency, description, metadata):
        def act():
            if amount_minor < 30:
                raise Refused("The bank takes nothing so small.", AMOUNT_TOO_SMALL)
            now = datetime.now(UTC)
            payment = Payment(uuid4().hex, "open", amount_minor, currency, now, dict(metadata))
            self._save("customers", payment.id, customer)
            return self._save("payments", payment.id, payment)

        return self._once(key, (customer, amount_minor, currency), act)

    async def confirm(self, key, payment_id, *, method, mandate):
        def act():
            payment = self._payment(payment_id)
            if payment.status not in ("open", "declined"):
                return payment
            payment = replace(payment, status="succeeded", last_try=key, decline=None)
            if method == "declined-card":
                decline = Decline("declined", "The card was declined.", retryable=True)
                payment = replace(payment, status="declined", decline=decline)
            return self._save("payments", payment_id, payment)

        return self._once(key, (payment_id, method), act)

    async def cancel(self, key, payment_id):
        payment = self._payment(payment_id)
        if payment.status == "succeeded":
            return payment
        cancelled = replace(payment, status="cancelled", decline=None)
        return self._save("payments", payment_id, cancelled)

    async def fetch(self, payment_id):
        return self._payment(payment_id)

    async def refund(self, key, payment_id, *, amount_minor, metadata):
        def act():
            payment = self._payment(payment_id)
            earlier = [r for r in self.records("refunds").values() if r.payment_id == payment_id]
            left_minor = payment.amount_minor - sum(each.amount_minor for each in earlier)
            if payment.status != "succeeded" or amount_minor > left_minor:
                raise Refused("That is more than was paid.")
            refund = Refund(uuid4().hex, payment_id, "succeeded", amount_minor, dict(metadata))
            return self._save("refunds", refund.id, refund)

        return self._once(key, (payment_id, amount_minor), act)

    async def payments(self, *, since, customer=None):
        customers = self.records("customers")
        for payment in reversed(self.records("payments").values()):
            if payment.created_at >= since and customer in (None, customers[payment.id]):
                yield payment

    async def refunds(self, *, payment_id=None, since=None):
        for refund in reversed(self.records("refunds").values()):
            if payment_id in (None, refund.payment_id):
                yield refund

    async def disputes(self, *, since):
        for dispute in self.records("disputes").values():
            yield dispute

    async def close(self):
        pass

    def records(self, kind):
        with shelve.open(self._path) as books:
            return books.get(kind, {})

    def _save(self, kind, name, record):
        with shelve.open(self._path) as books:
            books[kind] = books.get(kind, {}) | {name: record}
        return record

    def _payment(self, payment_id):
        if payment := self.records("payments").get(payment_id):
            return payment
        raise Refused("The bank has no such payment.")

    def _once(self, key, request, act):
        if key not in self.records("keys"):
            return self._save("keys", key, (request, act()))[1]
        first_request, answer = self.records("keys")[key]
        if request != first_request:
            raise NoAnswer("The bank has seen that key with another request.", key_spent=True)
        return replace(answer, replayed=True)
