"""Import the provider's customers as a file, so that they are checked and undone like any other."""

import csv
import json
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from providers.contracts import Directory, Payments
from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.importing.batch import Progress
from settlement.importing.files import Options, Report, import_file
from settlement.ledger.sql import Database
from settlement.wiring import payments_for

_HEADINGS = ["customer_at_stripe", "name", "email", "address", "country", "state", "tax_id"]


async def import_customers(
    database: Database,
    workspace: Workspace,
    options: Options,
    on_progress: Progress,
) -> Report:
    """No payment method is imported, so each account follows its default at the provider."""
    sellers_by_key: dict[str, list[str]] = {}
    for name, seller in workspace.settings.sellers.items():
        sellers_by_key.setdefault(seller.stripe_key_env, []).append(name)
    headings = [
        *_HEADINGS,
        *["seller"] * (len(sellers_by_key) > 1),
        *["metadata"] * any("metadata." in heading for heading in options.columns.values()),
    ]
    # A seller whose customers all pay on terms has no key.
    keys = list(filter(workspace.variable, sellers_by_key)) or list(sellers_by_key)
    connect = partial(payments_for, workspace, database)
    rows = [row for key in keys async for row in _rows(connect(key), sellers_by_key[key])]
    if not rows:
        raise SettlementError(
            f"Stripe has no customers. Check {' and '.join(keys)}: is it a test key?"
        )
    with TemporaryDirectory() as folder:
        path = Path(folder, "stripe-customers.csv")
        _write(path, headings, reversed(rows))
        # Always saved, since nothing else shows whom a rejected line is about.
        rejects = options.rejects or Path("stripe-customers.rejects.csv")
        options = replace(options, encoding="utf-8", rejects=rejects)
        return await import_file(
            database, workspace.settings, "accounts", path, options, on_progress
        )


def _write(path: Path, headings: list[str], rows: Iterable[dict[str, str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, headings, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


async def _rows(payments: Payments, sellers: list[str]) -> AsyncIterator[dict[str, str]]:
    try:
        if not isinstance(payments, Directory):
            raise SettlementError("This payment provider can't list its customers. Import a file.")
        async for customer in payments.customers():
            yield vars(customer) | {
                "customer_at_stripe": customer.id,
                "seller": sellers[0] if len(sellers) == 1 else "",
                "metadata": json.dumps(dict(customer.metadata)),
            }
    finally:
        await payments.close()
