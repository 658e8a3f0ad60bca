"""Credit notes for service that now costs less than was billed. A run works them out itself."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from logging import getLogger

from settlement.accounts import agreements, changes, sources
from settlement.billing.credits import with_tax
from settlement.billing.differences import Difference
from settlement.billing.drafts import Unbillable
from settlement.billing.items import Item
from settlement.billing.money import spoken
from settlement.billing.periods import is_opening
from settlement.billing.pricing import Pricing
from settlement.bills import approval, bills, record
from settlement.bills.bills import Bill
from settlement.books import journal
from settlement.config import Settings
from settlement.corrections import credit_notes, elsewhere, limits, refunds
from settlement.corrections.refunds import Ticket
from settlement.documents import documents
from settlement.errors import SettlementError
from settlement.ledger import leases
from settlement.ledger.sql import Database, Sql
from settlement.payments import opening

log = getLogger(__name__)

_MOST_NOTICES = 10
_WAITING = "corrects IS NOT NULL AND r.state = 'awaiting_approval' AND b.account = %(account)s"


@dataclass(frozen=True)
class Reduction:
    """What one invoice is to give back."""

    pricing: Pricing
    bill: Bill
    differences: list[Difference]
    amount_minor: int
    """With tax, and within what the invoice has left."""

    @property
    def payer(self) -> str:
        return "elsewhere" if is_opening(self.bill.period) else self.bill.id

    @property
    def items(self) -> list[Item]:
        return [item for each in self.differences for item in each.items_for(self.payer)]

    @property
    def reason(self) -> str:
        return "; ".join(part for each in self.differences for part in self._reasons(each))

    def _reasons(self, difference: Difference) -> Iterator[str]:
        yield from difference.reasons()
        if (share_minor := difference.shares[self.payer]) < -difference.amount_minor:
            yield f"{spoken(share_minor, self.bill.currency)} of that is against this invoice"


async def credit_all(
    database: Database, settings: Settings, period: str, account: str | None = None
) -> None:
    """Give a credit note, or ask for one, wherever a change has reduced what was billed.

    Safe to repeat: a credit note's items count as billed, so it leaves no difference behind.
    """
    async with database.session() as sql:
        await changes.drop_harmless(sql)
        changed = await changes.outstanding(sql)
    await credit(database, settings, period, [e for e in changed if account in (None, e.account)])


async def credit(
    database: Database, settings: Settings, period: str, changed: list[changes.Changed]
) -> None:
    for each in changed:
        try:
            async with database.transaction() as sql:
                await _credit(sql, settings, each, period)
        except Unbillable:  # Its bill is held with the reason, and the next run looks again.
            continue
        except documents.CannotIssue as problem:
            log.warning("%s is owed a credit note. %s", each.account, problem)


async def look(sql: Sql, settings: Settings, account: str, period: str = "") -> Pricing:
    """Price the account against its bills, as far as the runs have reached, or `period` does."""
    period = await sources.furthest(sql, period)
    gathered = await sources.gather_one(sql, settings, period, account, is_bill=False)
    return Pricing(gathered.inputs)


async def _credit(sql: Sql, settings: Settings, changed: changes.Changed, period: str) -> None:
    account = changed.account
    await _lock(sql, account)
    pricing = await look(sql, settings, account, period)
    record.unbilled(sql, pricing)
    waiting = await refunds.select(sql, _WAITING, account=account)
    stand_ins = [await elsewhere.stand_in(sql, pricing, e, waiting) for e in pricing.owed_elsewhere]
    due = {e: await _reduction(sql, pricing, e, waiting) for e in (*pricing.to_credit, *stand_ins)}
    asked = set()
    for ticket in waiting:
        if (found := due.get(ticket.bill_id)) and found.amount_minor == ticket.amount_minor:
            asked.add(ticket.bill_id)
        else:
            await withdraw(sql, ticket)

    in_all = Counter[str]()
    for each in due.values():
        in_all[each.bill.currency] += each.amount_minor
    for bill_id in [name for name, each in due.items() if each.amount_minor and name not in asked]:
        # Each credit note changes what is left for the next.
        reduction = await _reduction(sql, pricing, bill_id, waiting)
        await _open(sql, settings, reduction, in_all[reduction.bill.currency])
        pricing = await look(sql, settings, account, period)
    history = pricing.inputs.history
    is_new = period not in (*history.months, *history.unseen)  # Then its own bill needs no mark.
    has_more = any(e.amount_minor > 0 and not (is_new and _is_of(e, period)) for e in pricing.taken)
    if pricing.is_settled and not has_more:
        changes.clear(sql, changed)


def _is_of(difference: Difference, period: str) -> bool:
    return difference.is_own and not difference.billed and str(difference.group.month) == period


async def _lock(sql: Sql, account: str) -> None:
    """The bills in the order that a worker takes them, and then the account."""
    chosen = "FROM bills WHERE account = %(account)s AND unwinding IS NULL ORDER BY period"
    for row in await sql.all(f"SELECT id {chosen}", account=account):
        await leases.lock(sql, row.id)
    sql.queue(f"SELECT {chosen} FOR NO KEY UPDATE", account=account)
    journal.lock_account(sql, account)


async def _reduction(sql: Sql, pricing: Pricing, bill_id: str, waiting: list[Ticket]) -> Reduction:
    bill, differences = await bills.load(sql, bill_id), pricing.to_credit.get(bill_id, [])
    if is_opening(bill.period):
        differences = elsewhere.stands_for(bill, pricing)
        return Reduction(pricing, bill, differences, bill.total_minor if differences else 0)
    invoice, *notes = await documents.of_bill(sql, bill_id)
    net_minor, gross_minor = (
        sum(each.shares[bill_id] for each in differences if each.group.includes_tax == includes_tax)
        for includes_tax in (False, True)
    )
    earlier = [note.draft for note in notes]
    total_minor = gross_minor + (net_minor and with_tax(invoice.draft, earlier, net_minor))
    own = next((each.id for each in waiting if each.bill_id == bill_id), "")
    left_minor = await limits.creditable(sql, bill, own)
    return Reduction(pricing, bill, differences, max(min(total_minor, left_minor), 0))


async def _open(sql: Sql, settings: Settings, reduction: Reduction, in_all_minor: int) -> None:
    """Issue its credit note, unless a person must approve that."""
    bill, differences = reduction.bill, reduction.differences
    if not reduction.amount_minor:
        return
    earlier = await refunds.of_bill(sql, bill.id)
    kind = "usage" if all(each.group.cadence == "arrears" for each in differences) else "fees"
    ticket = await refunds.open_ticket(
        sql,
        f"{bill.invoice}-{kind}-{sum(bool(each.corrects) for each in earlier) + 1}",
        bill.id,
        reduction.amount_minor,
        by=approval.POLICY,
        why=reduction.reason,
        moves_money=False,
        corrects=kind,
    )
    noun = "credit note" if in_all_minor == ticket.amount_minor else "account's credit in this run"
    doubts = [
        settings.approval.refund_question(in_all_minor, bill.currency, proposed=False, noun=noun),
        *(why for each in differences for why in reduction.pricing.doubts_about(each)),
        *(_same_money(ticket, each) for each in earlier if not each.corrects and each.noted_minor),
    ]
    if is_opening(bill.period):
        doubts.insert(0, await elsewhere.question(sql, bill, differences[0]))
    question = " ".join(filter(None, doubts))
    if await approval.seek(sql, settings.approval, ticket.subject, question):
        await refunds.set_state(sql, ticket.id, "awaiting_approval")
    else:
        await _issue(sql, settings, ticket, reduction)


def _same_money(ticket: Ticket, by_hand: Ticket) -> str:
    if not by_hand.credit_note and by_hand.state in ("requested", "failed", "refused"):
        return ""
    given, due = (spoken(each.amount_minor, each.currency) for each in (by_hand, ticket))
    return (
        f"{ticket.invoice} has had a {by_hand.noun} of {given} ({by_hand.ticket}), which may be "
        f"the same money as this {due}."
    )


async def _issue(sql: Sql, settings: Settings, ticket: Ticket, reduction: Reduction) -> None:
    if is_opening(reduction.bill.period):
        opening.post_paid(sql, reduction.bill)
    await credit_notes.issue(sql, settings, ticket)
    if note := await documents.caused_by(sql, ticket.id):
        record.issue(sql, reduction.bill, reduction.items, note.draft, cause=ticket.id)
    if is_opening(reduction.bill.period):
        await opening.set_off(sql, reduction.bill, cause=ticket.id)
    agreements.decide_reach(sql, reduction.pricing.reaching(reduction.differences), "term")


async def of_ticket(sql: Sql, settings: Settings, ticket: Ticket) -> Reduction | None:
    """What a waiting ticket is for, unless that has changed. Hold its bill's lock."""
    account = (await bills.load(sql, ticket.bill_id)).account
    journal.lock_account(sql, account)
    found = await _reduction(sql, await look(sql, settings, account), ticket.bill_id, [ticket])
    return found if found.amount_minor == ticket.amount_minor else None


