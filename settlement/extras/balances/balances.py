"""Bring an old debt or an old credit into the books, once, under its own number."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from settlement.accounts import accounts
from settlement.billing import numbering
from settlement.billing.drafts import Document, Draft, Line
from settlement.billing.money import spoken
from settlement.books import journal
from settlement.config import Settings
from settlement.documents import documents, exchange
from settlement.gate import Signature
from settlement.ledger.sql import Sql
from settlement.payments import opening

CREDIT = "opening_credit"
"""The journal's event. Its reference is the number, and then who imported it."""

_STORED = f"""
    SELECT account, currency, d.total_minor AS owed_minor, issued_on AS day, last_import,
        {documents.IS_OURS} AS is_ours
    FROM documents d JOIN bills b ON b.id = bill_id WHERE number = %(number)s
  UNION ALL
    SELECT account, currency, -amount_minor, day, split_part(cause, '/', 2)::bigint, false
    FROM journal j
    WHERE account = %(account)s AND event = '{CREDIT}' AND amount_minor > 0
      AND cause = concat_ws('/', 'opening', split_part(cause, '/', 2), account, %(number)s::text)
      AND NOT EXISTS (SELECT FROM journal WHERE cause = 'undone/' || j.cause)"""


class Conflict(Exception):
    """Says why a balance's number can't be used, and what to do."""


@dataclass(frozen=True)
class Balance:
    account: str
    number: str
    day: date
    currency: str
    owed_minor: int
    """With tax. Credit is negative."""
    due: date | None = None
    """By default, as the account's terms have it."""

    def __str__(self) -> str:
        what = "owed" if self.owed_minor > 0 else "of credit"
        amount = spoken(abs(self.owed_minor), self.currency)
        return f"{self.account}: {amount} {what} on {self.number} of {self.day}"


class Opening:
    """One import's balances. Use it within that import's transaction."""

    def __init__(self, sql: Sql, settings: Settings, import_id: int, signature: Signature) -> None:
        self._sql, self._settings, self._import_id = sql, settings, import_id
        self._signature = signature
        self.owed, self.credit = Counter[str](), Counter[str]()

    async def add(self, balance: Balance) -> bool:
        """False if it is there already."""
        if await self._is_stored(balance):
            return False
        journal.lock_account(self._sql, balance.account)
        await (self._add_debt if balance.owed_minor > 0 else self._add_credit)(balance)
        return True

    def summary(self) -> str:
        """To be compared with the old system's own totals."""
        owed, credit = (
            ", ".join(spoken(minor, currency) for currency, minor in sorted(sums.items())) or "none"
            for sums in (self.owed, self.credit)
        )
        return f"Owed: {owed}. Credit: {credit}."

    async def _is_stored(self, balance: Balance) -> bool:
        row = await self._sql.one(_STORED, number=balance.number, account=balance.account)
        if row is None:
            return False
        stored = Balance(row.account, balance.number, row.day, row.currency, row.owed_minor)
        if row.is_ours:
            raise Conflict(f"Settlement has issued {balance.number} itself; give this a prefix")
        if row.last_import == self._import_id and str(stored) != str(balance):
            raise Conflict(f"an earlier row has it ({stored}); give each number one row")
        if str(stored) != str(balance):
            raise Conflict(
                f"it is already imported ({stored}); for a payment since then use `settlement "
                f"record-payment`, or to correct it, `settlement undo-import {row.last_import}`"
            )
        return True

    async def _add_debt(self, balance: Balance) -> None:
        sql, account, currency = self._sql, balance.account, balance.currency
        await self._check_is_no_future_number(balance.number)
        row = await sql.one("SELECT seller, terms_days FROM accounts WHERE id = %(id)s", id=account)
        seller = self._settings.sellers[row.seller]
        terms_days = seller.terms_days if row.terms_days is None else row.terms_days
        words = f"Unpaid balance of invoice {balance.number}, including any tax"
        line = Line.single("charge", words, balance.owed_minor, currency)
        invoice = Document(
            kind="invoice",
            number=balance.number,
            issued_on=balance.day,
            due_on=balance.due or balance.day + timedelta(terms_days),
            account=account,
            period=await opening.next_period(sql, account, balance.day),
            seller=seller,
            customer=await accounts.customer(sql, account),
            draft=Draft(currency=currency, lines=(line,)),
            exchange=await exchange.on(sql, seller, currency, balance.day),
        )
        bill_id = await opening.add_unpaid(sql, row.seller, invoice, self._import_id)
        self._signature.log(sql, bill_id, "brought_in", balance.number)
        self.owed[currency] += balance.owed_minor

    async def _add_credit(self, balance: Balance) -> None:
        credit_minor, currency = -balance.owed_minor, balance.currency
        self._signature.need_approver_if_large(self._settings, credit_minor, currency)
        await journal.grant(
            self._sql,
            balance.account,
            credit_minor,
            currency,
            cause=f"opening/{self._import_id}/{balance.account}/{balance.number}",
            why=f"{balance.number} ({self._signature.by})",
            event=CREDIT,
            book="opening",
            day=balance.day,
        )
        self.credit[currency] += credit_minor

    async def _check_is_no_future_number(self, number: str) -> None:
        """Billing would stop on the day that one of our own series reached it."""
        for name, seller in self._settings.sellers.items():
            today = datetime.now(ZoneInfo(seller.timezone)).date()
            for kind in ("invoice", "credit_note"):
                series = numbering.series(seller, kind, today)
                if not (sequence := series.sequence(number)):
                    continue
                row = await self._sql.one(
                    """SELECT max(last) FILTER (WHERE name = %(name)s) AS last, count(*) AS begun
                       FROM series WHERE seller = %(seller)s AND kind = %(kind)s""",
                    name=documents.series_name(series),
                    seller=name,
                    kind=kind,
                )
                continues = kind == "invoice" and not row.begun
                if sequence > (seller.first_invoice_number - 1 if continues else row.last or 0):
                    fix = "a first_invoice_number above the old system's last, or " * continues
                    raise Conflict(
                        f"Settlement will issue {number} itself; give [sellers.{name}] "
                        f"{fix}another invoice_prefix"
                    )
