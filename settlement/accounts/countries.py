"""Accounts that an upgrade put on hold, because an earlier import may have misread the country."""

import shlex

from settlement.ledger.sql import Sql

_IN_DOUBT = "Its country is in doubt:"
"""How migration 0010 begins the reason, which follows any that a person had given."""

_MISREAD = {
    "VI": ("the US Virgin Islands", "US", "US"),
    "KP": ("North Korea", "Korea", "KR"),
}


async def in_doubt(sql: Sql) -> list[str]:
    """A warning for each such country, with its accounts and the command that corrects them."""
    warnings = []
    for code, (stored, written, meant) in _MISREAD.items():
        query = "SELECT id FROM accounts WHERE strpos(hold, %(mark)s) > 0 ORDER BY id"
        if held := await sql.all(query, mark=f"{_IN_DOUBT} {code}"):
            warnings.append(
                f"These accounts are on hold, because an earlier release read `{written}` as "
                f"{stored}. Use `settlement release` for any that is really there. Correct the "
                "rest, and their invoices, with:\n"
                f"  settlement correct-country {meant} {shlex.join(row.id for row in held)}"
            )
    return warnings


async def settle_doubt(sql: Sql, account: str) -> bool:
    """Take the upgrade's reason out of an account's hold, and say if that leaves it free."""
    row = await sql.one(
        """UPDATE accounts SET hold = nullif(rtrim(split_part(hold, %(mark)s, 1)), '')
           WHERE id = %(id)s RETURNING hold""",
        mark=_IN_DOUBT,
        id=account,
    )
    return row.hold is None
