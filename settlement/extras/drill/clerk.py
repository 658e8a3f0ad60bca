"""The people in a drill. They go by what the database says, so they can be interrupted too."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from settlement.accounts import agreements
from settlement.accounts.agreements import Subscription
from settlement.agent.start import start_worker
from settlement.billing.money import plain
from settlement.billing.periods import Period
from settlement.config import Settings, Workspace
from settlement.corrections import reductions, tickets
from settlement.decisions import approvals, collection, transfers
from settlement.errors import SettlementError
from settlement.extras.drill.cases import LEAVING_DAY, MONTH, SIGNING_DAY, Case
from settlement.gate import Signature, Target
from settlement.ledger import leases
from settlement.ledger.sql import Database, Row

Decision = Callable[[], Awaitable[object]]

_SUPPORT = Signature("support-agent", "Asked for by the customer")
_APPROVER = Signature("finance-lead", "Checked")
_MOST_PASSES = 12


async def see_through(workspace: Workspace, cases: Sequence[Case]) -> None:
    """Run the day and the month, and make the decisions by turns, until none is left."""
    async with start_worker(workspace) as worker:
        for account in (case.account for case in cases if case.signs):
            await worker.open_month(SIGNING_DAY, account=account)
            await worker.work()
        await worker.open_month(Period.parse(MONTH))
        for _ in range(_MOST_PASSES):
            await worker.work()
            if not await attend(worker.database, workspace.settings, cases):
                return
    raise SettlementError("The same decisions are being asked for again and again.")


async def attend(database: Database, settings: Settings, cases: Sequence[Case]) -> int:
    """Make every decision that is due, and count them."""
    by_account = {case.account: case for case in cases}
    async with database.session() as sql:
        questions = await approvals.pending(sql)
        first_bills = await sql.all(
            """SELECT account, period, state, unwinding, steps,
                      (SELECT number FROM documents WHERE cause = b.id) AS invoice,
                      array(SELECT ticket FROM refunds WHERE bill_id = b.id) AS tickets
               FROM bills b JOIN threads USING (id)
               WHERE account NOT IN (SELECT account FROM bills WHERE revision > 1)"""
        )
        on_terms = await sql.all(
            """SELECT b.id, account, count(*) AS mails FROM bills b JOIN messages ON bill_id = b.id
               WHERE state = 'invoiced' GROUP BY 1
               HAVING bool_and(status NOT IN ('pending', 'sending'))"""
        )
        # One that has had only its invoice is looked at again, as the next day's run would.
        made = await leases.recheck(sql, [bill.id for bill in on_terms if bill.mails == 1])
    due = [_answer(database, settings, q, by_account[q.target.account]) for q in questions]
    for bill in first_bills:
        due += _requests(database, settings, bill, by_account[bill.account])
    for account in (bill.account for bill in on_terms if bill.mails > 1):
        due.append(
            partial(transfers.record, database, settings, Target(account, MONTH), "Bank", _APPROVER)
        )
    for decide in due:
        with suppress(SettlementError):  # A worker moved the bill on first. Look again next time.
            await decide()
            made += 1
    return made


def _answer(
    database: Database, settings: Settings, question: approvals.Approval, case: Case
) -> Decision:
    return partial(
        approvals.decide,
        database,
        settings,
        question.target,
        "rejected" if case.note == "rejected" else "approved",
        _APPROVER,
        draft=question.draft,
    )


async def _give_notice(database: Database, settings: Settings, account: str) -> None:
    """Store the end as an import would, and look for credit as the next run would."""
    async with database.transaction() as sql:
        ((row, row_id),) = (await agreements.load(sql, Subscription, [account])).items()
        ended = replace(row, last_day=LEAVING_DAY, inherits=())
        await agreements.replace(sql, Subscription, [row_id], [ended], None)
    await reductions.credit_all(database, settings, MONTH, account)


def _requests(database: Database, settings: Settings, bill: Row, case: Case) -> Iterator[Decision]:
    to_ask = {name: minor for name, minor in case.tickets.items() if name not in bill.tickets}
    if bill.unwinding:
        if case.rebill and bill.state == "cancelled":
            yield partial(collection.rebill, database, case.account, bill.period, _SUPPORT)
    elif case.leaves_early and bill.state == "paid" and not bill.tickets:
        yield partial(_give_notice, database, settings, case.account)
    elif to_ask and bill.state == "paid":
        for ticket, amount_minor in to_ask.items():
            ask = partial(tickets.request, database, bill.invoice, ticket, _SUPPORT)
            amount = plain(amount_minor, "GBP")
            if case.refunds_by_message:
                yield partial(ask, message=f"Please refund £{amount}. {case.signature}")
            else:
                yield partial(ask, amount=amount)
    elif case.cancel and (bill.steps if case.cancel == "begun" else bill.invoice):
        yield partial(collection.cancel, database, settings, case.account, bill.period, _SUPPORT)
