"""Where an account's billed service may no longer be what is due. Only that is rated again.

A change to usage is in `usage_changes`, and any other in `changes`. Both go once nothing is left
to bill or credit for them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from settlement.ledger.sql import Sql

_TOUCHES = "m.account = c.account AND c.last_at >= m.usage_from AND c.first_at < m.usage_until"
_IS_DRAFTING = """EXISTS (SELECT FROM bills WHERE account = c.account
                          AND state IN ('pending', 'awaiting_approval'))"""

SINCE = f"""least(
    (SELECT date_trunc('month', min(since))::date FROM changes WHERE account = a.id),
    (SELECT min(m.first_day) FROM usage_changes c JOIN billed_months m ON {_TOUCHES}
     WHERE c.account = a.id))"""
"""The first month that has changed for the account `a`, or null."""


@dataclass(frozen=True)
class Changed:
    """An account's changes, as they stood before it was rated."""

    account: str
    ids: list[int]
    usage_imports: list[int]


def mark(sql: Sql, since: Sequence[tuple[str, date]], *, unseen: bool = False) -> None:
    """Have each account rated again from that day. `unseen` makes its month need approval."""
    if since:
        sql.queue(
            """INSERT INTO changes (account, since, unseen) SELECT account, min(day), %(unseen)s
               FROM unnest(%(accounts)s::text[], %(days)s::date[]) AS c (account, day)
               GROUP BY 1""",
            unseen=unseen,
            accounts=[account for account, _ in since],
            days=[day for _, day in since],
        )


def mark_seen(sql: Sql, account: str, days: list[date]) -> None:
    """Record that a person has asked for those months to be billed after all."""
    query = "UPDATE changes SET unseen = false WHERE account = %(a)s AND since = ANY(%(days)s)"
    sql.queue(query, a=account, days=days)


async def drop_harmless(sql: Sql) -> None:
    """Forget the changes to service that hasn't been billed yet, which its bill will read."""
    await sql.run(
        f"""DELETE FROM usage_changes c WHERE NOT {_IS_DRAFTING}
                AND NOT EXISTS (SELECT FROM billed_months m WHERE {_TOUCHES});
            DELETE FROM changes c WHERE NOT unseen AND NOT {_IS_DRAFTING}
                AND NOT EXISTS (SELECT FROM billed_months WHERE account = c.account)
                AND NOT EXISTS (SELECT FROM items WHERE account = c.account)"""
    )


async def outstanding(sql: Sql) -> list[Changed]:
    """The changes to each account that has been billed."""
    rows = await sql.all(
        f"""SELECT account, array_remove(array_agg(id ORDER BY id), NULL) AS ids,
                array_remove(array_agg(import_id ORDER BY import_id), NULL) AS usage_imports
            FROM (SELECT account, id, NULL::bigint AS import_id FROM changes c
                  WHERE EXISTS (SELECT FROM billed_months WHERE account = c.account)
                     OR EXISTS (SELECT FROM items WHERE account = c.account)
                  UNION ALL SELECT account, NULL, import_id FROM usage_changes c
                  WHERE EXISTS (SELECT FROM billed_months m WHERE {_TOUCHES})) c
            GROUP BY 1 ORDER BY 1"""
    )
    return [Changed(*row) for row in rows]


def clear(sql: Sql, changed: Changed) -> None:
    """Forget these changes, unless a bill that may have missed them is being drafted."""
    for table, key, values in (
        ("changes", "id", changed.ids),
        ("usage_changes", "import_id", changed.usage_imports),
    ):
        sql.queue(
            f"""DELETE FROM {table} c WHERE account = %(account)s
                    AND {key} = ANY(%(values)s::bigint[]) AND NOT {_IS_DRAFTING}""",
            account=changed.account,
            values=values,
        )
