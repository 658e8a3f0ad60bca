"""What a month would come to. Nothing is stored, sent or numbered, and the model isn't asked."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from settlement.accounts import sources
from settlement.accounts.accounts import SHARES_CUSTOMER, check_exists, sharing_a_customer
from settlement.accounts.sources import Candidate, Gathered
from settlement.billing import endings
from settlement.billing.drafts import Draft, Unbillable
from settlement.billing.inputs import Inputs
from settlement.billing.money import spoken
from settlement.billing.periods import Period, day_in
from settlement.billing.pricing import Pricing
from settlement.bills import bills
from settlement.bills.bills import Bill
from settlement.config import Settings
from settlement.documents import exchange
from settlement.ledger.sql import Database, Sql


@dataclass(frozen=True)
class Preview:
    account: str
    draft: Draft | None
    """None if it can't be billed, or has nothing to pay. The flags say why."""
    flags: tuple[str, ...]
    last_month_minor: int | None = None
    subscribed: bool = True


async def preview(
    database: Database, settings: Settings, period: Period | str, account: str | None = None
) -> AsyncIterator[Preview]:
    """A bill that is already pinned shows as it was pinned."""
    period = str(period)
    async with database.snapshot() as sql:
        if account:
            await check_exists(sql, account)
        today = (await sql.one("SELECT now()::date AS day")).day
        sharing = await sharing_a_customer(sql)
        async for batch in sources.candidates(sql, settings, period, account):
            accounts = [each.account for each in batch]
            pinned = await bills.of_month(sql, period, accounts)
            gathered = await sources.gather(sql, settings, period, accounts)
            before = {} if day_in(period) else await _last_month(sql, period, accounts)
            for each in batch:
                bill = pinned.get(each.account)
                try:
                    inputs = _inputs(bill, gathered[each.account])
                    shown = _priced(settings, inputs, bill, before)
                    more = (SHARES_CUSTOMER,) * (each.account in sharing)
                    if shown.draft and not (bill and bill.collection and not bill.unwinding):
                        why = await exchange.objection(sql, inputs, shown.draft, today)
                        more += (why,) * bool(why)
                    if shown.draft or shown.flags:
                        yield replace(shown, flags=shown.flags + more)
                except Unbillable as problem:
                    yield _unbillable(each, problem)


def _unbillable(candidate: Candidate, problem: Unbillable) -> Preview:
    return Preview(candidate.account, None, (str(problem),), subscribed=candidate.subscribed)


def _inputs(bill: Bill | None, gathered: Gathered | Unbillable) -> Inputs:
    if bill and bill.is_pinned and not bill.unwinding:
        return bill.inputs
    if isinstance(gathered, Unbillable):
        raise gathered
    if bill and bill.unwinding:  # As `rebill` would find it.
        history = gathered.inputs.history
        billed = tuple(each for each in history.billed if each.bill_id != bill.id)
        months = {name: kept for name, kept in history.months.items() if name != bill.period}
        noted = tuple(each for each in history.noted if not each.overlaps(gathered.inputs.month))
        history = history.model_copy(update={"billed": billed, "months": months, "noted": noted})
        return gathered.inputs.model_copy(update={"history": history})
    return gathered.inputs


def _priced(
    settings: Settings, inputs: Inputs, bill: Bill | None, before: dict[tuple[str, str], int]
) -> Preview:
    flags = [] if inputs.day else list(endings.of_month(inputs))
    if bill and bill.is_priced and not bill.unwinding:
        draft = bill.draft
    else:
        pricing = Pricing(inputs)
        if not pricing.is_subscribed and any(account == inputs.account for account, _ in before):
            flags.append("It was billed last month, and has no subscription in this one.")
        if not (bill or pricing.is_due or (inputs.usage and not pricing.is_subscribed)):
            return Preview(inputs.account, None, (*pricing.warnings(), *flags), subscribed=False)
        draft = pricing.draft()
        if inputs.notes:
            flags.append("It has a note, which the run will read. The amount may change.")
    if bill and bill.unwinding:
        flags.append("Its bill was cancelled. This is what `settlement rebill` would charge.")
    last_minor = before.get((inputs.account, draft.currency))
    if last_minor is not None:
        change_minor = draft.total_minor - last_minor
        if abs(change_minor) * 100 > settings.preview.swing_percent * abs(last_minor):
            direction = "up" if change_minor > 0 else "down"
            flags.append(
                f"Big swing: {direction} from {spoken(last_minor, draft.currency)} last month."
            )
    return Preview(inputs.account, draft, (*draft.warnings, *draft.doubts, *flags), last_minor)


async def _last_month(sql: Sql, period: str, accounts: list[str]) -> dict[tuple[str, str], int]:
    rows = await sql.all(
        """SELECT account, currency, total_minor FROM bills
           WHERE period = %(period)s AND account = ANY(%(accounts)s)
             AND total_minor IS NOT NULL AND unwinding IS NULL""",
        period=str(Period.parse(period).previous),
        accounts=accounts,
    )
    return {(row.account, row.currency): row.total_minor for row in rows}
