"""A statement as the customer gets it."""

import asyncio
from dataclasses import asdict

from providers.text import one_line
from settlement.accounts import accounts
from settlement.config import Workspace
from settlement.documents import figures, pdf
from settlement.documents.view import party_view
from settlement.errors import SettlementError
from settlement.extras.receivables.statement import Balance, Statement
from settlement.ledger.sql import Sql


async def statement_pdf(sql: Sql, workspace: Workspace, statement: Statement) -> bytes:
    account = await sql.one(
        "SELECT id, seller, now()::date AS today FROM accounts WHERE id = %(id)s",
        id=statement.account,
    )
    if not (seller := workspace.settings.sellers.get(account.seller)):
        raise SettlementError(f"The seller {account.seller!r} isn't in the config. Add it back.")
    customer = await accounts.customer(sql, account.id)
    is_owing = any(each.owed_minor > 0 for each in statement.balances)
    words = {
        "account": one_line(account.id),
        "day": figures.day(account.today),
        "seller": asdict(party_view(seller, seller)),
        "customer": asdict(party_view(customer, seller)),
        "bank_details": (seller.bank_details or "").splitlines() if is_owing else [],
        "currencies": [_section(statement, each) for each in statement.balances],
    }
    return await asyncio.to_thread(
        pdf.typeset, "statement.typ", words, account.today, workspace.templates
    )


def _section(statement: Statement, total: Balance) -> dict[str, object]:
    currency = total.currency
    rows = [
        (
            f"{entry.date.day} {entry.date:%b %Y}",
            entry.description,
            # A grant's reference is our own reason for it.
            one_line(entry.document or entry.reference * (entry.kind != "granted"))[:60],
            figures.money(entry.amount_minor, currency),
            figures.money(entry.balance_minor, currency),
        )
        for entry in statement.entries
        if entry.currency == currency
    ]
    label = "In credit" if total.owed_minor < 0 else "Owed"
    return {"rows": rows, "label": label, "value": figures.money(abs(total.owed_minor), currency)}
