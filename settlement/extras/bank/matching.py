"""Record a bank statement's payments against invoices, and list those that would take a guess."""

import re
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from settlement.billing import remittance
from settlement.billing.money import CURRENCIES, home_currency, spoken, to_minor
from settlement.billing.periods import Period, day_in
from settlement.billing.remittance import Phrases
from settlement.billing.wording import quoted
from settlement.bills import bills
from settlement.bills.bills import Bill
from settlement.config import Settings
from settlement.errors import AlreadyRecorded
from settlement.extras.bank import columns, payments
from settlement.extras.bank.payments import Line
from settlement.gate import Signature
from settlement.importing.batch import Batch
from settlement.importing.kinds import FileKind
from settlement.importing.report import Change, Problem
from settlement.ledger import leases
from settlement.ledger.sql import Row, Sql
from settlement.payments import transfers
from settlement.payments.transfers import Transfer, outstanding

_PAYOUT = re.compile(r"\bstripe\b", re.IGNORECASE)
_OPEN_CARDS = "These have a card payment open, which the next run cancels or cuts to what is left:"


class Unmatched(Exception):
    """Says why a line can't be recorded without a guess."""


async def store(signature: Signature, batch: Batch) -> None:
    lines, report = payments.read(batch), batch.report
    statement = await Statement.load(batch, signature, lines)
    await statement.lock_named(lines)
    # Lines that name their invoices go first, and leave fewer for the others to choose between.
    for line in sorted(lines, key=lambda line: (not statement.named_bills(line), line.day)):
        try:
            report.changes += await statement.record(line)
            report.new += 1
        except AlreadyRecorded:
            report.duplicate += 1
        except Unmatched as why:
            if _PAYOUT.search(line.reference):
                report.skipped += 1
                batch.remarks.add("Skipped. Payouts from Stripe:", "")
                continue
            what = f"{line.amount:f} on {line.day}, {quoted(line.reference)}"
            report.unmatched.append(Problem(line.number, "", f"{what}: {why}"))
    report.unmatched.sort()


