"""Each account's balance: fees, exchange, and a payout on each day that has money to pay out.

Transactions are worked out from the other records when somebody looks, or the clock is moved.
"""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from fractions import Fraction

from providers.sandbox.journal import Journal, SandboxError, new_id
from providers.sandbox.records import BalanceTransaction, Charge, Dispute, Intent, Refund
from providers.sandbox.stripe_methods import DAY, HOUR, ONLY_CURRENCY, method_named

FEE_SHARE, FEE_MINOR, DISPUTE_FEE_MINOR = Fraction(15, 1000), 20, 2000
# What a minor unit of each is worth in pence. The figures are made up.
_PENCE = {"GBP": "1", "EUR": "0.84", "INR": "0.009", "JPY": "0.52"}
_USUAL_PENCE = "0.74"


class Balance:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.delay_seconds = 0.0
        """How long a payment's transaction takes to show."""

    def transactions(self, account: str) -> list[BalanceTransaction]:
        """Oldest first."""
        self.catch_up()
        shown_by = self._journal.now() - self.delay_seconds
        own = (each for each in self._table.values() if each.stripe_account == account)
        shown = (each for each in own if each.category != "charge" or each.at <= shown_by)
        return sorted(shown, key=lambda each: each.at)

    def balance_json(self, account: str) -> dict[str, object]:
        sums = {"available": Counter[str](), "pending": Counter[str]()}
        for each in self.transactions(account):
            sums[self._status(each)][each.currency.lower()] += each.net_minor
        return {"object": "balance", "livemode": False} | {
            status: [{"amount": minor, "currency": code} for code, minor in amounts.items()]
            for status, amounts in sums.items()
        }

    def transaction_json(self, each: BalanceTransaction, *, expand: bool) -> dict[str, object]:
        source: dict[str, object] = {"id": each.source, "amount": abs(each.source_minor)}
        if each.intent:
            paid_in = self._journal.table(Intent)[each.intent].currency
            source |= {"payment_intent": each.intent, "currency": paid_in.lower()}
        elif each.category.startswith("payout"):
            arrives = _midnight(self._table[_id(each.source, "payout")].at) + DAY
            status = "paid" if arrives <= self._journal.now() else "in_transit"
            has_failed = _id(each.source, "payout_reversal") in self._table
            source |= {"arrival_date": arrives, "status": "failed" if has_failed else status}
        is_exchanged = each.source_minor != each.amount_minor
        return {
            "id": each.id,
            "object": "balance_transaction",
            "amount": each.amount_minor,
            "available_on": int(each.available_at),
            "balance_type": "payments",
            "created": int(each.at),
            "currency": each.currency.lower(),
            "description": None,
            "exchange_rate": each.amount_minor / each.source_minor if is_exchanged else None,
            "fee": each.fee_minor,
            "net": each.net_minor,
            "reporting_category": each.category,
            "source": (source if expand else each.source) if each.source else None,
            "status": self._status(each),
            "type": each.type,
        }

    def adjust(
        self, account: str, amount_minor: int, currency: str, type: str, category: str
    ) -> None:
        """Something that no payment caused, like a monthly fee or a top-up."""
        now, about = self._journal.now(), (new_id("txn"), account, type, category)
        self._journal.put(
            BalanceTransaction(*about, now, now, currency, amount_minor, amount_minor)
        )

    def fail_payout(self, payout_id: str) -> None:
        if not (sent := self._table.get(_id(payout_id, "payout"))):
            raise SandboxError(f"No such payout: {payout_id!r}")
        now, back_minor = self._journal.now(), -sent.amount_minor
        about = (_id(payout_id, "payout_reversal"), sent.stripe_account)
        kind = ("payout_failure", "payout_reversal")
        failure = BalanceTransaction(*about, *kind, now, now, sent.currency, back_minor, back_minor)
        self._journal.put(replace(failure, source=payout_id))

    def catch_up(self) -> None:
        now = self._journal.now()
        for charge in self._journal.table(Charge).values():
            # A bank debit counts while it is pending, and is taken back if it fails.
            is_debit = method_named(charge.method).type in ONLY_CURRENCY
            if is_debit or charge.status == "succeeded":
                self._note(charge, "payment" if is_debit else "charge", "charge", charge.at, 1)
            if is_debit and charge.status == "failed":
                self._note(charge, "payment_failure_refund", "charge_failure", now, -1)
        for refund in self._journal.table(Refund).values():
            self._note(refund, "refund", "refund", refund.at, -1)
            if refund.status == "failed":
                self._note(refund, "refund_failure", "refund_failure", now, 1)
        for dispute in self._journal.table(Dispute).values():
            if not dispute.status.startswith("warning_"):
                self._note(dispute, "adjustment", "dispute", dispute.at, -1)
            if dispute.status == "won":
                self._note(dispute, "adjustment", "dispute_reversal", now, 1)
        self._pay_out()

    def _note(
        self, source: Charge | Refund | Dispute, type: str, category: str, at: float, sign: int
    ) -> None:
        if _id(source.id, category) in self._table:
            return
        account = self._journal.table(Intent)[source.intent].stripe_account
        currency = "INR" if account == "IN" or source.currency == "INR" else "GBP"
        rate = Fraction(_PENCE.get(source.currency, _USUAL_PENCE)) / Fraction(_PENCE[currency])
        amount_minor = round(source.amount_minor * rate)
        fees = {"charge": round(amount_minor * FEE_SHARE) + FEE_MINOR, "dispute": DISPUTE_FEE_MINOR}
        self._journal.put(
            BalanceTransaction(
                id=_id(source.id, category),
                stripe_account=account,
                type=type,
                category=category,
                at=at,
                available_at=_midnight(at) + 2 * DAY if category == "charge" else at,
                currency=currency,
                amount_minor=sign * amount_minor,
                source_minor=sign * source.amount_minor,
                fee_minor=fees.get(category, 0),
                source=source.id,
                intent=source.intent,
            )
        )

    def _pay_out(self) -> None:
        """At six each morning, UTC, whatever is available leaves for the bank."""
        mornings: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
        for each in self._table.values():
            morning = math.ceil((each.available_at - 6 * HOUR) / DAY) * DAY + 6 * HOUR
            mornings[each.stripe_account, each.currency][morning] += each.net_minor
        for (account, currency), sums in mornings.items():
            left_minor = 0
            for at in sorted(at for at in sums if at <= self._journal.now()):
                if (left_minor := left_minor + sums[at]) > 0:
                    payout_id = new_id("po")
                    about = (_id(payout_id, "payout"), account, "payout", "payout", at, at)
                    sent = BalanceTransaction(*about, currency, -left_minor, -left_minor)
                    self._journal.put(replace(sent, source=payout_id))
                    left_minor = 0

    def _status(self, each: BalanceTransaction) -> str:
        return "available" if each.available_at <= self._journal.now() else "pending"

    @property
    def _table(self) -> dict[str, BalanceTransaction]:
        return self._journal.table(BalanceTransaction)


def _id(source: str, category: str) -> str:
    return f"txn_{category}_{source}"


def _midnight(at: float) -> int:
    return int(at // DAY) * DAY
