"""Time the dashboard's pages over a large month, in a scratch Postgres.

python scripts/benchmark_dashboard.py [--bills 100000] [--months 2]

A few accounts are really billed against the sandbox. SQL then copies every row that they left
behind, so the tables hold what a real run would have put there.
"""

import argparse
import asyncio
import csv
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import aiohttp

from providers.sandbox import Sandbox
from settlement.billing.periods import Period
from settlement.config import Workspace
from settlement.database.local import discard, local_postgres
from settlement.extras.dashboard.access import TOKEN_HEADER, Access
from settlement.extras.dashboard.server import serving
from settlement.ledger.sql import Database

MONTH = "2026-03"
REPEATS = 7

# Each original's card, its note, and its percentage of the latest month. Earlier ones were paid.
ORIGINALS = {
    "original-paid": ("pm_card_visa", "", 95),
    "original-declined": ("pm_card_chargeDeclined", "", 3),
    "original-noted": ("pm_card_visa", "We agreed not to bill 3 to 5 March.", 1),
    "original-unclear": ("pm_card_visa", "Maybe a discount?", 1),
}

# In an order that the foreign keys allow, each with what must differ between its copies.
TABLES = {
    "threads": "'{}'",
    "bills": "'{}'",
    "payments": "jsonb_build_object('intent_id', (r).intent_id || account || period)",
    "documents": """jsonb_build_object('sequence', serial, 'number', 'INV-' || serial)""",
    "journal": """jsonb_build_object(
        'id', serial * 100 + (r).id, 'cause', (r).cause || account || period)""",
    "messages": "'{}'",
    "grants": "'{}'",
    "effects": "'{}'",
    "effect_log": "jsonb_build_object('id', serial * 100 + (r).id)",
    "thread_log": "jsonb_build_object('id', serial * 100 + (r).id)",
}


def bill_the_originals(folder: Path, environment: dict[str, str]) -> None:
    def settlement(*arguments: str) -> None:
        command = [sys.executable, "-m", "settlement", *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode not in (0, 3):
            sys.exit(done.stderr)

    header = "account name email address country seller stripe_customer payment_method"
    files = {
        "accounts": [header.split()],
        "subscriptions": [["account", "plan", "start"]],
        "notes": [["account", "period", "note"]],
    }
    for name, (card, note, _) in ORIGINALS.items():
        details = [f"{name} Example Ltd", f"{name}@example.com", "2 Example Street", "GB", "main"]
        files["accounts"].append([name, *details, f"cus_{name.replace('-', '')}", card])
        files["subscriptions"].append([name, "starter", "2026-01-01"])
        files["notes"] += [[name, MONTH, note]] if note else []
    settlement("init")
    config = folder / "settlement.toml"
    config.write_text(re.sub("first_period = .*", f'first_period = "{MONTH}"', config.read_text()))
    for kind, rows in files.items():
        with (folder / f"{kind}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        settlement("import", kind, f"{kind}.csv")
    settlement("run", MONTH)


async def copy_the_originals(url: str, bills: int, months: int) -> None:
    periods = [Period.parse(MONTH)]
    while len(periods) < months:
        periods.append(periods[-1].previous)
    async with Database(url) as database, database.session() as sql:
        await sql.run(
            """CREATE TEMPORARY TABLE copies AS
               SELECT 'a' || lpad(n::text, 7, '0') AS account, period,
                      1000000 + row_number() OVER () AS serial,
                      CASE WHEN period = %(month)s THEN (%(originals)s::text[])[mod(n, 100) + 1]
                           ELSE 'original-paid' END AS original
               FROM unnest(%(periods)s::text[]) period, generate_series(1, %(bills)s::int) n""",
            month=MONTH,
            originals=[name for name, (*_, share) in ORIGINALS.items() for _ in range(share)],
            periods=[str(period) for period in reversed(periods)],
            bills=bills,
        )
        await sql.run(_copying("accounts", "'{}'", f"period = '{MONTH}'"))
        new_id = "jsonb_build_object('id', serial)"
        await sql.run(_copying("subscriptions", new_id, f"period = '{MONTH}'"))
        for table, differences in TABLES.items():
            await sql.run(_copying(table, differences))
        await sql.run("VACUUM ANALYZE")


def _copying(table: str, differences: str, condition: str = "true") -> str:
    return f"""
        WITH originals AS MATERIALIZED (
            SELECT r, to_json(r)::text AS words,
                   substring(to_json(r)::text FROM 'original-[a-z]+') AS original FROM {table} r)
        INSERT INTO {table}
        SELECT copy.* FROM copies JOIN originals USING (original), jsonb_populate_record(
            NULL::{table},
            replace(replace(words, original, account), '{MONTH}', period)::jsonb || {differences}
        ) copy WHERE {condition} ORDER BY serial"""


async def time_pages(workspace: Workspace, bills: int) -> None:
    listing, last = f"/months/{MONTH}/bills", f"a{bills - 1:07}"
    pages = {
        "The month": "/",
        "Bills, first page": listing,
        "Bills, a deep page": f"{listing}?after=a{bills - 100:07}",
        "Filter: unpaid": f"{listing}?state=unpaid",
        "Filter: held": f"{listing}?state=held",
        "Filter with no match": f"{listing}?state=carried",
        "Search that all match": f"{listing}?q=example",
        "Search for one account": f"{listing}?q={last}",
        "Search with no match": f"{listing}?q=nobody",
        "Search every month": f"/search?q={last}",
        "A customer": f"/customer?account={last}",
        "Who owes what": "/debt",
        "Approve many": "/approvals",
        "A bill": f"/months/{MONTH}/bill?account={last}",
        "Needs you": "/needs",
        "Needs you, a deep page": f"/needs?page={max(1, bills // 1100)}",
    }
    access = Access()
    async with (
        serving(workspace, access=access) as address,
        aiohttp.ClientSession(
            f"http://127.0.0.1:{urlsplit(address).port}",
            headers={TOKEN_HEADER: access.token},
            raise_for_status=True,
        ) as browser,
    ):
        for name, path in pages.items():
            times_ms = []
            for _ in range(REPEATS):
                started = time.perf_counter()
                await (await browser.get(path)).read()
                times_ms.append(1000 * (time.perf_counter() - started))
            median_ms = statistics.median(times_ms)
            print(f"{name:24} median {median_ms:5.0f} ms, first {times_ms[0]:5.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bills", type=int, default=100_000, help="in each month")
    parser.add_argument("--months", type=int, default=2)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        try:
            with local_postgres(folder) as postgres, Sandbox.start(folder / "sandbox") as sandbox:
                environment = sandbox.env | {"SETTLEMENT_DATABASE_URL": postgres.url}
                bill_the_originals(folder, environment | {"PATH": os.environ["PATH"]})
                asyncio.run(copy_the_originals(postgres.url, options.bills, options.months))
                asyncio.run(time_pages(Workspace.load(folder, environment), options.bills))
        finally:
            discard(folder)


if __name__ == "__main__":
    main()
