"""Ask the provider about each account's payment method, as a run would before charging it."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from providers.contracts import (
    SEVERAL_METHODS,
    UNUSABLE_METHOD,
    Directory,
    Payments,
    Refused,
    Unavailable,
)

Finding = tuple[Literal["warn", "fail"], str]
"""A failure is the operator's to put right, and a warning the customer's."""

_AT_ONCE = 16


@dataclass(frozen=True)
class Payer:
    account: str
    seller: str
    customer: str
    method: str | None
    mandate: str | None
    currencies: frozenset[str]
    is_indian_export: bool


async def findings(payments: Payments, payers: list[Payer]) -> dict[Finding, list[str]]:
    """Each problem, with the accounts that have it."""
    found = defaultdict(list)
    for start in range(0, len(payers), _AT_ONCE):
        batch = payers[start : start + _AT_ONCE]
        asked = (_patiently(payments, payer) for payer in batch)
        for payer, finding in zip(
            batch, await asyncio.gather(*asked, return_exceptions=True), strict=True
        ):
            if isinstance(finding, BaseException):
                raise finding
            if finding:
                found[finding].append(payer.account)
    return found


async def _patiently(payments: Payments, payer: Payer) -> Finding | None:
    """A run or a checkout may be using up the same rate limit."""
    for pause_seconds in (1, 3):
        try:
            return await _finding(payments, payer)
        except Unavailable:
            await asyncio.sleep(pause_seconds)
    return await _finding(payments, payer)


async def _finding(payments: Payments, payer: Payer) -> Finding | None:
    try:
        method = payer.method or await payments.default_method(payer.customer)
        if method is None:
            return "warn", "No payment method at Stripe, so the customer will be asked for one."
        return (
            await _of_method(payments, payer, method) if isinstance(payments, Directory) else None
        )
    except Refused as refusal:
        if refusal.code in (SEVERAL_METHODS, UNUSABLE_METHOD):
            return "fail", str(refusal)
        return "fail", (
            "Stripe doesn't know this stripe_customer, or the payment_method or mandate isn't "
            "theirs. Test and live ids differ. Import the account with the right ones."
        )


async def _of_method(directory: Directory, payer: Payer, method: str) -> Finding | None:
    saved = await directory.saved_method(payer.customer, method)
    if saved.currencies is not None and (unfit := payer.currencies - set(saved.currencies)):
        return "fail", (
            f"The payment method is {saved.kind}, which can't be charged in {min(unfit)}. "
            "Import another, or have the customer save one."
        )
    if payer.is_indian_export:
        customer = await directory.customer(payer.customer)
        if not (customer.name and customer.address and customer.country):
            return "fail", (
                "An export from India is refused unless Stripe has the customer's name and "
                "address. Add them in Stripe's dashboard."
            )
    if saved.expires and saved.expires <= datetime.now(UTC).date():
        return "warn", "The card has expired, and may be declined."
    if payer.mandate and not await directory.mandate_covers(payer.mandate, method):
        return "warn", "The mandate is cancelled, or is for another payment method."
    if saved.needs_mandate and not payer.mandate:
        return "warn", "No mandate, and a card issued in India is declined without one."
    return None