async def approve(sql: Sql, settings: Settings, ticket: Ticket) -> None:
    if (reduction := await of_ticket(sql, settings, ticket)) is None:
        raise SettlementError("The amount has changed again. Run the month, then look again.")
    await _issue(sql, settings, ticket, reduction)


async def withdraw(sql: Sql, ticket: Ticket) -> None:
    await refunds.set_state(sql, ticket.id, "refused", "The amount has changed again.")
    await leases.wake(sql, ticket.id)


async def reject(sql: Sql, settings: Settings, ticket: Ticket) -> None:
    """Record a rejected reduction as settled, so that no run asks again."""
    if reduction := await of_ticket(sql, settings, ticket):
        items = [each.but(source="rejected") for each in reduction.items]
        record.settle(sql, reduction.bill.account, items, reduction.bill.id)


async def mention_unbilled(database: Database, settings: Settings, period: str) -> None:
    """After a run: the increases that have no bill to go on yet."""
    notices = []
    async with database.session() as sql:
        for changed in await changes.outstanding(sql):
            try:
                pricing = await look(sql, settings, changed.account, period)
            except Unbillable as problem:
                notices.append(f"{changed.account}: it has changed, and can't be priced. {problem}")
                continue
            notices += [
                f"{changed.account}: {each.spoken} more for {each.name} waits for its next bill."
                for each in pricing.differences
                if each.amount_minor > 0 and each.billed
            ]
    for notice in notices[:_MOST_NOTICES]:
        log.warning("%s", notice)
    if notices[_MOST_NOTICES:]:
        log.warning("%s more corrections wait for a bill.", len(notices) - _MOST_NOTICES)
