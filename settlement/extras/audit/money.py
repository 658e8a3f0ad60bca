"""Compare the provider's payments and refunds with ours, in both directions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from providers.contracts import Payment, Refund
from settlement.billing.money import CURRENCIES, spoken
from settlement.extras.audit.findings import Finding
from settlement.extras.audit.sides import Entry, Theirs
from settlement.ledger.sql import Sql
from settlement.payments.transfers import PAID_OUTSIDE


def double_charges(theirs: Theirs, ours: Sequence[Entry]) -> Iterator[Finding]:
    """One that was wholly refunded doesn't count. What a cancelled bill's keeps is in the books."""
    cancelled = {entry.intent_id for entry in ours if entry.state == "cancelled"}
    by_bill: dict[tuple[str, str | None], list[Payment]] = defaultdict(list)
    for payment in theirs.payments.values():
        if theirs.kept_minor(payment) > 0 and payment.id not in cancelled:
            by_bill[theirs.accounts[payment.id], payment.metadata.get("period")].append(payment)
    for (account, _), payments in by_bill.items():
        if len(payments) > 1:
            each = "; ".join(f"{_named(p)} under {_key(p)}" for p in reversed(payments))
            yield Finding("double_charge", account, f"Charged {len(payments)} times: {each}.")


def unknown_payments(
    theirs: Theirs, ours: Sequence[Entry], reported: set[str]
) -> Iterator[Finding]:
    known = reported | {entry.intent_id for entry in ours}
    for payment in theirs.payments.values():
        if payment.id not in known and theirs.kept_minor(payment) > 0:
            yield Finding(
                "unknown_payment",
                theirs.accounts[payment.id],
                f"Stripe has {_named(payment)} under {_key(payment)}, and no bill has it.",
                "settlement reconcile",
            )


def compare(theirs: Theirs, entry: Entry) -> Iterator[Finding]:
    if entry.intent_id is None or entry.moved or entry.given_up:
        return
    payment = theirs.payments.get(entry.intent_id)
    if payment is None:
        yield Finding(
            "payment_mismatch",
            entry.account,
            f"The ledger has {entry.intent_id} ({_amount(entry.amount_minor, entry.currency)}, "
            f"{entry.status}), and Stripe doesn't. Is the key for the right Stripe account?",
        )
        return
    found = [Finding("payment_mismatch", entry.account, p) for p in _problems(entry, payment)]
    found += _compare_refunds(theirs.refunds[payment.id], entry)
    yield from found or _compare_books(theirs, entry, payment)
    named = (payment.metadata.get("settlement_bill"), payment.metadata.get("account"))
    if not entry.adopted and (
        named != (entry.id, entry.account) or _key(payment) not in entry.keys
    ):
        yield Finding(
            "unstable_key",
            entry.account,
            f"Stripe has {payment.id} under {_key(payment)}, and its metadata is not what the "
            f"ledger sent for {entry.id}.",
        )


def _problems(entry: Entry, payment: Payment) -> Iterator[str]:
    if (payment.amount_minor, payment.currency) != (entry.amount_minor, entry.currency):
        ours = _amount(entry.amount_minor, entry.currency)
        yield f"Stripe has {_named(payment)}, and the ledger says {ours}."
    # While a try is open, Stripe is bound to hear its result before we do.
    is_open = entry.status in ("new", "processing")
    if not is_open and (payment.status == "succeeded") != (entry.status == "succeeded"):
        yield f"{payment.id} is {payment.status} at Stripe, and {entry.status} in the ledger."


def _compare_books(theirs: Theirs, entry: Entry, payment: Payment) -> Iterator[Finding]:
    in_flight = any(each.status in ("unknown", "pending") for each in entry.sent_back)
    kept_minor = theirs.kept_minor(payment)
    if entry.status != "succeeded" or in_flight or theirs.unread:
        return
    if kept_minor != entry.at_stripe_minor:
        detail = (
            f"Stripe still has {_amount(kept_minor, entry.currency)} of {payment.id}, and the "
            f"books say {_amount(entry.at_stripe_minor, entry.currency)}."
        )
        yield Finding("books_mismatch", entry.account, detail, "settlement reconcile")


async def outside_payments(sql: Sql, theirs: Theirs, period: str) -> list[Finding]:
    """Each belongs to the last month that had been billed when it was made."""
    until = await sql.one(
        """SELECT min(clock_started_at) AS at FROM bills JOIN threads USING (id)
           WHERE period = (SELECT min(period) FROM bills
                           WHERE period > %(period)s AND length(period) = 7)""",
        period=period,
    )
    rows = await sql.all(
        "SELECT id, stripe_customer FROM accounts WHERE stripe_customer = ANY(%(ids)s::text[])",
        ids=[payment.customer for payment in theirs.outside.values()],
    )
    accounts = {row.stripe_customer: row.id for row in rows}
    recorded = await sql.all(
        f"""SELECT {PAID_OUTSIDE} AS id, sum(amount_minor)::bigint AS minor FROM transfers
            WHERE NOT reversed AND {PAID_OUTSIDE} IS NOT NULL GROUP BY 1"""
    )
    recorded_minor = dict(recorded)
    return [
        Finding(
            "outside_payment",
            accounts[payment.customer],
            f"Stripe took {_named(payment)} from this customer on {payment.created_at:%Y-%m-%d}, "
            "and Settlement didn't ask for it. If it paid an invoice, use `settlement "
            f"record-payment INVOICE --reference {payment.id}`. If another system billed them "
            "too, refund it there. If it is for something else, sign it off.",
        )
        for payment in theirs.outside.values()
        if payment.customer in accounts
        and (until.at is None or payment.created_at < until.at)
        and theirs.kept_minor(payment) > recorded_minor.get(payment.id, 0)
    ]


def _compare_refunds(refunds: Sequence[Refund], entry: Entry) -> Iterator[Finding]:
    by_thread: dict[str | None, list[Refund]] = defaultdict(list)
    for refund in refunds:
        by_thread[refund.metadata.get("settlement_refund")].append(refund)

    for ours in entry.sent_back:
        if ours.status == "rejected" or ours.by_hand:
            continue
        made, amount = by_thread.pop(ours.thread_id, []), _amount(ours.amount_minor, entry.currency)
        listed = "; ".join(
            f"{each.id} ({_amount(each.amount_minor, entry.currency)}) under {_key(each)}"
            for each in reversed(made)
        )
        if len(made) > 1:
            yield Finding("double_refund", entry.account, f"Refunded {len(made)} times: {listed}.")
        elif made and made[0].amount_minor != ours.amount_minor:
            detail = f"Stripe has {listed}, and the ledger says {amount}."
            yield Finding("refund_mismatch", entry.account, detail)
        elif not made and ours.status == "succeeded":
            detail = (
                f"The ledger refunded {amount} for {ours.thread_id}. At Stripe that refund has "
                "failed, or never was."
            )
            yield Finding("refund_mismatch", entry.account, detail, "settlement reconcile")

    if entry.unwinding:  # Cancelling credits the whole invoice, whoever made the refunds.
        return
    for thread_id, made in by_thread.items():
        source = f"for {thread_id}" if thread_id else "outside Settlement"
        for refund in (each for each in made if each.id not in entry.booked):
            yield Finding(
                "unknown_refund",
                entry.account,
                f"{refund.id} ({_amount(refund.amount_minor, entry.currency)}) was made {source}. "
                "The ledger doesn't have it, so it has no credit note.",
                f"settlement refund {entry.invoice} --adopt {refund.id}",
            )


def _key(made: Payment | Refund) -> str:
    return made.metadata.get("settlement_key", "no key")


def _named(payment: Payment) -> str:
    return f"{payment.id} ({_amount(payment.amount_minor, payment.currency)})"


def _amount(amount_minor: int, currency: str) -> str:
    """Somebody else's payment may be in a currency whose places we don't know."""
    known = currency in CURRENCIES
    return spoken(amount_minor, currency) if known else f"{amount_minor} minor units of {currency}"
