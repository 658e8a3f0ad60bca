"""Move in from Stripe Billing, through its API or from its exports. It only reads from Stripe."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from settlement.plugins import Check, hookimpl

if TYPE_CHECKING:
    from settlement.bills.bills import Bill
    from settlement.config import Workspace
    from settlement.importing.kinds import Source
    from settlement.importing.systems import System

PREFIX = "sub_"
"""A subscription of ours is named after Stripe's, and that is how we know where it came from."""


@hookimpl
def stripe_source(kind: str) -> "Source | None":
    from settlement.extras.from_stripe.customers import import_customers

    if kind == "subscriptions":
        from settlement.extras.from_stripe.subscriptions import import_subscriptions

        return import_subscriptions
    return import_customers if kind == "accounts" else None


@hookimpl
def file_systems() -> "list[System]":
    from settlement.extras.from_stripe.exports import SYSTEMS

    return SYSTEMS


@hookimpl
def check_before_charge(bill: "Bill") -> Callable[..., Awaitable[None]] | None:
    if not any(row.name.startswith(PREFIX) for row in bill.inputs.subscriptions):
        return None
    from settlement.extras.from_stripe.overlap import hold_if_stripe_charges

    return hold_if_stripe_charges


@hookimpl
async def doctor_checks(workspace: "Workspace") -> list[Check]:
    from settlement.extras.from_stripe.doctor import checks

    return await checks(workspace)
