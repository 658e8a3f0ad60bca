"""`record-payment` and `reverse-payment`."""

from datetime import datetime
from typing import Annotated

import typer

from settlement.cli.acting import act
from settlement.cli.common import (
    Account,
    AnyByOption,
    ConfigOption,
    Month,
    ReasonOption,
    YesOption,
    sign,
)
from settlement.decisions.transfers import record, reverse
from settlement.gate import Target

Reference = Annotated[
    str, typer.Option(help="The payment's identity, such as the bank's reference.")
]


def record_payment(
    account: Account,
    month: Month,
    reference: Reference,
    amount: Annotated[
        str | None, typer.Option(help="What came in. By default, all that is owed.")
    ] = None,
    withheld: Annotated[str | None, typer.Option(help="Tax that the customer kept back.")] = None,
    date: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="When it came in.")
    ] = None,
    by: AnyByOption = None,
    reason: ReasonOption = "",
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Record a transfer, or any payment made outside Stripe.

    More than is owed becomes credit. A card payment that is still open is cancelled, or cut to what
    is left. If it has succeeded meanwhile, you are told.

    Example: settlement record-payment acme 2026-10 --reference "Bank transfer 0042" --amount 50.00
    """
    target, signature, day = Target(account, month), sign(by, reason), date and date.date()
    act(
        "record a payment of",
        target,
        lambda db, settings: record(
            db, settings, target, reference, signature, amount=amount, withheld=withheld, day=day
        ),
        yes=yes,
        config=config,
    )


def reverse_payment(
    account: Account,
    month: Month,
    reference: Reference,
    reason: ReasonOption,
    by: AnyByOption = None,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Take back a recorded payment that was entered wrongly.

    Example: settlement reverse-payment acme 2026-10 --reference 0042 --reason "Another customer's"
    """
    target, signature = Target(account, month), sign(by, reason)
    act(
        "reverse a payment of",
        target,
        lambda db, settings: reverse(db, settings, target, reference, signature),
        yes=yes,
        config=config,
    )
