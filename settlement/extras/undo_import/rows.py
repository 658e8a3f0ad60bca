"""Take an import's rows out, and put back the ones that it replaced.

Each kind of file has a table of the same name, whose rows carry the id of their import.
"""

from settlement.accounts import accounts, agreements
from settlement.accounts.imports import Import
from settlement.ledger.sql import Sql

# When a later import's row `new` stands in the place of the replaced row `old`.
_SAME = {
    "subscriptions": """(new.account, new.subscription, new.first_day)
                      = (old.account, old.subscription, old.first_day)""",
    "adjustments": """(new.account, new.kind) = (old.account, old.kind)
                      AND new.first_day <= old.last_day AND old.first_day <= new.last_day""",
    "notes": "(new.account, new.period) = (old.account, old.period)",
    "charges": """new.account = old.account AND (new.reference = old.reference
                  OR (new.day, new.description) = (old.day, old.description))""",
    "usage": """(new.account, coalesce(new.event_id, new.meter || new.at))
              = (old.account, coalesce(old.event_id, old.meter || old.at))""",
    "rates": """(new.currency, new.to_currency, new.day)
              = (old.currency, old.to_currency, old.day)""",
}
_ADDED = """SELECT id FROM accounts WHERE import_id = %(id)s
            EXCEPT SELECT account FROM replaced_rows WHERE import_id = %(id)s"""
_REPLACED = """(SELECT r.* FROM replaced_rows, jsonb_populate_record(NULL::{}, was) r
                WHERE replaced_rows.import_id = %(id)s) old"""


async def built_on(sql: Sql, imported: Import) -> list[int]:
    """The later imports that must be taken back first, newest first."""
    queries = ["SELECT import_id FROM replaced_rows WHERE (was ->> 'import_id')::bigint = %(id)s"]
    if imported.kind == "accounts":
        queries += [
            f"SELECT import_id FROM {table} WHERE account IN ({_ADDED})"
            for table in (*_SAME, "replaced_rows")
            if table != "rates"
        ]
    else:
        queries.append(
            f"""SELECT new.import_id FROM {_REPLACED.format(imported.kind)}
                JOIN {imported.kind} new ON {_SAME[imported.kind]}"""
        )
    rows = await sql.all(
        f"""SELECT DISTINCT import_id FROM ({" UNION ALL ".join(queries)}) later
            WHERE import_id > %(id)s ORDER BY 1 DESC""",
        id=imported.id,
    )
    return [row.import_id for row in rows]


async def accounts_touched(sql: Sql, imported: Import) -> list[str]:
    if imported.kind == "rates":
        return []
    rows = await sql.all(
        f"""SELECT {"id" if imported.kind == "accounts" else "account"} AS account
            FROM {imported.kind} WHERE import_id = %(id)s
            UNION SELECT account FROM replaced_rows WHERE import_id = %(id)s ORDER BY 1""",
        id=imported.id,
    )
    return [row.account for row in rows]


async def take_back(sql: Sql, imported: Import, undo_id: int) -> tuple[int, int]:
    """Count the rows that go, and the ones that come back."""
    table, replaced = imported.kind, _REPLACED.format(imported.kind)
    if table == "usage":
        await sql.run(
            f"""INSERT INTO usage_changes (account, import_id, first_at, last_at)
                SELECT account, %(undo)s, min(at), max(at) FROM (
                    SELECT account, at FROM usage WHERE import_id = %(id)s
                    UNION ALL SELECT account, at FROM {replaced}) changed GROUP BY account""",
            id=imported.id,
            undo=undo_id,
        )
    if table == "accounts":
        await accounts.restore(sql, imported.id)
        removed = await sql.run(
            """DELETE FROM accounts a WHERE import_id = %(id)s
               AND NOT EXISTS (SELECT FROM bills WHERE account = a.id)
               AND NOT EXISTS (SELECT FROM journal WHERE account = a.id)""",
            id=imported.id,
        )
    else:
        await agreements.mark_changed(sql, table, "import_id = %(id)s", id=imported.id)
        removed = await sql.run(f"DELETE FROM {table} WHERE import_id = %(id)s", id=imported.id)
        # A change that a person has approved since may have taken a row's place, and keeps it.
        await sql.run(
            f"""INSERT INTO {table} OVERRIDING SYSTEM VALUE SELECT * FROM {replaced}
                ON CONFLICT DO NOTHING""",
            id=imported.id,
        )
        returned = f"id IN (SELECT id FROM {replaced})"
        await agreements.mark_changed(sql, table, returned, id=imported.id)
    restored = await sql.run("DELETE FROM replaced_rows WHERE import_id = %(id)s", id=imported.id)
    return removed, restored
