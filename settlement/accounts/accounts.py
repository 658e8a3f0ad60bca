"""Who is billed, and how they pay."""

from collections.abc import Sequence
from typing import NamedTuple

from psycopg.types.json import Jsonb

from settlement.billing.parties import Customer, real_tax_id
from settlement.errors import SettlementError
from settlement.ledger.sql import Sql


class Account(NamedTuple):
    id: str
    name: str
    email: str
    address: str
    country: str
    state: str | None
    tax_id: str | None
    timezone: str | None
    seller: str
    stripe_customer: str | None
    payment_method: str | None
    mandate: str | None
    collection: str = "automatic"
    """Or `invoice`: it pays by transfer, and needs no Stripe customer."""
    terms_days: int | None = None
    """None leaves it to the seller."""
    po_number: str | None = None
    cc: tuple[str, ...] = ()
    business: bool | None = None
    sez: bool = False


_COLUMNS = ", ".join(Account._fields)
_EXCLUDED = ", ".join(f"excluded.{name}" for name in Account._fields)


async def load_all(sql: Sql) -> dict[str, Account]:
    rows = await sql.all(f"SELECT {_COLUMNS} FROM accounts ORDER BY id")
    return {row.id: Account(**row._asdict() | {"cc": tuple(row.cc)}) for row in rows}


async def load(sql: Sql, account: str) -> Account:
    await check_exists(sql, account)
    row = await sql.one(f"SELECT {_COLUMNS} FROM accounts WHERE id = %(id)s", id=account)
    return Account(**row._asdict() | {"cc": tuple(row.cc)})


async def save(sql: Sql, accounts: Sequence[Account], import_id: int) -> None:
    """Add them or update them. A hold stays as it is."""
    await sql.run(
        """INSERT INTO replaced_rows (import_id, account, was)
           SELECT %(import_id)s, id, to_jsonb(a) - 'hold'
           FROM accounts a WHERE id = ANY(%(ids)s)""",
        import_id=import_id,
        ids=[account.id for account in accounts],
    )
    await sql.run(
        f"""INSERT INTO accounts ({_COLUMNS}, import_id)
            SELECT {_COLUMNS}, %(import_id)s FROM jsonb_populate_recordset(NULL::accounts, %(rows)s)
            ON CONFLICT (id) DO UPDATE
            SET ({_COLUMNS}, import_id) = ({_EXCLUDED}, excluded.import_id)""",
        import_id=import_id,
        rows=Jsonb([account._asdict() for account in accounts]),
    )


async def restore(sql: Sql, import_id: int) -> None:
    """Give the accounts that an import updated their earlier details."""
    columns = ", ".join((*Account._fields[1:], "import_id"))
    await sql.run(
        f"""UPDATE accounts
            SET ({columns}) = (SELECT {columns} FROM jsonb_populate_record(NULL::accounts, was))
            FROM replaced_rows r WHERE r.import_id = %(id)s AND r.account = id""",
        id=import_id,
    )


async def check_exists(sql: Sql, account: str) -> None:
    if not await sql.run("SELECT FROM accounts WHERE id = %(id)s", id=account):
        raise SettlementError(f"There is no account {account!r}. Check its spelling, or import it.")


async def set_hold(sql: Sql, account: str, why: str | None) -> None:
    """None lifts the hold."""
    await sql.run("UPDATE accounts SET hold = %(why)s WHERE id = %(id)s", id=account, why=why)


SHARES_CUSTOMER = (
    "It shares its Stripe customer with another account, so that customer is charged for both."
)


async def sharing_a_customer(sql: Sql) -> set[str]:
    rows = await sql.all(
        """SELECT unnest(array_agg(id)) AS id FROM accounts WHERE stripe_customer IS NOT NULL
           GROUP BY stripe_customer HAVING count(*) > 1"""
    )
    return {row.id for row in rows}


async def erase(sql: Sql, account: str, mark: str, hold: str) -> None:
    """Blank its details. The hold stops any further bill from going out with no name on it."""
    sql.queue("DELETE FROM replaced_rows WHERE account = %(id)s AND was ? 'email'", id=account)
    sql.queue(
        """UPDATE accounts SET name = %(mark)s, address = %(mark)s, email = '', cc = '{}',
               tax_id = NULL, po_number = NULL, payment_method = NULL, mandate = NULL,
               import_id = NULL, hold = %(hold)s
           WHERE id = %(id)s""",
        id=account,
        mark=mark,
        hold=hold,
    )


async def customer(sql: Sql, account: str) -> Customer:
    """As a document issued today would show it."""
    row = await sql.one("SELECT * FROM accounts WHERE id = %(id)s", id=account)
    found = Customer.model_validate(row, from_attributes=True)
    return found.model_copy(update={"tax_id": real_tax_id(found.tax_id)})
