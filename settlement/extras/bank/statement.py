"""Import a statement: keep each line once, record what is plain, and leave the rest waiting."""

import re
from datetime import date

from settlement.config import Settings
from settlement.extras.bank import columns, formats, lines, payments, recorded, waiting
from settlement.extras.bank.lines import Line
from settlement.extras.bank.matching import Matcher, Unmatched, may_be, pay, take_back
from settlement.extras.bank.recorded import Payment, Recorded
from settlement.extras.bank.returns import Returns
from settlement.extras.bank.waiting import Waiting
from settlement.gate import Signature
from settlement.importing.batch import Batch
from settlement.importing.kinds import FileKind
from settlement.importing.report import Change, Problem
from settlement.ledger.sql import Sql
from settlement.payments import transfers

_PAYOUT = re.compile(r"\bstripe\b", re.IGNORECASE)
_OPEN_CARDS = "These have a card payment open, which the next run cancels or cuts to what is left:"
_RETURN_OF_UNDONE = (
    "it returned a payment whose import was undone. If that has been recorded again, take it back "
    "with `settlement reverse-payment`, and then dismiss this"
)


async def store(signature: Signature, batch: Batch) -> None:
    if found := await payments.read(batch):
        await Statement(batch, signature, await Matcher.load(batch.sql), found).store()


