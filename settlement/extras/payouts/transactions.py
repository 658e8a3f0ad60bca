"""Copy Stripe's balance transactions, each once, and pair its payouts with the bank's lines."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from providers.contracts import Balances, BalanceTransaction
from settlement.billing.money import CURRENCIES, home_currency, to_major
from settlement.config import Settings
from settlement.errors import SettlementError
from settlement.extras.payouts.booking import OPENING, lock
from settlement.ledger.sql import Database, Sql

_OVERLAP = timedelta(days=7)  # A transaction can be listed some time after it was made.
_LONGEST_TRANSIT = timedelta(days=14)
_AT_ONCE = 500


async def fetch(
    database: Database, settings: Settings, provider: Balances, key: str, sellers: list[str]
) -> int:
    """`sellers` share the key of this name. Return how many transactions are new."""
    async with database.session() as sql:
        known = await sql.one(
            """SELECT least(max(created_at) - %(overlap)s, min(created_at) FILTER (
                          WHERE kind = 'payout' AND state IN ('new', 'waiting'))) AS since
               FROM balance_transactions WHERE %(key)s = ANY(keys)""",
            overlap=_OVERLAP,
            key=key,
        )
        began_at = await _first_month(sql, settings, sellers)
    listed = [each async for each in provider.balance_transactions(since=known.since)]
    async with database.session() as sql:
        await _check_account(sql, listed, key, sellers)
    # Oldest first, so that a run that is killed leaves no gap behind the newest that it stored.
    listed = [each for each in reversed(listed) if each.currency in CURRENCIES]
    homes = {home_currency(settings.sellers[name].country): name for name in reversed(sellers)}
    new = 0
    for start in range(0, len(listed), _AT_ONCE):
        async with database.transaction() as sql:
            lock(sql)
            batch = listed[start : start + _AT_ONCE]
            found = await sql.all(
                """SELECT intent_id AS id FROM payments WHERE intent_id = ANY(%(payments)s::text[])
                   UNION ALL SELECT id FROM balance_transactions WHERE id = ANY(%(ids)s::text[])""",
                payments=[each.payment_id for each in batch],
                ids=[each.id for each in batch],
            )
            ours = {row.id for row in found}
            for each in batch:
                seller = homes.get(each.currency, sellers[0])
                is_earlier = began_at and each.created_at < began_at and each.payment_id not in ours
                _store(sql, each, key, seller, OPENING + seller if is_earlier else _subject(each))
                new += each.id not in ours
    return new


async def _check_account(
    sql: Sql, listed: list[BalanceTransaction], key: str, sellers: list[str]
) -> None:
    """Another account's fees and payouts could never be taken out of the books again."""
    expected = await sql.all(
        """SELECT id FROM balance_transactions WHERE %(key)s = ANY(keys)
           ORDER BY created_at DESC LIMIT 1""",
        key=key,
    ) or await sql.all(
        """SELECT intent_id AS id FROM payments JOIN bills ON bills.id = bill_id
           WHERE seller = ANY(%(sellers)s::text[]) AND status = 'succeeded'
             AND changed_at < now() - interval '1 day'""",
        sellers=sellers,
    )
    found = {each.id for each in listed} | {each.payment_id for each in listed}
    if expected and found.isdisjoint(row.id for row in expected):
        raise SettlementError(
            f"The Stripe account of {key} doesn't have {expected[0].id}, so nothing was booked. "
            "Check that the key is for the right Stripe account. If you have moved to another, "
            "give its key a new name in stripe_key_env, and run this after its first payment."
        )


async def _first_month(sql: Sql, settings: Settings, sellers: list[str]) -> datetime | None:
    """When our books began. None once a run has finished, since the opening balance is then in."""
    row = await sql.one(
        """SELECT date_trunc('month', coalesce(min(day), now()::date)::timestamp) AS month
           FROM journal WHERE seller = ANY(%(sellers)s::text[]) AND kind <> 'cash'
             AND 'stripe' IN (debit, credit)
           HAVING NOT EXISTS (SELECT FROM balance_checks
                              WHERE seller = ANY(%(sellers)s::text[]))""",
        sellers=sellers,
    )
    zone = ZoneInfo(settings.sellers[sellers[0]].timezone)
    return row.month.replace(tzinfo=zone) if row else None


def _subject(each: BalanceTransaction) -> str:
    if each.kind in ("payment", "dispute") and each.payment_id:
        return each.payment_id
    return each.source if each.kind == "payout" and each.source else each.id


def _store(sql: Sql, each: BalanceTransaction, key: str, seller: str, subject: str) -> None:
    sql.queue(
        """INSERT INTO balance_transactions AS t
               (id, keys, seller, subject, kind, source, description, created_at, amount_minor,
                fee_minor, currency, source_minor, arrived_on)
           VALUES (%(id)s, ARRAY[%(key)s::text], %(seller)s, %(subject)s, %(kind)s, %(source)s,
                   %(description)s, %(created_at)s, %(amount_minor)s, %(fee_minor)s, %(currency)s,
                   %(source_minor)s, %(arrived_on)s)
           ON CONFLICT (id) DO UPDATE SET
               keys = array_remove(t.keys, %(key)s::text) || excluded.keys,
               arrived_on = coalesce(t.arrived_on, excluded.arrived_on)
           WHERE NOT t.keys @> excluded.keys
              OR t.arrived_on IS NULL AND excluded.arrived_on IS NOT NULL""",
        key=key,
        seller=seller,
        subject=subject,
        **vars(each),
    )


async def match_bank_lines(sql: Sql) -> None:
    """Each payout takes the first free line of its amount. Undoing an import frees it again."""
    lock(sql)
    sql.queue(
        """UPDATE balance_transactions SET bank_line = NULL, state = 'new'
           WHERE bank_line IS NOT NULL
             AND NOT EXISTS (SELECT FROM bank_lines WHERE id = bank_line)"""
    )
    # A line that doesn't say Stripe counts once a person has said that it is no customer's.
    lines = await sql.all(
        """SELECT id, day, amount, currency FROM bank_lines l
           WHERE (kind = 'payout' OR kind = 'payment' AND closed_by IS NOT NULL
                  AND NOT EXISTS (SELECT FROM transfers WHERE line_id = l.id))
             AND NOT EXISTS (SELECT FROM balance_transactions WHERE bank_line = l.id)
           ORDER BY kind DESC, day, id"""
    )
    # A payout that has failed comes last, so that it doesn't take the line of its second try.
    payouts = await sql.all(
        """SELECT id, (created_at AT TIME ZONE 'UTC')::date AS day, amount_minor, currency
           FROM balance_transactions t WHERE kind = 'payout' AND amount_minor < 0
             AND bank_line IS NULL
           ORDER BY EXISTS (SELECT FROM balance_transactions WHERE subject = t.subject
                            AND subject = source AND amount_minor > 0), created_at"""
    )
    for payout in payouts:
        for line in lines:
            if (
                line.amount == to_major(-payout.amount_minor, payout.currency)
                and line.currency in (None, payout.currency)
                and -timedelta(days=1) <= line.day - payout.day <= _LONGEST_TRANSIT
            ):
                lines.remove(line)
                sql.queue(
                    """UPDATE balance_transactions SET bank_line = %(line)s, state = 'new'
                       WHERE id = %(id)s""",
                    line=line.id,
                    id=payout.id,
                )
                break
