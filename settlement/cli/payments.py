"""`record-payment` and `reverse-payment`."""

from datetime import datetime
from typing import Annotated

import typer

from settlement.cli.acting import act, target_of
from settlement.cli.common import (
    AccountOrInvoice,
    AnyByOption,
    AnyMonth,
    ConfigOption,
    ReasonOption,
    YesOption,
    sign,
)
from settlement.decisions.transfers import record, reverse

Reference = Annotated[
    str, typer.Option(help="The payment's identity, such as the bank's reference.")
]
FeeOption = Annotated[
    str | None, typer.Option(help="What a bank took on the way. The customer doesn't owe it.")
]


def record_payment(
    account: AccountOrInvoice,
    month: AnyMonth = None,
    *,
    reference: Reference,
    amount: Annotated[
        str | None, typer.Option(help="What came in. By default, all that is owed.")
    ] = None,
    withheld: Annotated[str | None, typer.Option(help="Tax that the customer kept back.")] = None,
    fee: FeeOption = None,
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

    Example: settlement record-payment UK-000007 --reference "Bank transfer 0042" --amount 50.00
    """
    target = target_of(account, month, config)
    signature, day = sign(by, reason), date and date.date()
    act(
        "record a payment of",
        target,
        lambda db, settings: record(
            db,
            settings,
            target,
            reference,
            signature,
            amount=amount,
            withheld=withheld,
            fee=fee,
            day=day,
        ),
        yes=yes,
        config=config,
    )


def reverse_payment(
    account: AccountOrInvoice,
    month: AnyMonth = None,
    *,
    reference: Reference,
    reason: ReasonOption,
    date: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="When the bank took it back.")
    ] = None,
    by: AnyByOption = None,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Take back a recorded payment that was returned, or entered wrongly.

    Example: settlement reverse-payment acme 2026-10 --reference 0042 --reason "Another customer's"
    """
    target, signature = target_of(account, month, config), sign(by, reason)
    act(
        "reverse a payment of",
        target,
        lambda db, settings: reverse(
            db, settings, target, reference, signature, date and date.date()
        ),
        yes=yes,
        config=config,
    )