class Statement:
    _recorded: Recorded
    _waiting: dict[int, Waiting]
    _others: dict[int, Line]
    """By id, the stored lines of these days that this file doesn't have."""

    def __init__(
        self, batch: Batch, signature: Signature, matcher: Matcher, found: list[Line]
    ) -> None:
        self._batch, self._sql, self._report = batch, batch.sql, batch.report
        self._signature, self._matcher = signature, matcher
        # Lines that name their invoices go first, and leave fewer for the others to choose between.
        self._lines = sorted(found, key=lambda line: (not matcher.named_bills(line), line.day))
        self._listed: list[Line] = []

    async def store(self) -> None:
        sql, first_day = self._sql, min(line.day for line in self._lines)
        self._waiting = await waiting.catch_up(sql)
        stored = await lines.like(sql, self._lines)
        known = lines.recognise(self._lines, stored, self._waiting)
        self._others = {each.id: each for each in stored}
        for each in known.values():
            del self._others[each.id]
        new = [line for index, line in enumerate(self._lines) if index not in known]

        await self._matcher.lock_named(self._lines)
        self._recorded = await Recorded.since(sql, first_day - recorded.BY_HAND_WITHIN)
        money_in = [line for line in new if line.amount > 0 and not await self._was_recorded(line)]
        for index, old in known.items():
            await self._meet_again(self._lines[index], old)
        for line in money_in:
            await self._add_payment(line)

        await self._add_money_out([line for line in new if line.amount < 0], first_day)
        await self._list()

    async def _keep(self, line: Line) -> None:
        line.import_id = self._batch.id
        await lines.add(self._sql, line)
        self._report.kept += 1

    async def _meet_again(self, line: Line, old: Line) -> None:
        line.id = old.id
        if line.bank_id and not old.bank_id:
            lines.update(self._sql, old, bank_id=line.bank_id, id_kind=line.id_kind)
            self._report.kept += 1
        if old.kind == "payout":
            self._skip_payout()
        elif (waits := self._waiting.get(old.id)) and self._may_try_again(line, waits):
            await self._try_again(line, waits)
        else:
            self._listed.append(line)

    async def _try_again(self, line: Line, waits: Waiting) -> None:
        """If it has been typed in meanwhile, another invoice may now be the only one that fits."""
        for payment in self._recorded.of_payers(line, self._matcher.payers(line)):
            if payment.is_typed_for(line) and not self._matcher.named_bills(line):
                reason = may_be(payment.first.reference, payment.first.day)
                lines.update(self._sql, line, in_doubt=True, reason=reason)
                self._report.kept += 1
                self._listed.append(line)
                return
        await self._match(line, len(waits.shares))

    def _may_try_again(self, line: Line, waits: Waiting) -> bool:
        """What a person has reversed, or what is in doubt, must be given another invoice."""
        if waits.line.kind != "payment" or waits.left != line.amount:
            return False
        if waits.shares:
            paid = {share.bill_id for share in waits.shares}
            return bool(line.invoice) and not set(self._matcher.named_bills(line)) <= paid
        return not waits.line.in_doubt or line.invoice not in (None, waits.line.invoice)

    async def _was_recorded(self, line: Line) -> bool:
        """Whether it was typed in, or imported before lines were kept. If so, keep it now."""
        payers = self._matcher.payers(line)
        is_told_whose = bool(payers) and self._matcher.is_told_whose(line)
        imported = (
            each
            for each in self._recorded.with_its_words(line)
            if not (each.is_by_hand or each.first.line_id)
            if each.is_from(payers) or not is_told_whose
        )
        typed = (
            each
            for each in self._recorded.of_payers(line, payers)
            if each.is_typed_for(line) and each.is_quoted_by(line) and self._fits(line, each)
        )
        same = [*sorted(imported, key=lambda each: each.is_reversed), *typed]
        if not same:
            return False
        self._recorded.take(same[0].ids)
        await self._keep(line)
        transfers.tie_to_line(self._sql, same[0].ids, line.id)
        self._listed.append(line)
        return True

    def _fits(self, line: Line, payment: Payment) -> bool:
        return self._matcher.could_be_for(line, payment) or payment.has_words_of(line)

    async def _add_payment(self, line: Line) -> None:
        payers = self._matcher.payers(line)
        if not payers and _PAYOUT.search(line.reference):
            await self._keep_payout(line)
            return
        for payment in self._recorded.of_payers(line, payers):
            if self._may_be(line, payment) and self._fits(line, payment):
                self._recorded.take(payment.ids)
                other = self._others.get(payment.first.line_id)
                is_annotated = payment.is_quoted_by(line) and not payment.has_words_of(line)
                if is_annotated and not (other and other.balance not in ("", line.balance)):
                    self._report.duplicate += 1
                    return
                line.doubt(may_be(payment.first.reference, payment.first.day))
                break
        await self._keep(line)
        if line.in_doubt:
            self._listed.append(line)
        else:
            await self._match(line)

    def _may_be(self, line: Line, payment: Payment) -> bool:
        """The same money under other words: typed in, or from another kind of export."""
        first = payment.first
        if payment.is_reversed:
            return False
        if first.line_id:
            other = self._others.get(first.line_id)
            return other is not None and other.day == line.day and not line.is_told_from(other)
        if payment.is_by_hand:
            return payment.is_typed_for(line)
        # Imported before ids were kept, so a bank that has moved its date can't be seen to have.
        is_near = abs(first.day - line.day) <= recorded.BY_HAND_WITHIN
        is_redated = bool(line.bank_id) and is_near and payment.has_words_of(line)
        return bool(first.day == line.day or is_redated)

    async def _match(self, line: Line, earlier_shares: int = 0) -> None:
        line.import_id = self._batch.id
        try:
            paid = await self._matcher.bills_for(line)
            told = await pay(
                self._sql, self._batch.settings, self._signature, line, paid, earlier_shares
            )
        except Unmatched as why:
            lines.update(self._sql, line, reason=str(why))
            self._listed.append(line)
            return
        lines.update(self._sql, line, reason="", invoice=line.invoice)
        self._report.new += 1
        self._report.changes += [Change("new", each) for each in told]
        for bill in paid:
            if bill.collection and bill.collection.is_open:
                self._batch.remarks.add(_OPEN_CARDS, f"{bill.account} {bill.period}")

    async def _add_money_out(self, money_out: list[Line], first_day: date) -> None:
        returns = Returns(self._sql, self._matcher, first_day)
        for line in money_out:
            if not self._matcher.payers(line) and _PAYOUT.search(line.reference):
                await self._keep_payout(line)
            elif await returns.recognise(line):
                await self._keep(line)
                self._listed.append(line)
            else:
                self._report.skipped += 1
                self._batch.remarks.add(f"Skipped. {payments.GOING_OUT}", "")

    async def _keep_payout(self, line: Line) -> None:
        line.kind = "payout"
        await self._keep(line)
        self._skip_payout()

    def _skip_payout(self) -> None:
        self._report.skipped += 1
        self._batch.remarks.add("Skipped. Payouts from Stripe:", "")

    async def _list(self) -> None:
        """Of the lines that recorded nothing, those that don't wait have been dealt with before."""
        waits = {each.line.id: each for each in await waiting.waiting(self._sql)}
        for line in self._listed:
            if each := waits.get(line.id):
                command = "" if self._report.dry_run else f". {each.choices[0].command}"
                problem = Problem(line.number, "", f"{line}: {each.reason}{command}")
                self._report.unmatched.append(problem)
            else:
                self._report.duplicate += 1
        self._report.unmatched.sort()


async def reverse_all(
    sql: Sql, settings: Settings, import_id: int, signature: Signature
) -> list[str]:
    """Take back what one statement recorded, and what its lines were matched to later."""
    shares = await sql.all(
        """SELECT t.id, bill_id FROM transfers t LEFT JOIN bank_lines l ON l.id = line_id
           WHERE t.import_id = %(id)s
              OR l.import_id = %(id)s AND t.import_id IS NOT NULL AND key LIKE 'line %%'
           ORDER BY bill_id, t.id DESC""",
        id=import_id,
    )
    told = [each for row in shares for each in await take_back(sql, settings, signature, row)]
    sql.queue("DELETE FROM bank_lines WHERE import_id = %(id)s", id=import_id)
    sql.queue(  # Or importing the payment again would leave it standing, and nobody told.
        "UPDATE bank_lines SET undoes = '{}', reason = %(why)s WHERE undoes && %(ids)s::bigint[]",
        why=_RETURN_OF_UNDONE,
        ids=[row.id for row in shares],
    )
    return told


STATEMENT = FileKind(columns.COLUMNS, columns.place, store, reverse_all, formats.open_text)