class Statement:
    def __init__(
        self,
        batch: Batch,
        signature: Signature,
        lines: list[Line],
        invoices: list[Row],
        accounts: list[Row],
    ) -> None:
        self._batch, self._sql, self._signature = batch, batch.sql, signature
        self._keys = [line.key for line in lines]
        self._accounts = {row.id for row in accounts}
        self._invoices = Phrases(
            (spelling, row.bill_id)
            for row in invoices
            for spelling in remittance.spellings_of_invoice(row.number)
        )
        self._names = Phrases(
            (spelling, row.id)
            for row in accounts
            for spelling in remittance.spellings_of_account(row.id, row.name)
        )

    @classmethod
    async def load(cls, batch: Batch, signature: Signature, lines: list[Line]) -> "Statement":
        invoices = await batch.sql.all(
            "SELECT number, bill_id FROM documents WHERE kind = 'invoice'"
        )
        accounts = await batch.sql.all("SELECT id, name FROM accounts")
        return cls(batch, signature, lines, invoices, accounts)

    def named_bills(self, line: Line) -> list[str]:
        if line.invoice:
            return self._invoices.find(f"invoice {line.invoice}".replace(",", " invoice "))
        return self._invoices.find(line.reference)

    async def lock_named(self, lines: list[Line]) -> None:
        """In the order that a run takes them, which the lines are not in."""
        named = list({bill_id for line in lines for bill_id in self.named_bills(line)})
        query = "SELECT id FROM bills WHERE id = ANY(%(ids)s::text[]) ORDER BY account, period"
        for row in await self._sql.all(query, ids=named):
            await _lock(self._sql, row.id)

    async def record(self, line: Line) -> list[Change]:
        named = [await _lock(self._sql, bill_id) for bill_id in sorted(self.named_bills(line))]
        payers = {bill.account for bill in named} or set(self._payers(line))
        await self._check_new(line, payers, named)
        if line.invoice and not named:
            raise Unmatched(f"there is no invoice {quoted(line.invoice)}")
        if line.account in self._accounts and payers != {line.account}:
            raise Unmatched(f"its invoice is not one of {line.account}'s")
        others = set() if line.invoice else set(self._payers(line))
        if others and not others & payers:
            whose = " and ".join(sorted(payers))
            raise Unmatched(f"it names {' and '.join(sorted(others))}, and an invoice of {whose}'s")
        paid = named or await self._by_amount(line, payers)
        changes = []
        for bill, transfer in _shares(line, sorted(paid, key=lambda bill: bill.period)):
            transfer = replace(transfer, import_id=self._batch.id)
            surplus_minor = await transfers.receive(self._sql, bill, transfer)
            given_minor = surplus_minor + transfer.withheld_minor
            self._signature.need_approver_if_large(self._batch.settings, given_minor, bill.currency)
            self._signature.log(self._sql, bill.id, "paid_elsewhere", transfer.reference)
            changes.append(Change("new", _told(line, bill, transfer, surplus_minor)))
            if bill.collection and bill.collection.is_open:
                self._batch.remarks.add(_OPEN_CARDS, f"{bill.account} {bill.period}")
        return changes

    def _payers(self, line: Line) -> list[str]:
        # In a bank's own export, `Account` is the bank account.
        if line.account and line.account in self._accounts:
            return [line.account]
        return self._names.find(line.account or "") or self._names.find(line.reference)

    async def _check_new(self, line: Line, payers: set[str], named: list[Bill]) -> None:
        """It may have come in another statement, or have been entered by hand."""
        is_told_whose = bool(payers) and bool(line.invoice or line.account in self._accounts)
        same = await self._sql.all(
            """SELECT reversed, bill_id FROM transfers t JOIN bills b ON b.id = bill_id
               WHERE key = %(key)s AND (account = ANY(%(payers)s) OR NOT %(told)s)
                 AND NOT EXISTS (SELECT FROM imports WHERE undoes = t.import_id)""",
            key=line.key,
            payers=list(payers),
            told=is_told_whose,
        )
        if not all(row.reversed for row in same):
            raise AlreadyRecorded(line.reference)
        is_redirected = line.invoice and not {b.id for b in named} <= {row.bill_id for row in same}
        if same and not is_redirected:
            raise Unmatched("it was recorded before, and then reversed")
        for earlier in await self._sql.all(
            """SELECT reference, day, currency, import_id, sum(amount_minor) AS minor
               FROM transfers JOIN bills b ON b.id = bill_id
               WHERE account = ANY(%(payers)s) AND NOT reversed AND key <> ALL(%(keys)s)
                 AND (day = %(day)s OR import_id IS NULL AND day >= %(since)s)
               GROUP BY key, 1, 2, 3, 4
               HAVING bool_or(bill_id = ANY(%(named)s)) OR %(named)s = '{}'""",
            payers=list(payers),
            keys=self._keys,
            day=line.day,
            since=line.day - timedelta(days=7),
            named=[bill.id for bill in named],
        ):
            if earlier.minor == to_minor(line.amount, earlier.currency):
                if Phrases([(earlier.reference, "same")]).find(line.reference):
                    raise AlreadyRecorded(line.reference)
                raise Unmatched(
                    f"it may be {quoted(earlier.reference)}, recorded for {earlier.day}"
                )

    async def _by_amount(self, line: Line, payers: set[str]) -> list[Bill]:
        if len(payers) != 1:
            either = f"it could be from {' or '.join(sorted(payers))}"
            raise Unmatched(either if payers else "it names no invoice and no customer")
        (account,) = payers
        owing = [
            await _lock(self._sql, bill.id)
            for bill in await bills.of_account(self._sql, account)
            # An old line must not pay a later month that happens to cost the same.
            if bill.invoice
            and outstanding(bill)
            and (day_in(bill.period) or Period.parse(bill.period).next.first_day) <= line.day
        ]
        fitting = [[bill] for bill in owing if _is_exactly(line, [bill])]
        if len(fitting) == 1 or (not fitting and owing and _is_exactly(line, owing)):
            return fitting[0] if fitting else owing
        debts = ", ".join(f"{spoken(outstanding(b), b.currency)} on {b.invoice}" for b in owing)
        raise Unmatched(f"it names no invoice, and {account} owed {debts or 'nothing'}")


