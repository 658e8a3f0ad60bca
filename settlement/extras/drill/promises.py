"""The eight promises, checked for each account. Drills, controls and chaos share this one judge."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from providers.sandbox.records import Charge, Refund
from settlement.extras.drill import model
from settlement.extras.drill.cases import MODEL_CALLS_PER_BILL, SLOW_SECONDS, Case
from settlement.extras.drill.evidence import Evidence, Thread
from settlement.reports.needs import Need


@dataclass(frozen=True)
class Breach:
    promise: int
    account: str
    what: str

    def __str__(self) -> str:
        return f"Promise {self.promise}, {self.account}: {self.what}."


def check(
    evidence: Evidence, cases: Sequence[Case], in_doubt: Collection[str] = ()
) -> list[Breach]:
    """`in_doubt` has the kinds of effect that the faults could leave for a person to settle."""
    found = [Breach(2, "all accounts", what) for what in _numbers_run_on(evidence)]
    customers = {case.customer for case in cases}
    found += [
        Breach(1, str(charge.customer), "charged, and is not a customer")
        for charge in evidence.records.paid
        if charge.customer not in customers
    ]
    for case in cases:
        own = evidence.about(case)
        by_promise = (
            _charged_once(case, own),
            _invoiced_once(case, own),
            _refunded_once(case, own),
            _mailed_once(case, own),
            _stays_spent(case, own),
            _nothing_lost(case, own, in_doubt),
        )
        for promise, breaches in enumerate(by_promise, 1):
            found += [Breach(promise, case.account, what) for what in breaches]
        # Money that moved twice is missing from the books too, which would say nothing new.
        if not any(each.account == case.account and each.promise in (1, 3) for each in found):
            found += [Breach(7, case.account, what) for what in _books_agree(case, own)]
            found += [Breach(8, case.account, what) for what in _costs_its_contract(case, own)]
    return found


def _charged_once(case: Case, own: Evidence) -> Iterator[str]:
    paid = own.records.paid
    cancelled = {bill.id for bill in _threads(own, "bill") if bill.state == "cancelled"}
    uncancelled = [charge for charge in paid if _bill_of(charge) not in cancelled]
    if len(uncancelled) > 1 or _repeats([_bill_of(charge) for charge in paid]):
        yield f"charged {len(paid)} times"
    if case.card == "none" and own.records.intents:
        yield "it pays on terms, and Stripe was asked to charge it"
    for charge in paid:
        if (charge.amount_minor, charge.currency) != (case.due_minor, "GBP"):
            yield f"charged {charge.amount_minor} {charge.currency}, not {case.due_minor} GBP"
        if _bill_of(charge) in cancelled and _refunded(own, charge) < charge.amount_minor:
            yield "the payment for a cancelled bill was kept"


def _numbers_run_on(evidence: Evidence) -> Iterator[str]:
    for kind in ("invoice", "credit_note"):
        numbers = sorted(each.sequence for each in evidence.documents if each.kind == kind)
        if numbers != list(range(1, len(numbers) + 1)):
            yield f"the {kind} numbers have a gap or a repeat"


def _invoiced_once(case: Case, own: Evidence) -> Iterator[str]:
    for changed in set(own.seen_earlier) - set(own.documents):
        yield f"{changed.number} changed after it was issued"
    for bill in _threads(own, "bill"):
        documents = [each for each in own.documents if each.bill_id == bill.id]
        invoices = [each for each in documents if each.kind == "invoice"]
        if len(invoices) > 1 or (not invoices and bill.state in ("paid", "unpaid")):
            yield f"{len(invoices)} invoices for one bill"
        for invoice in invoices:
            if invoice.total_minor != case.total_minor:
                yield f"{invoice.number} is for {invoice.total_minor}, not {case.total_minor}"
            credited = sum(abs(each.total_minor) for each in documents if each.kind != "invoice")
            refunded = sum(_refunded(own, c) for c in own.records.paid if _bill_of(c) == bill.id)
            owed = invoice.total_minor if bill.state == "cancelled" else refunded
            if bill.finished and credited != owed and not case.leaves_early:
                yield f"{invoice.number} has credit notes for {credited}, not {owed}"
        for mail in own.records.mails:
            is_its_receipt = mail.key == f"{bill.id}/receipt"
            if is_its_receipt and not any(each.number in mail.subject for each in invoices):
                yield "a receipt names an invoice that is not its bill's"


def _refunded_once(case: Case, own: Evidence) -> Iterator[str]:
    for charge in own.records.paid:
        if _refunded(own, charge) > charge.amount_minor:
            yield "refunded more than was paid"
    threads = {thread.id: thread for thread in own.threads}
    made = [refund for refund in own.records.refunds if refund.status != "failed"]
    for thread_id in _repeats([_thread_of(refund) for refund in made]):
        yield f"{thread_id} was refunded more than once"
    for refund in made:
        thread = threads.get(_thread_of(refund))
        if thread is None or thread.state == "refused" or not (thread.ticket or case.cancel):
            yield "a refund was made that was not granted"
        elif thread.ticket and refund.amount_minor != case.tickets[thread.ticket]:
            yield f"{thread.ticket} was refunded {refund.amount_minor}, which was not asked for"


def _mailed_once(case: Case, own: Evidence) -> Iterator[str]:
    mails = own.records.mails
    for key in _repeats([mail.key or "" for mail in mails]):
        yield f"the {key.rpartition('/')[2]} was sent more than once"
    notices = len({mail.key for mail in mails if mail.kind == "payment_failed"})
    declines = sum(charge.status == "failed" for charge in own.records.charges)
    if notices > declines:
        yield f"told of {notices} failed payments, and {declines} failed"
    clearing_seconds = SLOW_SECONDS if case.card == "slow" else 0
    for mail in mails:
        if (
            mail.kind == "receipt"
            and case.card != "none"
            and not any(
                mail.key == f"{_bill_of(charge)}/receipt"
                and mail.at >= charge.at + clearing_seconds
                for charge in own.records.paid
            )
        ):
            yield "a receipt was sent before the payment succeeded"


def _stays_spent(case: Case, own: Evidence) -> Iterator[str]:
    readers = len(_threads(own, "bill")) if case.note else 0
    readers += len(case.tickets) if case.refunds_by_message else 0
    if (calls := len(own.records.model_calls)) > (allowed := readers * MODEL_CALLS_PER_BILL):
        yield f"{calls} model calls on a budget of {allowed}"
    acted_on = {*map(_bill_of, own.records.charges), *map(_thread_of, own.records.refunds)}
    for thread in own.threads:
        if thread.approvals > 1:
            yield f"{thread.id} had to be approved {thread.approvals} times"
        needs_approval = case.needs_approval(thread.ticket) if thread.ticket else case.note
        if needs_approval and thread.id in acted_on and not thread.approvals:
            yield f"money moved for {thread.id} without approval"


def _nothing_lost(case: Case, own: Evidence, in_doubt: Collection[str]) -> Iterator[str]:
    for need in own.needs:
        if not (need.reason and need.commands):
            yield f"{need.id} waits without a reason and a command"
        elif not _takes_a_person(case, own, need, in_doubt):
            yield f"a person is asked for no good reason: {need.reason.rstrip('.')}"
    yield from _mail_went(case, own)
    yield from _money_moved(case, own) if case.card != "none" else ()
    if any(need.kind != "mail" for need in own.needs):
        return  # The rest of its story waits behind that.
    bills = _threads(own, "bill")
    states = [bill.state for bill in bills]
    if states != (expected := ["cancelled"] * case.rebill + [case.ending]):
        yield f"its bills are {states}, not {expected}"
    for thread in own.threads:
        if not thread.finished and thread.state != "unpaid":
            yield f"{thread.id} is unfinished, and nobody is told"
    if not case.cancel:
        yield from _tickets_answered(case, own)


def _takes_a_person(case: Case, own: Evidence, need: Need, in_doubt: Collection[str]) -> bool:
    if need.kind == "held":
        spent = [t.model_calls for t in own.threads if t.id == need.thread_id]
        is_spent = need.cause == "budget" and spent == [MODEL_CALLS_PER_BILL]
        return is_spent or need.cause == case.note == "rejected"
    if need.kind == "unknown" and need.cause in ("refund", "refund_rest"):
        if any(_thread_of(refund) == need.thread_id for refund in own.records.refunds):
            return False  # Stripe could have been asked.
        met_a_500 = any(
            request.status == 500 and (request.key or "").startswith(f"{need.subject}/")
            for request in own.records.requests
        )
        return met_a_500 or need.cause in in_doubt
    if need.kind == "mail" and case.cancel and need.cause != "credit_note":
        return True  # A cancel forbids the resend that would have settled it.
    kind = "invoice_mail" if need.cause == "invoice" else need.cause
    return need.kind in ("mail", "unknown") and kind in in_doubt


def _mail_went(case: Case, own: Evidence) -> Iterator[str]:
    accounted_for = {mail.key for mail in own.records.mails} | {need.subject for need in own.needs}
    owed = {
        "paid": "receipt",
        "unpaid": "failure-1/payment_failed",
        "refunded": "credit_note",
    }
    held_up = {need.thread_id for need in own.needs if need.kind == "unknown"}
    for thread in own.threads:
        mail = None if thread.id in held_up else owed.get(thread.state or "")
        if mail and f"{thread.id}/{mail}" not in accounted_for:
            yield f"the {mail} of {thread.id} was never sent, and nobody is told"
        if case.card == "none" and thread.state == "paid":
            for mail in ("issued/invoice_mail", "reminder-0/reminder"):
                if f"{thread.id}/{mail}" not in accounted_for:
                    yield f"the {mail} of {thread.id} was never sent, and nobody is told"


def _money_moved(case: Case, own: Evidence) -> Iterator[str]:
    moved = {*map(_bill_of, own.records.paid)}
    moved |= {_thread_of(each) for each in own.records.refunds if each.status == "succeeded"}
    for thread in own.threads:
        is_credit = case.leaves_early and thread.ticket
        if thread.state in ("paid", "refunded") and thread.id not in moved and not is_credit:
            yield f"{thread.id} is called {thread.state}, and Stripe has no such thing"
    cancelled = {bill.id for bill in _threads(own, "bill") if bill.state == "cancelled"}
    for intent in own.records.intents:
        is_open = intent.latest_charge and intent.status not in ("succeeded", "canceled")
        if is_open and intent.metadata.get("settlement_bill") in cancelled:
            yield "the payment for a cancelled bill could still succeed"


def _tickets_answered(case: Case, own: Evidence) -> Iterator[str]:
    states = {thread.ticket: thread.state for thread in _threads(own, "refund")}
    left_minor = case.due_minor - sum(refund.amount_minor for refund in own.records.refunds)
    for ticket, amount_minor in case.tickets.items():
        # A message that the model failed to read is refused too, with what to do instead.
        may_refuse = amount_minor > left_minor or case.refunds_by_message
        if (state := states.get(ticket)) != "refunded" and not (state == "refused" and may_refuse):
            yield f"the refund {ticket} is {state or 'missing'}"


def _books_agree(case: Case, own: Evidence) -> Iterator[str]:
    said = defaultdict(int, own.statements.get(case.account, {}))
    paid = model.out_of_pocket(case.customer, own.records)
    if case.card == "none" and any(thread.state == "paid" for thread in own.threads):
        paid += case.due_minor
    yield from model.check_statement(said, paid, granted=case.total_minor - case.due_minor)
    for name, kind in (("invoiced", "invoice"), ("credited", "credit_note")):
        issued = sum(abs(each.total_minor) for each in own.documents if each.kind == kind)
        if said[name] != issued:
            yield f"its statement has {said[name]} {name}, and its documents {issued}"


def _costs_its_contract(case: Case, own: Evidence) -> Iterator[str]:
    """Once nothing waits, and unless a person has given something up or back."""
    if case.tickets or case.ending == "cancelled" or any(n.kind != "mail" for n in own.needs):
        return
    billed_minor = sum(
        each.total_minor if each.kind == "invoice" else -abs(each.total_minor)
        for each in own.documents
    )
    if own.documents and billed_minor != (due_minor := case.total_minor - case.credit_minor):
        yield f"it has been billed {billed_minor} in all, and its contract costs {due_minor}"


def _threads(own: Evidence, kind: str) -> list[Thread]:
    return [thread for thread in own.threads if thread.kind == kind]


def _bill_of(charge: Charge) -> str:
    return charge.metadata.get("settlement_bill", "")


def _thread_of(refund: Refund) -> str:
    return refund.metadata.get("settlement_refund", "")


def _refunded(own: Evidence, charge: Charge) -> int:
    made = [refund for refund in own.records.refunds if refund.intent == charge.intent]
    return sum(refund.amount_minor for refund in made if refund.status != "failed")


def _repeats(names: list[str]) -> list[str]:
    return [name for name, times in Counter(names).items() if times > 1]
