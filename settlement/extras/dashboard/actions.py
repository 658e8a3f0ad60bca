"""Hand a form to the operation that the command line would use, and say what came of it."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from typing import Literal

from settlement.billing.inputs import Adjustment, AdjustmentKind
from settlement.billing.money import spoken
from settlement.billing.pricing import price
from settlement.bills import approval, bills
from settlement.corrections import refunds, tickets
from settlement.decisions import approvals, paperwork, redraft, resolve, restore, transfers
from settlement.errors import SettlementError
from settlement.extras.dashboard import choices, overview
from settlement.extras.dashboard.site import Site
from settlement.gate import Overtaken, Signature, Target, check_repeat
from settlement.reports import needs
from settlement.reports.needs import Need

Form = Mapping[str, str]

NEXT = "The next run, or a worker, acts on it."
# What goes on the record for each action that isn't one of `resolve`'s.
_EVENTS = {
    "adjust": "adjusted",
    "dismiss_note": "note_dismissed",
    "redraft": "redrafted",
    "refund_again": "refund_requested",
    "revoke": "revoked",
}


async def carry_out(site: Site, target: Target, signature: Signature, form: Form) -> str:
    database, settings = site.database, site.workspace_now().settings
    # Never None, which the operations take to mean "whichever draft there is now".
    seen = form.get("version", "")
    match action := form.get("action", ""):
        case "approve" | "reject":
            ruling: Literal["approved", "rejected"] = (
                "approved" if action == "approve" else "rejected"
            )
            covered = await approvals.decide(
                database, settings, target, ruling, signature, draft=seen
            )
            held = "" if target.ticket else "It is held, and won't be charged."
            after = NEXT if action == "approve" else held
            return f"{ruling.capitalize()} the {target}: {covered} {after}"
        case "reject_reading":
            after = await _adjust(site, target, signature, [], seen)
            return f"Rejected the reading for the {target}. {after}"
        case "adjust":
            if not form.get("need", "").startswith("approval:"):  # A held note has no draft.
                await _unchanged_need(site, target, signature, form)
                seen = ""
            entered = _adjustments(form)
            after = await _adjust(site, target, signature, entered, seen)
            return f"Adjusted the {target}: {'; '.join(map(redraft.describe, entered))}. {after}"
        case "record_payment":
            return await transfers.record(
                database,
                settings,
                target,
                form.get("reference", ""),
                signature,
                amount=form.get("amount", "").strip() or None,
                withheld=form.get("withheld", "").strip() or None,
                day=_day(form, "day"),
            )
        case "reverse_payment":
            reference = form.get("reference", "")
            return await transfers.reverse(database, settings, target, reference, signature)
        case "credit_note":
            return await _credit(site, signature, form)
        case "resend_document":
            return await _resend(site, signature, form)
    return await _choose(site, target, signature, form)


async def _choose(site: Site, target: Target, signature: Signature, form: Form) -> str:
    database, settings, action = site.database, site.workspace_now().settings, form.get("action")
    need = await _unchanged_need(site, target, signature, form)
    async with database.session() as sql:
        refund = await refunds.find(sql, need.ticket) if need.ticket else None
    if not (choice := choices.buttons(need).get(action or "")):
        raise SettlementError("That choice doesn't apply here. Use one of the buttons.")
    after = ""
    if action == "dismiss_note":
        after = await _adjust(site, target, signature, [], "")
    elif action == "revoke":
        await approvals.revoke(database, settings, target, signature)
    elif action == "redraft":
        await redraft.redraft(database, settings, target.account, target.period, signature)
    elif action == "refund_again" and refund:
        await tickets.request(database, refund.invoice, refund.ticket, signature)
    elif action == "restored":
        numbers = form.get("last_numbers", "").replace(",", " ").split()
        await restore.finish(database, site.workspace_now(), signature, numbers)
        return f"Recorded that recovery is done. {NEXT}"
    else:
        await resolve.resolve(
            database,
            site.workspace_now(),
            need,
            choice.action,
            signature,
            invoice=form.get("invoice", "").strip() or None,
            provider_id=form.get("provider_id", "").strip() or None,
        )
    if action == "resend" and await _mail_status(site, need.thread_id or "") == "dropped":
        return f"The mail about the {target} is no longer true, so it won't be sent again."
    return f"Recorded for the {target}. {choice.result} {after}"


async def _unchanged_need(site: Site, target: Target, signature: Signature, form: Form) -> Need:
    async with site.database.snapshot() as sql:
        for need in await needs.needs(sql, period=target.period, account=target.account):
            if need.id == form.get("need"):  # It may have been dealt with, and have come back.
                target.check_seen(need.since.isoformat(), form.get("version", ""))
                return need
        action = form.get("action", "")
        if action == "adjust":
            what = "; ".join(map(redraft.describe, _adjustments(form)))
        else:
            what = "" if action in _EVENTS else action
        await check_repeat(sql, target, signature, _EVENTS.get(action, "resolved"), what)
    raise Overtaken("That has been dealt with since you looked. Look again.")


async def _adjust(
    site: Site, target: Target, signature: Signature, entered: list[Adjustment], seen: str
) -> str:
    """Return what the bill now comes to, and whether the policy will ask about that."""
    settings, account, period = site.workspace_now().settings, target.account, target.period
    await redraft.adjust(site.database, settings, account, period, entered, signature, draft=seen)
    async with site.database.session() as sql:
        bill = await bills.find(sql, account, period)
    draft = price(bill.inputs, entered)
    question = approval.question(
        settings.approval, replace(bill, total_minor=draft.total_minor, currency=draft.currency)
    )
    after = f"It will still need approval. {question}" if question else NEXT
    return f"It now comes to {spoken(draft.total_minor, draft.currency)}. {after}"


def _adjustments(form: Form) -> list[Adjustment]:
    found = []
    first, last = _day(form, "waive_from"), _day(form, "waive_to")
    if first or last:
        found.append(Adjustment(kind="waive_days", first_day=first, last_day=last or first))
    kinds: tuple[AdjustmentKind, ...] = ("percent_off", "amount_off", "change_plan", "change_seats")
    for kind in kinds:
        value, since = form.get(kind, "").strip(), _day(form, f"{kind}_from")
        if value or since:
            value = value.removesuffix("%") if kind == "percent_off" else value
            found.append(Adjustment(kind=kind, value=value, first_day=since))
    if end := _day(form, "end"):
        found.append(Adjustment(kind="end_subscription", last_day=end))
    if not found:
        raise SettlementError("Enter an adjustment first.")
    return found


async def _credit(site: Site, signature: Signature, form: Form) -> str:
    asked = (form.get(name, "").strip() for name in ("number", "amount", "reference"))
    invoice, amount, ticket = asked
    thread_id = await paperwork.credit_note(
        site.database, site.workspace_now().settings, invoice, amount, ticket, signature
    )
    async with site.database.session() as sql:
        opened = await refunds.load(sql, thread_id)
    what = f"{spoken(opened.amount_minor, opened.currency)} off {invoice}"
    if opened.credit_note:
        return f"Credit note {opened.credit_note} takes {what}."
    if opened.state == "refused":
        raise SettlementError(f"The ticket {ticket} was refused. {opened.detail}")
    return f"The credit note for {what} waits for someone else's approval."


async def _resend(site: Site, signature: Signature, form: Form) -> str:
    from settlement.extras.paperwork.decisions import resend

    number, to = form.get("number", ""), form.get("to", "").strip()
    thread_id = await resend(site.database, number, to or None, signature)
    whom = to or "the account's address"
    match await _mail_status(site, thread_id):
        case "pending" | "sending":
            return f"The next run, or a worker, sends {number} to {whom}."
        case "sent":
            return f"{number} has been sent to {whom} today, and goes only once a day."
    raise SettlementError(
        f"A copy of {number} for {whom} was tried today, and is in doubt, refused or dropped. "
        "See the timeline."
    )


async def _mail_status(site: Site, thread_id: str) -> str:
    async with site.database.session() as sql:
        return await overview.mail_status(sql, thread_id)


def _day(form: Form, field: str) -> date | None:
    text = form.get(field, "").strip()
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise SettlementError(f"{text[:40]!r} is not a day. Write it like 2026-10-03.") from None
