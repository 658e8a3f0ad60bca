"""Which invoices a line of money in pays, and how it is shared among them. It never guesses."""

from datetime import date
from decimal import Decimal

from settlement.billing.money import CURRENCIES, home_currency, spoken, to_minor
from settlement.billing.periods import Period, day_in, is_opening
from settlement.billing.remittance import Phrases
from settlement.billing.wording import quoted
from settlement.bills import bills
from settlement.bills.bills import Bill
from settlement.config import Settings
from settlement.corrections import limits
from settlement.extras.bank import spellings
from settlement.extras.bank.lines import Line
from settlement.extras.bank.recorded import Payment, reference_of
from settlement.gate import Signature
from settlement.ledger import leases
from settlement.ledger.sql import Row, Sql
from settlement.payments import transfers
from settlement.payments.transfers import Transfer, outstanding


class Unmatched(Exception):
    """Says why a line can't be recorded without a guess."""


class Matcher:
    def __init__(self, sql: Sql, invoices: list[Row], accounts: list[Row]) -> None:
        self._sql = sql
        self._accounts = {row.id for row in accounts}
        self._owners = {row.bill_id: row.account for row in invoices}
        self._invoices = Phrases(
            (spelling, row.bill_id)
            for row in invoices
            for spelling in spellings.of_invoice(row.number)
        )
        self._names = Phrases(
            (spelling, row.id)
            for row in accounts
            for spelling in spellings.of_account(row.id, row.name)
        )

    @classmethod
    async def load(cls, sql: Sql) -> "Matcher":
        invoices = await sql.all(
            """SELECT number, bill_id, account FROM documents JOIN bills ON id = bill_id
               WHERE kind = 'invoice'"""
        )
        return cls(sql, invoices, await sql.all("SELECT id, name FROM accounts"))

    def named_bills(self, line: Line) -> list[str]:
        if line.invoice:
            return self._invoices.find(f"invoice {line.invoice}".replace(",", " invoice "))
        return self._invoices.find(line.reference)

    def payers(self, line: Line) -> set[str]:
        """The accounts whose invoices it quotes, or else those that it names."""
        return {self._owners[each] for each in self.named_bills(line)} or self._named(line)

    def could_be_for(self, line: Line, payment: Payment) -> bool:
        """Whether the payment paid or quoted an invoice that the line quotes, if it quotes any."""
        named, quoted_then = self.named_bills(line), self._invoices.find(payment.first.reference)
        return not named or payment.pays(named) or not set(named).isdisjoint(quoted_then)

    def is_told_whose(self, line: Line) -> bool:
        return bool(line.invoice or line.account in self._accounts)

    async def lock_named(self, lines: list[Line]) -> None:
        """In the order that a run takes them, which the lines are not in."""
        named = list({bill_id for line in lines for bill_id in self.named_bills(line)})
        query = "SELECT id FROM bills WHERE id = ANY(%(ids)s::text[]) ORDER BY account, period"
        for row in await self._sql.all(query, ids=named):
            await lock(self._sql, row.id)

    async def bills_for(self, line: Line) -> list[Bill]:
        """In the order that they are to be paid."""
        paid = await self._find(line)
        for bill in paid:
            await _check_is_not_in_the_balance(self._sql, line, bill)
        return paid

    async def _find(self, line: Line) -> list[Bill]:
        named = [await lock(self._sql, bill_id) for bill_id in sorted(self.named_bills(line))]
        payers = self.payers(line)
        if line.invoice and not named:
            raise Unmatched(f"there is no invoice {quoted(line.invoice)}")
        if line.account in self._accounts and payers != {line.account}:
            raise Unmatched(f"its invoice is not one of {line.account}'s")
        others = set() if line.invoice else self._named(line)
        if others and not others & payers:
            whose = " and ".join(sorted(payers))
            raise Unmatched(f"it names {' and '.join(sorted(others))}, and an invoice of {whose}'s")
        if not named:
            return await self._by_amount(line, payers)
        await _check_was_not_typed_in(self._sql, line, named)
        paid = await with_what_else_it_covers(self._sql, line, named)
        for bill in paid:  # The bank may have converted it.
            is_abroad = bill.currency != home_currency(bill.inputs.seller.country)
            if is_abroad and not line.currency and not _is_exactly(line, paid):
                raise Unmatched(f"{bill.invoice} is in {bill.currency}, and this has no currency")
        return paid

    def _named(self, line: Line) -> set[str]:
        # In a bank's own export, `Account` is the bank account.
        if line.account and line.account in self._accounts:
            return {line.account}
        return set(self._names.find(line.account or "") or self._names.find(line.reference))

    async def _by_amount(self, line: Line, payers: set[str]) -> list[Bill]:
        if len(payers) != 1:
            either = f"it could be from {' or '.join(sorted(payers))}"
            raise Unmatched(either if payers else "it names no invoice and no customer")
        (account,) = payers
        owing = [
            await lock(self._sql, bill.id)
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


async def _check_was_not_typed_in(sql: Sql, line: Line, named: list[Bill]) -> None:
    """A surplus may be what a person has recorded already, with another day or amount."""
    if to_minor(line.amount + line.withheld, named[0].currency) <= sum(map(outstanding, named)):
        return
    for bill in named:
        for each in await transfers.unreversed(sql, bill.id):
            if not (each.import_id or each.line_id):
                raise Unmatched(may_be(each.reference, each.day))


async def _check_is_not_in_the_balance(sql: Sql, line: Line, bill: Bill) -> None:
    """The system before ours may have taken the line off what it said was owed."""
    if is_opening(bill.period):
        query = "SELECT issued_at::date AS day FROM documents WHERE cause = %(id)s"
        if line.day < (day := (await sql.one(query, id=bill.id)).day):
            raise Unmatched(
                f"it may be counted in the balance of {bill.invoice}, imported on {day}"
            )


def may_be(reference: str, day: date) -> str:
    return f"it may be {quoted(reference)}, recorded for {day}"


async def with_what_else_it_covers(sql: Sql, line: Line, named: list[Bill]) -> list[Bill]:
    """A surplus pays the account's other invoices: the one that it equals, or else the oldest."""
    paid, first = sorted(named, key=lambda bill: bill.period), named[0]

    def surplus_minor() -> int:
        return to_minor(line.amount + line.withheld, first.currency) - sum(map(outstanding, paid))

    if surplus_minor() <= 0 or any(bill.account != first.account for bill in named):
        return paid
    others = [
        await lock(sql, bill.id)
        for bill in await bills.of_account(sql, first.account)
        if bill.state in ("invoiced", "unpaid") and bill.invoice
        if bill.currency == first.currency and bill.id not in {each.id for each in named}
    ]
    for bill in sorted(others, key=lambda bill: outstanding(bill) != surplus_minor()):
        if surplus_minor() > 0 and outstanding(bill):
            paid.append(bill)
    return paid


async def pay(
    sql: Sql,
    settings: Settings,
    signature: Signature,
    line: Line,
    paid: list[Bill],
    earlier_shares: int = 0,
    fee_minor: int = 0,
) -> list[str]:
    """Record it, and say what each invoice got. `line.amount` includes any fee."""
    told, key = [], f"line {line.id}" + (f".{earlier_shares + 1}" if earlier_shares else "")
    for bill, amount_minor, withheld_minor in _shares(line, paid):
        charged_minor = min(fee_minor, amount_minor)
        fee_minor -= charged_minor
        transfer = Transfer(
            key=key,
            reference=reference_of(line),
            day=line.day,
            amount_minor=amount_minor - charged_minor,
            withheld_minor=withheld_minor,
            fee_minor=charged_minor,
            import_id=line.import_id,
            line_id=line.id,
        )
        surplus_minor = await transfers.receive(sql, bill, transfer)
        given_minor = surplus_minor + withheld_minor + charged_minor
        signature.need_approver_if_large(settings, given_minor, bill.currency)
        signature.log(sql, bill.id, "paid_elsewhere", transfer.reference)
        told.append(_told(line, bill, transfer, surplus_minor))
    return told


async def take_back(
    sql: Sql, settings: Settings, signature: Signature, share: Row, day: date | None = None
) -> list[str]:
    """Reverse one transfer if it still stands, and say what it was."""
    bill = await lock(sql, share.bill_id)
    for transfer in await transfers.unreversed(sql, bill.id):
        if transfer.id == share.id:
            signature.need_approver_if_large(settings, transfer.amount_minor, bill.currency)
            promised_minor = await limits.awaiting_refund(sql, bill)
            await transfers.reverse(sql, bill, transfer, day, promised_minor=promised_minor)
            signature.log(sql, bill.id, "payment_reversed", transfer.reference)
            amount = spoken(transfer.amount_minor, bill.currency)
            return [f"{bill.account}: {amount} on {bill.invoice}"]
    return []


async def lock(sql: Sql, bill_id: str) -> Bill:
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
    unit = Decimal(10) ** -CURRENCIES[paid[0].currency].places
    if line.amount >= 10**12 or line.withheld >= 10**12 or line.amount % unit:
        raise Unmatched(f"it is not an amount of {paid[0].currency}")
    together_minor = to_minor(line.amount + line.withheld, paid[0].currency)
    if line.withheld and together_minor > sum(map(outstanding, paid)):
        raise Unmatched("with the tax withheld, it is more than is owed")
    if len({bill.account for bill in paid}) > 1 and not _is_exactly(line, paid):
        raise Unmatched("it names invoices of several accounts, and is not their total")


def _shares(line: Line, paid: list[Bill]) -> list[tuple[Bill, int, int]]:
    """Each invoice's money and withheld tax. The last takes any surplus."""
    _check_payable(line, paid)
    left_minor, tax_minor = (to_minor(m, paid[0].currency) for m in (line.amount, line.withheld))
    owed_minor, shares = sum(map(outstanding, paid)), []
    for bill in paid:
        withheld_minor = tax_minor * outstanding(bill) // max(owed_minor, 1)
        most_minor = left_minor if bill is paid[-1] else outstanding(bill) - withheld_minor
        amount_minor = min(left_minor, most_minor)
        if amount_minor or withheld_minor:
            shares.append((bill, amount_minor, withheld_minor))
        left_minor -= amount_minor
        tax_minor -= withheld_minor
        owed_minor -= outstanding(bill)
    return shares


def _told(line: Line, bill: Bill, transfer: Transfer, surplus_minor: int) -> str:
    def money(amount_minor: int) -> str:
        return spoken(amount_minor, bill.currency)

    left_minor = outstanding(bill) - transfer.settles_minor
    place = f" (line {line.number})" if line.number else ""
    parts = {
        f"{bill.account}: {money(transfer.amount_minor)} on {bill.invoice}{place}": 1,
        f"{money(transfer.withheld_minor)} withheld": transfer.withheld_minor,
        f"{money(transfer.fee_minor)} in bank charges": transfer.fee_minor,
        f"{money(left_minor)} still owed": left_minor,
        f"{money(surplus_minor)} too much, which is credit": surplus_minor,
    }
    return "; ".join(words for words, amount_minor in parts.items() if amount_minor > 0)
