"""A person's decision on a bank line that waits. Each returns what was done, in words."""

from dataclasses import replace

from settlement.accounts import imports
from settlement.billing.money import parse_amount, to_major
from settlement.config import Settings
from settlement.errors import SettlementError
from settlement.extras.bank import lines, matching, waiting
from settlement.extras.bank.waiting import Waiting
from settlement.gate import Overtaken, Signature
from settlement.ledger import leases
from settlement.ledger.sql import Database, Sql


async def match(
    database: Database,
    settings: Settings,
    line_id: int,
    invoices: list[str],
    signature: Signature,
    *,
    fee: str | None = None,
    amount: str | None = None,
) -> str:
    """`amount` is what it is worth in the invoices' currency, if the bank converted it."""
    async with database.transaction() as sql:
        waits = await _waiting(sql, line_id)
        if waits.line.kind != "payment":
            raise SettlementError(f"Line {line_id} is money going out, so it pays no invoice.")
        named = [await matching.lock(sql, each) for each in await _bill_ids(sql, invoices)]
        line, currency = replace(waits.line, amount=waits.left), named[0].currency
        if amount and line.currency == currency:
            raise SettlementError(f"Line {line_id} is in {currency} already. Leave out --amount.")
        if amount:
            line.amount, line.currency = to_major(parse_amount(amount, currency), currency), None
        elif line.currency not in (None, currency):
            raise SettlementError(
                f"Line {line_id} is in {line.currency}, and {named[0].invoice} in {currency}. "
                f"Give what the customer sent in {currency} with --amount."
            )
        fee_minor = parse_amount(fee, currency) if fee else 0
        line.amount += to_major(fee_minor, currency)
        try:
            paid = await matching.with_what_else_it_covers(sql, line, named)
            told = await matching.pay(
                sql, settings, signature, line, paid, len(waits.shares), fee_minor
            )
        except matching.Unmatched as why:
            raise SettlementError(f"Line {line_id} can't be recorded: {why}.") from None
        lines.update(sql, line, reason="")
    return "\n".join(f"{each}." for each in told)


async def reverse(
    database: Database, settings: Settings, line_id: int, signature: Signature
) -> str:
    """Take back the whole of the payment that this line returned."""
    async with database.transaction() as sql:
        waits = await _waiting(sql, line_id)
        if waits.line.kind != "return" or not waits.shares:
            raise SettlementError(f"Line {line_id} is not the return of a payment that is known.")
        told = [
            each
            for share in waits.shares
            for each in await matching.take_back(sql, settings, signature, share, waits.line.day)
        ]
    return f"Reversed {'; '.join(told)}."


async def dismiss(
    database: Database, settings: Settings, line_id: int, signature: Signature
) -> str:
    signature.need_reason()
    async with database.transaction() as sql:
        waits = await _waiting(sql, line_id)
        if waits.line.kind == "return":  # The invoice stays paid, so a debt may be given up.
            for share in waits.shares:
                signature.need_approver_if_large(settings, share.amount_minor, share.currency)
        lines.update(sql, waits.line, closed_by=signature.by, closed_why=signature.why)
        leases.log(sql, "bank", "line_dismissed", person=signature.by, detail=str(line_id))
    return f"Line {line_id} is left out of the books: {waits.line}."


async def _waiting(sql: Sql, line_id: int) -> Waiting:
    await imports.take_turn(sql)
    if waits := (await waiting.catch_up(sql)).get(line_id):
        return waits
    if await lines.select(sql, "id = %(id)s::numeric", id=line_id):
        raise Overtaken(f"Line {line_id} has been dealt with already.")
    raise SettlementError(f"There is no bank line {line_id}. `settlement check` lists them.")


async def _bill_ids(sql: Sql, invoices: list[str]) -> list[str]:
    query = "SELECT number, bill_id FROM documents WHERE kind = 'invoice' AND number = ANY(%(n)s)"
    found = dict(await sql.all(query, n=invoices)) if invoices else {}
    if missing := [each for each in invoices or [""] if each not in found]:
        raise SettlementError(
            f"There is no invoice {missing[0]!r}. `settlement debt` lists those that are unpaid."
        )
    return sorted(set(found.values()))
