"""Import the provider's customers as a file, so that they are checked and undone like any other."""

import csv
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from providers.contracts import Customer, Directory, Payments
from settlement.accounts.accounts import Account
from settlement.config import Settings, Workspace
from settlement.errors import SettlementError
from settlement.extras.from_stripe import api, tax
from settlement.extras.from_stripe.objects import NotCarried
from settlement.gate import Signature
from settlement.importing import accounts
from settlement.importing.batch import Progress
from settlement.importing.files import Options, Report, import_file
from settlement.importing.rows import Invalid, Row
from settlement.ledger.sql import Database
from settlement.wiring import payments_for

_HEADINGS = ["customer_at_stripe", "name", "email", "address", "country", "state", "tax_id"]
_TO_COME = "is not imported yet. `settlement import subscriptions --from-stripe` brings it:"


async def import_customers(
    database: Database,
    workspace: Workspace,
    options: Options,
    on_progress: Progress,
    signature: Signature,
) -> Report:
    """No payment method is imported, so each account follows its default at the provider."""
    settings, keys = workspace.settings, api.key_names(workspace)
    has_several_keys = len({each.stripe_key_env for each in settings.sellers.values()}) > 1
    headings = [
        *_HEADINGS,
        *["seller"] * has_several_keys,
        *["metadata"] * any("metadata." in heading for heading in options.columns.values()),
    ]
    customers, rows = dict[str, Customer](), []
    for key_name, sellers in keys.items():
        for each in await _customers(payments_for(workspace, database, key_name)):
            customers[each.id] = each
            rows.append(_row(each, sellers[0] if len(sellers) == 1 else ""))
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
        store = partial(accounts.store, check=partial(_checked, settings, options, customers))
        return await import_file(database, settings, "accounts", path, options, on_progress, store)


async def _customers(payments: Payments) -> list[Customer]:
    try:
        if not isinstance(payments, Directory):
            raise SettlementError("This payment provider can't list its customers. Import a file.")
        return [each async for each in payments.customers()]
    finally:
        await payments.close()


def _row(customer: Customer, seller: str) -> dict[str, str]:
    return vars(customer) | {
        "customer_at_stripe": customer.id,
        "seller": seller,
        "tax_id": customer.tax_id or tax.tax_id(customer.country, customer.tax_ids),
        "metadata": json.dumps(dict(customer.metadata)),
    }


def _write(path: Path, headings: list[str], rows: Iterable[dict[str, str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, headings, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


def _checked(
    settings: Settings,
    options: Options,
    customers: Mapping[str, Customer],
    row: Row,
    account: Account,
) -> Account:
    """Keep an exemption or refuse it, and name whatever else an account has no place for."""
    customer = customers[row.record.cells[0]]
    if customer.tax_exempt == "reverse" and account.business is None:
        account = account._replace(business=True)
    try:
        tax.check_exemption(customer.tax_exempt, account, settings)
    except NotCarried as problem:
        if problem.topic not in options.ignore:
            raise Invalid("", str(problem)) from None
        row.remark("These are exempt at Stripe, and will be charged tax, as you asked:", account.id)
    if customer.tax_ids and not account.tax_id:
        kinds = ", ".join(kind for kind, _ in customer.tax_ids)
        row.remark("These have no VAT or business id, so none was taken:", f"{account.id}, {kinds}")
    if customer.has_balance:
        row.remark(f"These have a balance, which {_TO_COME}", account.id)
    if customer.has_discount:
        row.remark(f"These have a coupon, which {_TO_COME}", account.id)
    return account
