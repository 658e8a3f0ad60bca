import itertools

import pytest

from settlement.config.parsing import parse_settings
from settlement.importing.files import Options, import_file

CONFIG = """
region = "london"

[sellers.uk]
name = "Example Software Ltd"
address = "1 Example Street"
country = "GB"
timezone = "Europe/London"
email = "billing@example.com"
invoice_prefix = "UK"
tax = { scheme = "flat" }

[plans.small]
currency = "GBP"
fee = "10"
charges = [
  { meter = "calls", model = "per_unit", unit_price = "1" },
  { meter = "logins", aggregate = "count", model = "per_unit", unit_price = "1" },
]

[plans.large]
currency = "GBP"
fee = "60"
"""
ACCOUNTS = """account,name,email,address,country,timezone,seller,stripe_customer,payment_method
acme,Acme Ltd,acme@example.com,1 High St,GB,,uk,cus_acme,pm_old
mysore,Mysore Mills,mills@example.com,2 Fort Rd,IN,Asia/Kolkata,uk,cus_mysore,
"""


class Desk:
    """Saves a file, imports it, and looks at what the database then holds."""

    def __init__(self, database, folder):
        self.database = database
        self.folder = folder
        self.settings = parse_settings(CONFIG, "settlement.toml")
        self._names = (f"file{n}.csv" for n in itertools.count())

    async def load(self, kind, content, **options):
        path = self.folder / next(self._names)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return await import_file(self.database, self.settings, kind, path, Options(**options))

    async def select(self, query):
        async with self.database.session() as sql:
            return [tuple(row) for row in await sql.all(query)]

    async def run(self, statement):
        async with self.database.session() as sql:
            await sql.run(statement)

    async def usage(self):
        return await self.select(
            """SELECT account, meter, trim_scale(quantity)::text,
                      to_char(at AT TIME ZONE 'UTC', 'MM-DD HH24:MI')
               FROM usage ORDER BY at, account, meter, quantity"""
        )

    async def versions(self):
        """Differs as soon as any imported row is written, even with the same values."""
        tables = [
            "accounts",
            "subscriptions",
            "usage",
            "adjustments",
            "notes",
            "imports",
            "usage_changes",
        ]
        return {t: await self.select(f"SELECT ctid, xmin FROM {t} ORDER BY ctid") for t in tables}

    async def pin(self, account, period):
        await self.run(
            f"""INSERT INTO threads (id, kind) VALUES ('{account}/{period}', 'bill');
                INSERT INTO bills (id, account, period, revision, seller, inputs, items)
                VALUES ('{account}/{period}', '{account}', '{period}', 1, 'uk', '{{}}', '[]')"""
        )


@pytest.fixture
async def desk(database, tmp_path):
    desk = Desk(database, tmp_path)
    await desk.load("accounts", ACCOUNTS)
    return desk
