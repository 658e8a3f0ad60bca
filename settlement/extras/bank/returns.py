"""Tell a payment that the bank has taken back from other money going out."""

from datetime import date, timedelta

from settlement.billing.money import to_major
from settlement.billing.wording import quoted
from settlement.extras.bank import lines
from settlement.extras.bank.lines import Line
from settlement.extras.bank.matching import Matcher
from settlement.extras.bank.payments import RETURN
from settlement.extras.bank.recorded import Payment, Recorded
from settlement.ledger.sql import Sql

_RETURNED_WITHIN = timedelta(days=180)


class Returns:
    def __init__(self, sql: Sql, matcher: Matcher, first_day: date) -> None:
        self._sql, self._matcher, self._since = sql, matcher, first_day - _RETURNED_WITHIN
        self._recorded: Recorded | None = None

    async def recognise(self, line: Line) -> bool:
        """Whether it is a return. If so, the line is given its reason, and what it takes back."""
        says_so, named = RETURN.search(line.reference), self._matcher.named_bills(line)
        if not (says_so or named):
            return False
        payers, recorded = self._matcher.payers(line), await self._not_yet_returned()
        alike = [
            each
            for each in (recorded.of_payers(line, payers) if payers else recorded.of_amount(line))
            if each.is_by_hand or each.first.day <= line.day
            if self._matcher.could_be_for(line, each)
        ]
        if says_so:  # So does a VAT return, which has neither a customer nor a payment's amount.
            is_return = bool(alike or payers) or await self._came_in(line)
        else:
            is_return = bool(alike) and not await self._was_paid_back(line, payers)
        if is_return:
            _describe(line, alike)
            recorded.take(line.undoes)
        return is_return

    async def _not_yet_returned(self) -> Recorded:
        if self._recorded is None:
            self._recorded = await Recorded.since(self._sql, self._since)
            for earlier in await lines.select(self._sql, "kind = 'return' AND closed_by IS NULL"):
                self._recorded.take(earlier.undoes)
        return self._recorded

    async def _came_in(self, line: Line) -> bool:
        condition = "day >= %(since)s AND amount = %(amount)s"
        return bool(
            await lines.select(self._sql, condition, since=self._since, amount=-line.amount)
        )

    async def _was_paid_back(self, line: Line, payers: set[str]) -> bool:
        rows = await self._sql.all(
            """SELECT amount_minor, currency FROM journal
               WHERE account = ANY(%(payers)s) AND kind = 'returned' AND credit = 'bank'""",
            payers=list(payers),
        )
        return any(to_major(row.amount_minor, row.currency) == -line.amount for row in rows)


def _describe(line: Line, alike: list[Payment]) -> None:
    line.kind = "return"
    if len({tuple(share.bill_id for share in each.shares) for each in alike}) != 1:
        line.reason = (
            "it looks like a returned payment, but doesn't show which. Take that one back with "
            "`settlement reverse-payment`, and then dismiss this"
        )
        return
    latest = max(alike, key=lambda each: (each.first.day, not each.is_reversed))
    line.undoes, first = latest.ids, latest.first
    line.reason = f"it looks like the return of {quoted(first.reference)}, of {first.day}"