async def reverse_all(
    sql: Sql, settings: Settings, import_id: int, signature: Signature
) -> list[str]:
    """Take back what one statement recorded, and say what that was."""
    told = []
    for row in await sql.all(
        "SELECT id, bill_id FROM transfers WHERE import_id = %(id)s ORDER BY bill_id, id DESC",
        id=import_id,
    ):
        bill = await _lock(sql, row.bill_id)
        for transfer in await transfers.standing(sql, bill.id):
            if transfer.id == row.id:
                signature.need_approver_if_large(settings, transfer.amount_minor, bill.currency)
                await transfers.reverse(sql, bill, transfer)
                signature.log(sql, bill.id, "payment_reversed", transfer.reference)
                amount = spoken(transfer.amount_minor, bill.currency)
                told.append(f"{bill.account}: {amount} on {bill.invoice}")
    return told


async def _lock(sql: Sql, bill_id: str) -> Bill:
    await leases.lock(sql, bill_id)
    return await bills.lock(sql, bill_id)


def _is_exactly(line: Line, paid: list[Bill]) -> bool:
    currency = line.currency or paid[0].currency
    if any(bill.currency != currency for bill in paid):
        return False
    return to_minor(line.amount + line.withheld, currency) == sum(map(outstanding, paid))


def _check_payable(line: Line, paid: list[Bill]) -> None:
    for bill in paid:
        if bill.unwinding:
            raise Unmatched(f"{bill.invoice} was cancelled")
        if bill.currency != (line.currency or paid[0].currency):
            raise Unmatched(f"{bill.invoice} is in {bill.currency}, and this is not")
        # The bank may have converted it.
        is_abroad = bill.currency != home_currency(bill.inputs.seller.country)
        if is_abroad and not line.currency and not _is_exactly(line, paid):
            raise Unmatched(f"{bill.invoice} is in {bill.currency}, and this has no currency")
    unit = Decimal(10) ** -CURRENCIES[paid[0].currency].places
    if line.amount >= 10**12 or line.withheld >= 10**12 or line.amount % unit:
        raise Unmatched(f"it is not an amount of {paid[0].currency}")
    together_minor = to_minor(line.amount + line.withheld, paid[0].currency)
    if line.withheld and together_minor > sum(map(outstanding, paid)):
        raise Unmatched("with the tax withheld, it is more than is owed")
    if len({bill.account for bill in paid}) > 1 and not _is_exactly(line, paid):
        raise Unmatched("it names invoices of several accounts, and is not their total")


def _shares(line: Line, paid: list[Bill]) -> list[tuple[Bill, Transfer]]:
    """The oldest is paid first, and the last takes any surplus. Tax is shared by what is owed."""
    _check_payable(line, paid)
    left_minor, tax_minor = (to_minor(m, paid[0].currency) for m in (line.amount, line.withheld))
    owed_minor, shares = sum(map(outstanding, paid)), []
    for bill in paid:
        withheld_minor = tax_minor * outstanding(bill) // max(owed_minor, 1)
        most_minor = left_minor if bill is paid[-1] else outstanding(bill) - withheld_minor
        amount_minor = min(left_minor, most_minor)
        if amount_minor or withheld_minor:
            reference = line.reference or f"Transfer of {line.day}"
            shares.append(
                (bill, Transfer(line.key, reference, line.day, amount_minor, withheld_minor))
            )
        left_minor -= amount_minor
        tax_minor -= withheld_minor
        owed_minor -= outstanding(bill)
    return shares


def _told(line: Line, bill: Bill, transfer: Transfer, surplus_minor: int) -> str:
    def money(amount_minor: int) -> str:
        return spoken(amount_minor, bill.currency)

    left_minor = outstanding(bill) - transfer.amount_minor - transfer.withheld_minor
    parts = {
        f"{bill.account}: {money(transfer.amount_minor)} on {bill.invoice} (line {line.number})": 1,
        f"{money(transfer.withheld_minor)} withheld": transfer.withheld_minor,
        f"{money(left_minor)} still owed": left_minor,
        f"{money(surplus_minor)} too much, which is credit": surplus_minor,
    }
    return "; ".join(words for words, amount_minor in parts.items() if amount_minor > 0)


STATEMENT = FileKind(columns.COLUMNS, columns.place, store, reverse_all)
