"""`import --from-stripe`: read what Stripe knows, in place of a file."""

from typing import TYPE_CHECKING

from settlement.plugins import hookimpl

if TYPE_CHECKING:
    from settlement.importing.kinds import Source


@hookimpl
def stripe_source(kind: str) -> "Source | None":
    from settlement.extras.from_stripe.customers import import_customers

    return import_customers if kind == "accounts" else None
