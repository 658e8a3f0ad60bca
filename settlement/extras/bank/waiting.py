"""The bank lines that wait for a person. A line stops waiting once the books account for it."""

import shlex
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

from settlement.billing.money import CURRENCIES, spoken, to_major, to_minor
from settlement.billing.remittance import Phrases
from settlement.extras.bank import lines, recorded, spellings
from settlement.extras.bank.lines import Line
from settlement.extras.bank.recorded import Payment, Recorded
from settlement.ledger.sql import Row, Sql
from settlement.payments import transfers
from settlement.reports.choices import Choice
from settlement.reports.needs import Need

_MATCH = Choice(
    "match_line",
    "It pays these invoices",
    "It is recorded against them, on the bank's date. Any surplus is credit.",
    "match-line {id} INVOICE --by NAME",
)
_REVERSE = Choice(
    "reverse_line",
    "The payment has gone back",
    "{amount} is owed again on {invoice}, from the bank's date.",
    "reverse-payment {number} --reference {key} --date {day} --by NAME --reason WHY",
)
_DISMISS = Choice(
    "dismiss_line",
    "Leave it out of the books",
    "It leaves this list for good, and nothing is recorded.",
    "dismiss-line {id} --by NAME --reason WHY",
)

_UNSETTLED = """closed_by IS NULL AND (kind = 'return' OR kind = 'payment' AND (
    NOT EXISTS (SELECT FROM transfers WHERE line_id = l.id AND NOT reversed)
    OR EXISTS (SELECT FROM transfers WHERE line_id = l.id AND reversed)))"""


@dataclass
class Waiting:
    line: Line
    left: Decimal
    """The part of it that the books lack."""
    shares: list[Row]
    """The transfers that a payment once made, or those that a return is still to take back."""
    by_hand: Payment | None = None
    """What a person has since typed in for it."""

    @property
    def reason(self) -> str:
        if self.line.kind == "payment" and self.shares:
            return f"its payment of {self.shares[-1].invoice} was recorded, and then reversed"
        return self.line.reason or "what was recorded for it has been taken back"

    @property
    def choices(self) -> tuple[Choice, ...]:
        if self.line.kind == "payment":
            return _MATCH.filled(id=self.line.id), _DISMISS.filled(id=self.line.id)
        reversals = (
            _REVERSE.filled(
                amount=spoken(share.amount_minor + share.fee_minor, share.currency),
                invoice=share.invoice,
                number=shlex.quote(share.invoice),
                key=shlex.quote(share.key),
                day=self.line.day,
            )
            for share in self.shares
        )
        return *reversals, _DISMISS.filled(id=self.line.id)


async def waiting(sql: Sql) -> list[Waiting]:
    return [each for each in await _look(sql) if not each.by_hand]


async def catch_up(sql: Sql) -> dict[int, Waiting]:
    """Tie lines to what was typed in for them, and return the rest. Hold the imports' turn."""
    found = await _look(sql)
    for each in found:
        if each.by_hand:
            transfers.tie_to_line(sql, each.by_hand.ids, each.line.id)
    return {each.line.id: each for each in found if not each.by_hand}


async def _look(sql: Sql) -> list[Waiting]:
    if not (unsettled := await lines.select(sql, _UNSETTLED)):
        return []
    undone = {id: line.id for line in unsettled for id in line.undoes}
    shares = defaultdict[int, list[Row]](list)
    for share in await recorded.shares(
        sql,
        "line_id = ANY(%(lines)s::bigint[]) OR t.id = ANY(%(ids)s::bigint[])",
        lines=[line.id for line in unsettled],
        ids=list(undone),
    ):
        shares[share.line_id].append(share)
        if share.id in undone and not share.reversed:
            shares[undone[share.id]].append(share)

    found = []
    for line in unsettled:
        own = shares[line.id]
        if line.kind == "return":
            left = Decimal(0) if line.undoes and not own else -line.amount
        else:  # A payment that the bank has taken back is accounted for by its return.
            kept = (each for each in own if not each.reversed or each.id in undone)
            left = line.amount - sum(to_major(each.amount_minor, each.currency) for each in kept)
        if left > 0:
            found.append(Waiting(line, left, own))
    await _find_by_hand(sql, [each for each in found if each.line.kind == "payment"])
    return found


async def _find_by_hand(sql: Sql, unpaid: list[Waiting]) -> None:
    """A payment of the line's amount that was typed in after it was listed, and is tied to it."""
    if not unpaid:
        return
    since = min(each.line.day for each in unpaid) - recorded.BY_HAND_WITHIN
    condition = "day >= %(since)s AND import_id IS NULL AND line_id IS NULL"
    typed = Recorded(await recorded.shares(sql, condition, since=since))
    for each in unpaid:
        for payment in typed.of_amount(each.line):
            is_since = payment.is_typed_for(each.line) and payment.first.at > each.line.at
            if is_since and _is_tied(each.line, payment):
                each.by_hand = payment
                typed.take(payment.ids)
                break


def _is_tied(line: Line, payment: Payment) -> bool:
    first = payment.first
    names = Phrases((each, "same") for each in spellings.of_invoice(first.invoice))
    return first.day == line.day or payment.is_quoted_by(line) or bool(names.find(line.reference))


async def needs(sql: Sql) -> list[Need]:
    return list(map(_need, await waiting(sql)))


def _need(each: Waiting) -> Need:
    line, is_return = each.line, each.line.kind == "return"
    assert line.at
    currency = line.currency if line.currency in CURRENCIES else None
    what = "went out" if is_return else "came in"
    part = f" {each.left:f} of it is left." if each.left < line.amount else ""
    return Need(
        id=f"bank:{line.id}",
        kind="bank",
        cause="returned" if is_return else "unmatched",
        account="",
        period=f"{line.day:%Y-%m}",
        ticket=None,
        reason=f"Bank line {line.id}, {line}, {what}: {each.reason}.{part}",
        since=line.at,
        thread_id=None,
        subject=str(line.id),
        choices=each.choices,
        amount_minor=to_minor(each.left, currency) if currency else 0,
        currency=currency or "",
    )
