"""The customers that drills and chaos bill, and what each of them should end up paying."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

from providers.sandbox import Sandbox
from settlement.config import Workspace
from settlement.database.connect import open_database
from settlement.decisions.accounts import give_credit
from settlement.gate import Signature
from settlement.importing.files import Kind, import_file

MONTH = "2025-03"
SIGNING_DAY = f"{MONTH}-15"
MODEL_CALLS_PER_BILL = 3
SLOW_SECONDS = 4 * 86400
RELAY_HEADER = "Idempotency-Key"
LEAVING_DAY = date(2025, 11, 30)
_SEATS_A_DAY_MINOR = 192  # Two at 1.00 each, less 20%, with VAT.

SELLER = """
region = "drill"

[sellers.uk]
name = "Example Software Ltd"
address = "1 Example Street, Leeds LS1 1AA"
country = "GB"
timezone = "Europe/London"
email = "billing@example.com"
tax_id = "GB999999973"
invoice_prefix = "UK"
terms_days = 0
tax = { scheme = "vat", percent = "20" }
"""
_CONFIG = """
[plans.standard]
currency = "GBP"
fee = "100.00"

[plans.annual]
currency = "GBP"
billed = "advance"
interval = "year"
fee = "365.00"

[approval]
refunds_above = {{ GBP = "20.00" }}

[budgets]
model_calls_per_bill = {model_calls}

[stripe]
requests_per_second = 5000

[payments]
retry_days = [0]
reminder_days = [0]
poll_minutes = 0.05

[worker]
concurrency = 4
connections = 4
lease_seconds = {lease_seconds}

[receipts]
attach_pdf = false
"""

Cancel = Literal["begun", "invoiced"]
"""A bill is cancelled as soon as it is seen to have got this far."""
Card = Literal["works", "expired", "slow", "none"]
"""With none, it is invoiced on terms, reminded, and pays by transfer."""
_METHODS: dict[Card, str] = {
    "works": "pm_card_visa",
    "expired": "pm_card_chargeDeclinedExpiredCard",
    "slow": "pm_bacsDebit_success",
    "none": "",
}


@dataclass(frozen=True)
class Case:
    """One account, and what people will ask for while it is billed."""

    account: str
    card: Card = "works"
    declines_once: bool = False
    note: Literal["approved", "rejected"] | None = None
    """A note gives 10% off, which a person then decides on."""
    has_credit: bool = False
    refunds_minor: tuple[int, ...] = ()
    """All asked for at once. Together they may come to more than was paid."""
    refunds_by_message: bool = False
    cancel: Cancel | None = None
    rebill: bool = False
    leaves_early: bool = False
    """It pays for a year of two seats at 20% off, and then gives notice for 90 days of it."""
    signs: bool = False
    """It signs for a year, and is billed by a run for that day. Its month must add nothing."""
    has_webhooks: bool = False

    @property
    def customer(self) -> str:
        return f"cus_{self.account}"

    @property
    def email(self) -> str:
        return f"{self.account}@example.com"

    @property
    def signature(self) -> str:
        """Ends every text of this account's that the model is shown."""
        return f"Reference {self.account}."

    @property
    def tickets(self) -> dict[str, int]:
        return {f"{self.account}-{n}": each for n, each in enumerate(self.refunds_minor, 1)}

    # Worked out here, and not by the code that is being drilled.

    @property
    def total_minor(self) -> int:
        if self.leaves_early:
            return 365 * _SEATS_A_DAY_MINOR
        return 10800 if self.note else 12000

    @property
    def credit_minor(self) -> int:
        return 90 * _SEATS_A_DAY_MINOR * self.leaves_early

    @property
    def due_minor(self) -> int:
        return self.total_minor - (500 if self.has_credit else 0)

    def needs_approval(self, ticket: str) -> bool:
        return self.refunds_by_message or self.tickets.get(ticket, self.credit_minor) > 2000

    @property
    def ending(self) -> str:
        """The state of its last bill."""
        if self.cancel and not self.rebill:
            return "cancelled"
        return "unpaid" if self.card == "expired" else "paid"


def config(*, lease_seconds: float = 30, relay_dedupes: bool = False) -> str:
    header = f'idempotency_header = "{RELAY_HEADER}"\n' if relay_dedupes else ""
    rest = _CONFIG.format(lease_seconds=lease_seconds, model_calls=MODEL_CALLS_PER_BILL)
    return SELLER + rest + header


def account_row(account: str) -> dict[str, str]:
    return {
        "account": account,
        "name": f"{account.title()} Example Ltd",
        "email": f"{account}@example.com",
        "address": "2 Example Street, Leeds LS2 2BB",
        "country": "GB",
        "seller": "uk",
        "stripe_customer": f"cus_{account}",
    }


async def sign_up(workspace: Workspace, sandbox: Sandbox, cases: Sequence[Case]) -> None:
    """Import the accounts as a user would, into an empty workspace and an emptied sandbox."""
    sandbox.reset()
    sandbox.configure(dedupe_header=workspace.settings.receipts.idempotency_header)
    async with open_database(workspace) as database:
        for kind, rows in _files(cases).items():
            if rows:
                path = workspace.folder / f"{kind}.csv"
                with path.open("w", newline="") as file:
                    csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
                await import_file(database, workspace.settings, kind, path)
        prepaid = Signature("finance-lead", "Prepaid")
        for case in cases:
            if case.has_credit:
                await give_credit(
                    database, workspace.settings, case.account, "5.00", "GBP", case.account, prepaid
                )
            if case.declines_once:
                sandbox.fault("confirm", "decline", only=case.customer)


def _files(cases: Sequence[Case]) -> dict[Kind, list[dict[str, str]]]:
    month = {"plan": "standard", "start": "2025-01-01", "seats": "1", "fee": ""}
    year = {"plan": "annual", "start": f"{MONTH}-01", "seats": "2", "fee": ""}
    deal = {"plan": "annual", "start": SIGNING_DAY, "seats": "1", "fee": "100.00"}
    return {
        "accounts": [
            account_row(case.account)
            | {"payment_method": _METHODS[case.card]}
            | {"collection": "invoice" if case.card == "none" else "automatic"}
            for case in cases
        ],
        "subscriptions": [
            {"account": case.account}
            | (year if case.leaves_early else deal if case.signs else month)
            for case in cases
        ],
        "adjustments": [
            {"account": case.account, "kind": "percent_off", "value": "20"}
            | {"first_day": f"{MONTH}-01", "months": "12"}
            for case in cases
            if case.leaves_early
        ],
        "notes": [
            {"account": c.account, "period": MONTH, "note": f"We agreed 10% off. {c.signature}"}
            for c in cases
            if c.note
        ],
    }
