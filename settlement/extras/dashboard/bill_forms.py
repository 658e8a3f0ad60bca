"""The forms on a bill's page. Each shows what the customer would then owe, and is confirmed."""

from settlement.billing.money import spoken
from settlement.bills import bills
from settlement.bills.bills import Bill
from settlement.config import Settings
from settlement.corrections import refunds
from settlement.decisions import paperwork, transfers
from settlement.errors import AlreadyRecorded, SettlementError
from settlement.extras.dashboard.additions import Form
from settlement.extras.dashboard.deciding import Outdated
from settlement.extras.dashboard.previews import Preview, previewing
from settlement.extras.dashboard.site import Site, day_in
from settlement.gate import Signature, Target
from settlement.ledger import leases


async def carry_out(site: Site, target: Target, form: Form, signature: Signature) -> str:
    settings = site.workspace_now().settings
    if not (work := _FORMS.get(form.get("action", ""))):
        raise SettlementError("That choice doesn't apply here. Use one of the buttons.")
    async with previewing(site.database, form) as preview:
        sql = preview.database.sql
        bill_id = (await bills.find(sql, target.account, target.period)).id
        await leases.lock(sql, bill_id)
        before = await bills.lock(sql, bill_id)
        if form.get("version") != before.next_cause:
            raise Outdated(
                "This form is out of date: the bill has been paid, credited or changed since you "
                f"opened it. It has {spoken(before.position.owed, before.currency)} left to pay."
            )
        news = await work(preview, settings, before, form, signature)
        show_change(preview, before, await bills.load(sql, bill_id))
    return news


def show_change(preview: Preview, before: Bill, after: Bill) -> None:
    preview.show(f"Owed on {before.invoice} now", before.position.owed, before.currency)
    preview.show(f"Owed on {before.invoice} afterwards", after.position.owed, after.currency)
    if (after.balance_minor or 0) != (before.balance_minor or 0):
        preview.show("Their credit afterwards", -(after.balance_minor or 0), after.currency)


async def _record(
    preview: Preview, settings: Settings, bill: Bill, form: Form, signature: Signature
) -> str:
    reference, sql = form.get("reference", ""), preview.database.sql
    try:
        news = await transfers.record(
            preview.database,
            settings,
            Target(bill.account, bill.period),
            reference,
            signature,
            amount=form.get("amount", "").strip() or None,
            withheld=form.get("withheld", "").strip() or None,
            fee=form.get("fee", "").strip() or None,
            day=day_in(form, "day"),
        )
    except AlreadyRecorded as repeat:
        news = str(repeat)
    paid_minor = (await bills.load(sql, bill.id)).position.received - bill.position.received
    if not paid_minor:  # A command takes a repeat for the same payment. A form may mean another.
        raise SettlementError(f"{news} Another payment needs another reference.")
    preview.show("Payment", paid_minor, bill.currency)
    return news


async def _reverse(
    preview: Preview, settings: Settings, bill: Bill, form: Form, signature: Signature
) -> str:
    target, reference = Target(bill.account, bill.period), form.get("reference", "")
    return await transfers.reverse(preview.database, settings, target, reference, signature)


async def _credit(
    preview: Preview, settings: Settings, bill: Bill, form: Form, signature: Signature
) -> str:
    invoice, amount, ticket = (form.get(n, "").strip() for n in ("number", "amount", "reference"))
    if await refunds.select(preview.database.sql, "ticket = %(ticket)s", ticket=ticket):
        raise Outdated(f"The ticket {ticket} has been used. Give another.")
    thread_id = await paperwork.credit_note(
        preview.database, settings, invoice, amount, ticket, signature
    )
    opened = await refunds.load(preview.database.sql, thread_id)
    preview.show("Credit note", opened.amount_minor, opened.currency)
    what = f"{spoken(opened.amount_minor, opened.currency)} off {invoice}"
    if opened.credit_note:
        return f"Credit note {opened.credit_note} takes {what}."
    preview.notes.append("It counts only once someone else has approved it.")
    return f"The credit note for {what} waits for someone else's approval."


_FORMS = {"record_payment": _record, "reverse_payment": _reverse, "credit_note": _credit}
