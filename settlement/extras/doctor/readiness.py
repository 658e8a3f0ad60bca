"""Which accounts a run would stumble on."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

from settlement.accounts import sources
from settlement.accounts.accounts import SHARES_CUSTOMER, sharing_a_customer
from settlement.accounts.sources import Gathered
from settlement.billing.drafts import Unbillable
from settlement.billing.periods import Period
from settlement.billing.pricing import Pricing
from settlement.billing.tax import levy
from settlement.bills.bills import METHOD_IS_REPLACED
from settlement.config import Settings
from settlement.documents import exchange
from settlement.extras.doctor.payers import Payer
from settlement.ledger.sql import Row, Sql

_BATCH = 1000


@dataclass
class Readiness:
    """Each problem, with the accounts that have it."""

    accounts: int = 0
    unbillable: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    doubtful: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    payers: list[Payer] = field(default_factory=list)
    """Those that are going to be charged."""


async def of_accounts(sql: Sql, settings: Settings) -> Readiness:
    """Price this month for every account, and last month for those that it is still to bill."""
    today = (await sql.one("SELECT now()::date AS day")).day
    month, found, after = Period.of(today), Readiness(), ""
    if sharing := await sharing_a_customer(sql):
        found.doubtful[SHARES_CUSTOMER] = sorted(sharing)
    while accounts := await sql.all(
        f"""SELECT id, seller, country, collection, stripe_customer, payment_method, mandate, hold,
                {METHOD_IS_REPLACED} AS method_is_replaced,
                EXISTS (SELECT FROM subscriptions WHERE account = a.id) AS subscribed,
                EXISTS (SELECT FROM bills WHERE account = a.id AND period = %(last)s
                        AND inputs IS NOT NULL) AS pinned
            FROM accounts a WHERE id > %(after)s ORDER BY id LIMIT {_BATCH}""",
        last=str(month.previous),
        after=after,
    ):
        now = await sources.gather(sql, settings, str(month), [each.id for each in accounts])
        unpinned = [each.id for each in accounts if not each.pinned]
        before = await sources.gather(sql, settings, str(month.previous), unpinned)
        for account in accounts:
            try:
                months = (now[account.id], before.get(account.id))
                priced = [await _currency(sql, each, today) for each in months if each]
            except Unbillable as problem:
                found.unbillable[str(problem)].append(account.id)
            else:
                currencies = frozenset(filter(None, priced))
                if currencies and account.collection == "automatic":
                    found.payers.append(_payer(account, settings, currencies))
            for doubt in _doubts(account, settings):
                found.doubtful[doubt].append(account.id)
        found.accounts += len(accounts)
        after = accounts[-1].id
    return found


async def _currency(sql: Sql, gathered: Gathered | Unbillable, today: date) -> str | None:
    """Of the month's bill, if it has one."""
    if isinstance(gathered, Unbillable):
        raise gathered
    inputs = gathered.inputs
    levy(inputs.seller, inputs.customer)
    if (pricing := Pricing(inputs)).is_empty and not pricing.is_subscribed:
        return None
    draft = pricing.draft()
    if why := await exchange.objection(sql, inputs, draft, today):
        raise Unbillable(why)
    return draft.currency


def _payer(account: Row, settings: Settings, currencies: frozenset[str]) -> Payer:
    is_indian = settings.sellers[account.seller].country == "IN"
    return Payer(
        account.id,
        account.seller,
        account.stripe_customer,
        method=None if account.method_is_replaced else account.payment_method,
        mandate=None if account.method_is_replaced else account.mandate,
        currencies=currencies,
        is_indian_export=is_indian and account.country != "IN",
    )


def _doubts(account: Row, settings: Settings) -> Iterator[str]:
    if not account.subscribed:
        yield "No subscription, so nothing is billed. Import one if that isn't meant."
    if account.hold is not None:
        yield "On hold, so nothing is charged until `settlement release`."
    seller = settings.sellers.get(account.seller)
    if account.collection == "invoice" and seller and not seller.bank_details:
        yield f"It pays on terms, and [sellers.{account.seller}] has no bank_details to print."
