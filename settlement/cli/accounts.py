"""Decisions about a whole account: `credit`, `hold` and `release`."""

from typing import Annotated

import typer

from settlement.billing.money import spoken
from settlement.cli.common import (
    Account,
    AnyByOption,
    ConfigOption,
    ReasonOption,
    sign,
    with_database,
)
from settlement.cli.output import say
from settlement.decisions.accounts import give_credit, set_hold


def credit(
    account: Account,
    amount: Annotated[str, typer.Option(help="It comes off later bills, after tax.")],
    currency: Annotated[str, typer.Option(help="Such as GBP.")],
    ticket: Annotated[str, typer.Option(help="The credit's identity: one ticket, one credit.")],
    reason: ReasonOption,
    by: AnyByOption = None,
    config: ConfigOption = None,
) -> None:
    """Add to an account's credit balance.

    Example: settlement credit acme --amount 25.00 --currency GBP --ticket T-2 --reason Prepaid
    """
    code, signature = currency.upper(), sign(by, reason)
    owed = with_database(
        config,
        lambda place, db: give_credit(db, place.settings, account, amount, code, ticket, signature),
    )
    say(f"{account} now {'owes' if owed > 0 else 'has credit of'} {spoken(abs(owed), code)}.")


def hold(
    account: Account, reason: ReasonOption, by: AnyByOption = None, config: ConfigOption = None
) -> None:
    """Stop all charges to an account, even approved ones.

    Example: settlement hold acme --reason "Contract under review"
    """
    with_database(config, lambda _, db: set_hold(db, account, sign(by, reason), held=True))
    say(f"{account} won't be charged until you use `settlement release`.")


def release(account: Account, by: AnyByOption = None, config: ConfigOption = None) -> None:
    """Lift the hold on an account.

    Example: settlement release acme
    """
    with_database(config, lambda _, db: set_hold(db, account, sign(by), held=False))
    say(f"{account} is no longer on hold. The next run, or a worker, goes on with its bills.")
