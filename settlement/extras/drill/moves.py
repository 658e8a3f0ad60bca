"""What the operator, the customers and their banks may do next. Dice or Hypothesis choose."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Protocol, TypeVar

from providers.sandbox.records import Charge, Dispute, Refund
from settlement.billing.money import plain
from settlement.extras.drill.model import MONTHS, Bill, Year
from settlement.extras.drill.operator import GOOD_CARD, LAST_DAY, SIGNED, Broken, Need, Operator

Option = TypeVar("Option")
Targets = Callable[[Operator], Sequence[Any]]


class Choose(Protocol):
    def __call__(self, options: Sequence[Option], /) -> Option: ...


Act = Callable[[Operator, Any, Choose], None]


@dataclass(frozen=True)
class Move:
    weight: int
    targets: Targets
    act: Act


MOVES: dict[str, Move] = {}


def move(weight: int, targets: Targets) -> Callable[[Act], Act]:
    """A move can be made whenever it has a target."""

    def register(act: Act) -> Act:
        MOVES[act.__name__] = Move(weight, targets, act)
        return act

    return register


def play(operator: Operator, choose: Choose, without: Collection[str] = ()) -> str:
    """Make one move, and return its name."""
    targets = {name: each.targets(operator) for name, each in MOVES.items() if name not in without}
    name = choose([name for name in targets if targets[name] for _ in range(MOVES[name].weight)])
    MOVES[name].act(operator, choose(targets[name]), choose)
    return name


def _bills(*states: str) -> Targets:
    return lambda operator: [bill for bill in operator.bills if bill.state in states]


def _opened(operator: Operator) -> list[Bill]:
    return [bill for bill in operator.bills if bill.state != "unopened"]


def _touched(operator: Operator) -> list[Bill]:
    """Faults hide where commands pile up, so a bill that one has named is likelier."""
    diary = "\n".join(operator.diary)
    return [
        bill
        for bill in _opened(operator)
        for _ in range(5 if str(bill) in diary or (bill.invoice or "?") in diary else 1)
        if bill.state != "cancelled"
    ]


# The month


def _months(operator: Operator) -> list[str]:
    """Any, but more often the next or an open one, so that corrections find a later bill."""
    opened = sorted({bill.month for bill in _opened(operator)})
    return [*MONTHS, *opened, *[month for month in MONTHS if month not in opened][:1] * 3]


@move(6, _months)
def run(operator: Operator, month: str, _: Choose) -> None:
    operator.run(month)


@move(2, lambda operator: operator.sandbox.records().refunds)
def reconcile(operator: Operator, _: object, __: Choose) -> None:
    operator.type("reconcile")
    operator.look()


@move(3, _opened)
def late_usage(operator: Operator, bill: Bill, choose: Choose) -> None:
    customer, calls = operator.customers[bill.account], choose((600, 25_000, 250_000))
    operator.diary.append(f"# {bill} has {calls} more calls")
    operator.load("usage", [operator.usage(bill, calls)], "--add")
    customer.correct(bill.month, customer.calls[bill.month] + calls)


@move(6, _touched)
def replace_usage(operator: Operator, bill: Bill, choose: Choose) -> None:
    customer = operator.customers[bill.account]
    calls = choose([n for n in (500, 500, 51_000, 251_000) if n != customer.calls[bill.month]])
    operator.diary.append(f"# {bill} has {calls} calls, not {customer.calls[bill.month]}")
    operator.load("usage", [operator.usage(bill, calls)], "--replace")
    customer.correct(bill.month, calls)


@move(2, lambda operator: list(operator.customers))
def change_card(operator: Operator, account: str, choose: Choose) -> None:
    card = choose(("pm_card_chargeDeclined", "pm_card_chargeDeclinedExpiredCard", GOOD_CARD))
    operator.diary.append(f"# {account} now has {card}")
    operator.sandbox.set_default_method(operator.customers[account].id, card)


# The accountant


@move(2, _opened)
def payouts(operator: Operator, _: Bill, __: Choose) -> None:
    operator.payouts()


@move(1, _opened)
def close(operator: Operator, _: Bill, __: Choose) -> None:
    """Everything is booked on the day that it is typed, so only last month has ended."""
    if operator.type(f"close {LAST_DAY:%Y-%m} --seller uk --yes").code:
        raise Broken("Last month could not be closed.")
    operator.closed_journal = operator.closed_journal or operator.past_journal()


# A contract in advance


def _year(operator: Operator) -> list[Year]:
    return operator.years[-1:]


@move(4, _year)
def change_seats(operator: Operator, year: Year, choose: Choose) -> None:
    start = date(2025, choose(range(1, 8)), choose((1, 16)))
    seats = choose([n for n in (1, 2, 5) if n != year.seats.get(start)])
    row = {"plan": "annual", "start": start, "seats": seats}
    operator.change_year("subscriptions", row, replace(year, seats={**year.seats, start: seats}))


@move(2, _year)
def give_discount(operator: Operator, year: Year, choose: Choose) -> None:
    spans = [(date(2025, 1, 1), date(2025, 12, 31)), (date(2025, 2, 10), date(2025, 5, 20))]
    first, last = choose([each for each in spans if each != year.half_price])
    row = {"kind": "percent_off", "value": 50, "first_day": first, "last_day": last}
    operator.change_year("adjustments", row, replace(year, half_price=(first, last)))


@move(2, lambda operator: operator.years[1:])
def undo_import(operator: Operator, _: Year, __: Choose) -> None:
    operator.undo_year()


# Names, keys and backups


@move(1, lambda operator: list(operator.customers))
def move_to_seller(operator: Operator, account: str, choose: Choose) -> None:
    operator.update(account, seller=choose(("two", "uk")))


@move(1, _months)
def rename_seller(operator: Operator, month: str, _: Choose) -> None:
    with operator.editing("[sellers.uk]", "[sellers.britain]"):
        operator.type(f"run {month}")
    operator.run(month)


@move(1, _months)
def change_key(operator: Operator, month: str, choose: Choose) -> None:
    """A new key for the same Stripe account, or one that must be refused."""
    key = choose(("sk_test_rolled", "sk_live_left_in_the_shell", "expired"))
    named = 'stripe_key_env = "NEW_KEY"\ninvoice_prefix'
    with operator.editing("invoice_prefix", named, variables=f"NEW_KEY={key}"):
        operator.type(f"run {month} --yes")
    operator.run(month)


@move(2, lambda operator: sorted({b.month for b in operator.bills if b.state == "unopened"}))
def forget_a_run(operator: Operator, month: str, choose: Choose) -> None:
    """Restore a backup from before it, and follow the recovery page."""
    operator.backup.take()
    operator.type(f"run {month}")
    operator.diary.append("# The backup from before that run is restored")
    operator.backup.restore()
    if choose((True, False)):
        operator.sandbox.expire_keys()
    operator.type("reconcile")
    operator.run(month)
    operator.type(f"resolve --all --adopt {SIGNED}")
    operator.type(f"resolve --restored {SIGNED}")
    operator.run(month)
    operator.type(f"resolve --all --dismiss {SIGNED}")
    operator.look()


# Decisions


@move(8, lambda operator: [need for need in operator.needs if need["commands"]])
def follow_advice(operator: Operator, need: Need, choose: Choose) -> None:
    """Approve, redraft, repeat a failed refund, return it by hand, and so on."""
    operator.follow(need, choose(need["commands"]))


@move(2, _bills("awaiting_approval"))
def reject(operator: Operator, bill: Bill, _: Choose) -> None:
    operator.decide("reject", bill)


@move(1, _bills("awaiting_approval", "held"))
def redraft(operator: Operator, bill: Bill, _: Choose) -> None:
    operator.decide("redraft", bill)


@move(4, _touched)
def cancel(operator: Operator, bill: Bill, _: Choose) -> None:
    operator.decide("cancel", bill)


@move(3, _bills("cancelled"))
def rebill(operator: Operator, bill: Bill, _: Choose) -> None:
    operator.decide("rebill", bill)


@move(1, _bills("unpaid"))
def retry(operator: Operator, bill: Bill, _: Choose) -> None:
    operator.decide("retry", bill, "--by support-agent")


@move(3, _bills("unpaid", "invoiced"))
def write_off(operator: Operator, bill: Bill, _: Choose) -> None:
    operator.decide("write-off", bill)


@move(2, _bills("unpaid", "invoiced", "written_off"))
def record_payment(operator: Operator, bill: Bill, _: Choose) -> None:
    operator.record_payment(bill)


@move(4, _bills("unpaid", "invoiced", "paid"))
def pay_some(operator: Operator, bill: Bill, choose: Choose) -> None:
    """Too little, or too much."""
    reference, amount = operator.name("Transfer"), choose((1000, 3000, 70_000))
    dated = choose(("", f"--date {LAST_DAY}"))
    flags = f"--reference {reference} --amount {plain(amount, 'GBP')} {dated}"
    operator.decide("record-payment", bill, flags)
    operator.customers[bill.account].by_hand += amount
    operator.transfers.append((bill, reference, amount))


@move(1, _bills("unpaid", "invoiced"))
def withhold_tax(operator: Operator, bill: Bill, _: Choose) -> None:
    flags = f"--reference {operator.name('Transfer')} --amount 9.00 --withheld 1.00"
    if operator.decide("record-payment", bill, flags).code != 1:
        operator.customers[bill.account].by_hand += 900
        operator.customers[bill.account].withheld += 100


@move(2, lambda operator: operator.transfers)
def reverse_payment(operator: Operator, wrong: tuple[Bill, str, int], _: Choose) -> None:
    bill, reference, amount = wrong
    operator.transfers.remove(wrong)
    if operator.decide("reverse-payment", bill, f"--reference {reference} {SIGNED}").code != 1:
        operator.customers[bill.account].by_hand -= amount


@move(3, _bills("unpaid", "invoiced", "paid", "written_off"))
def credit_note(operator: Operator, bill: Bill, _: Choose) -> None:
    ticket = operator.name("N")
    line = f"credit-note {bill.invoice} --amount 4.80 --ticket {ticket} {SIGNED}"
    if operator.type(line).code != 1:
        operator.customers[bill.account].refunds[ticket] = (str(bill.invoice), 480)
        operator.customers[bill.account].credit_notes.add(ticket)
    operator.look(bill.month)


@move(2, _bills("unpaid", "invoiced", "paid", "written_off"))
def rename_and_reissue(operator: Operator, bill: Bill, _: Choose) -> None:
    old, refunds = bill.invoice, operator.customers[bill.account].refunds
    operator.update(bill.account, name=f"{operator.name('Renamed')} Ltd")
    operator.type(f"reissue {old} {SIGNED}")
    operator.look(bill.month)
    refunds |= {t: (str(bill.invoice), n) for t, (invoice, n) in refunds.items() if invoice == old}


@move(1, _bills("invoiced", "paid"))
def resend(operator: Operator, bill: Bill, _: Choose) -> None:
    operator.type(f"resend {bill.invoice}")


@move(1, lambda operator: list(operator.customers))
def change_terms(operator: Operator, account: str, choose: Choose) -> None:
    operator.update(account, collection=choose(("invoice", "automatic")))


@move(2, lambda operator: list(operator.customers))
def credit(operator: Operator, account: str, choose: Choose) -> None:
    amount = choose((500, 3460, 10_000))  # The second leaves a plain bill too small to collect.
    flags = f"--amount {plain(amount, 'GBP')} --currency GBP --ticket {operator.name('C')}"
    operator.type(f"credit {account} {flags} {SIGNED}")
    operator.customers[account].granted += amount


@move(4, lambda operator: [bill for bill in _touched(operator) if bill.state == "paid"])
def refund(operator: Operator, bill: Bill, choose: Choose) -> None:
    ticket, amount = operator.name("T"), choose((3000, 480, bill.total or 1))
    operator.customers[bill.account].refunds[ticket] = (str(bill.invoice), amount)
    operator.type(
        f"refund {bill.invoice} --amount {plain(amount, 'GBP')} --ticket {ticket} {SIGNED}"
    )
    operator.look(bill.month)


@move(1, _opened)
def erase(operator: Operator, bill: Bill, _: Choose) -> None:
    """Which must be refused, since every customer here is still subscribed."""
    operator.type(f"erase {bill.account}")


@move(2, _opened)
def blunder(operator: Operator, bill: Bill, choose: Choose) -> None:
    """A command on a bill in any state, which it may well have to refuse."""
    choose((reject, redraft, rebill, retry, write_off, record_payment, refund))(
        operator, bill, choose
    )


# At Stripe, behind the product's back


def _charges(operator: Operator) -> list[tuple[Charge, int]]:
    """Payments that have never been disputed, each with what is still unrefunded."""
    records = operator.sandbox.records()
    left = {charge.intent: charge.amount_minor for charge in records.paid}
    for each in records.refunds:
        left[each.intent] -= 0 if each.status == "failed" else each.amount_minor
    disputed = {each.intent for each in records.disputes}
    return [
        (c, left[c.intent]) for c in records.paid if left[c.intent] and c.intent not in disputed
    ]


def _bill_of(operator: Operator, charge: Charge) -> Bill:
    _, account, month, _ = charge.metadata["settlement_bill"].split("/")
    return operator.customers[account].bills[month]


def _our_refunds(operator: Operator) -> list[Refund]:
    refunds = operator.sandbox.records().refunds
    return [each for each in refunds if each.metadata and each.status == "succeeded"]


def _never_refunded(operator: Operator) -> list[Charge]:
    """So that the invoice has room for a credit note, whatever becomes of its usage."""
    refunded = {each.intent for each in operator.sandbox.records().refunds}
    return [
        charge
        for charge, left in _charges(operator)
        if (bill := _bill_of(operator, charge)).state == "paid"
        and charge.intent not in refunded
        and min(left, operator.customers[bill.account].price(bill.month, calls=0)) >= 1000
    ]


@move(4, _our_refunds)
def fail_refund(operator: Operator, failing: Refund, _: Choose) -> None:
    operator.diary.append(f"# {failing.metadata['settlement_refund']} fails, as {failing.id}")
    operator.sandbox.fail_refund(failing.id)


@move(1, _never_refunded)
def refund_in_dashboard(operator: Operator, charge: Charge, _: Choose) -> None:
    bill, made = _bill_of(operator, charge), operator.sandbox.refund(charge.intent, 1000)
    operator.diary.append(f"# {bill} is refunded 1000 in Stripe's dashboard, as {made.id}")
    operator.customers[bill.account].refunds[made.id] = (str(bill.invoice), 1000)
    operator.unadopted[made.id] = bill


@move(2, lambda operator: list(operator.unadopted))
def adopt(operator: Operator, refund_id: str, _: Choose) -> None:
    operator.adopt(refund_id)


@move(2, lambda operator: [charge for charge, _ in _charges(operator)])
def dispute(operator: Operator, charge: Charge, _: Choose) -> None:
    opened = operator.sandbox.dispute(charge.intent)
    operator.diary.append(f"# {_bill_of(operator, charge)} is disputed, as {opened.id}")


@move(3, lambda op: [d for d in op.sandbox.records().disputes if d.status not in ("won", "lost")])
def close_dispute(operator: Operator, closing: Dispute, choose: Choose) -> None:
    operator.close_dispute(closing.id, choose(("lost", "lost", "won")))
