"""Decisions about one bill: cancel it, bill it again, retry it, or write it off."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from settlement.cli.acting import act, target_of
from settlement.cli.common import (
    Account,
    AccountOrInvoice,
    AnyByOption,
    AnyMonth,
    ConfigOption,
    Month,
    ReasonOption,
    YesOption,
    sign,
    with_database,
)
from settlement.cli.output import say
from settlement.decisions import collection
from settlement.gate import Signature


def cancel(
    account: Account,
    month: Month,
    reason: ReasonOption,
    by: AnyByOption = None,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Cancel a bill at any stage, and give back what was paid.

    Drops its unsent mail, credits its invoice, cancels or refunds its payment, gives back any
    balance that it used, and tells a customer who had the invoice.
    This can't be undone, but the month can be billed again with `rebill`.

    Example: settlement cancel acme 2026-10 --reason "Billed on the wrong plan"
    """
    _decide("cancel", collection.cancel, account, month, sign(by, reason), yes, config)


def rebill(
    account: Account,
    month: Month,
    by: AnyByOption = None,
    reason: ReasonOption = "",
    config: ConfigOption = None,
) -> None:
    """Bill a cancelled month again, from today's data.

    Example: settlement rebill acme 2026-10
    """
    with_database(config, lambda _, db: collection.rebill(db, account, month, sign(by, reason)))
    say(f"Opened. A worker will bill it, or run: settlement run {month}")


def retry(
    account: Account,
    month: Month,
    by: AnyByOption = None,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Try a declined payment now, ahead of its schedule.

    Example: settlement retry acme 2026-10
    """
    _decide("charge", collection.retry, account, month, sign(by), yes, config)


def write_off(
    account: AccountOrInvoice,
    month: AnyMonth = None,
    *,
    reason: ReasonOption,
    by: AnyByOption = None,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Stop collecting an unpaid bill. Its invoice stands.

    Example: settlement write-off acme 2026-10 --reason "In liquidation"
    """
    _decide("write off", collection.write_off, account, month, sign(by, reason), yes, config)


def _decide(
    verb: str,
    decision: Callable[..., Awaitable[object]],
    account: str,
    month: str | None,
    signature: Signature,
    yes: bool,
    config: Path | None,
) -> None:
    target = target_of(account, month, config)
    decide = partial(decision, account=target.account, period=target.period, signature=signature)
    act(verb, target, decide, yes=yes, config=config)
