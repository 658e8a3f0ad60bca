"""Hand a card's form to the operation that the command line would use, and say what came of it."""

from dataclasses import replace

from settlement.billing.inputs import Adjustment, AdjustmentKind
from settlement.billing.money import spoken, ungrouped
from settlement.billing.pricing import price
from settlement.bills import approval, bills
from settlement.corrections import refunds, tickets
from settlement.decisions import accounts, approvals, redraft, resolve, restore
from settlement.errors import SettlementError
from settlement.extras.dashboard import choices, overview
from settlement.extras.dashboard.additions import Form
from settlement.extras.dashboard.deciding import NEXT, Outdated
from settlement.extras.dashboard.previews import previewing
from settlement.extras.dashboard.site import Site, day_in
from settlement.gate import Signature, Target
from settlement.ledger.sql import Database
from settlement.reports import needs
from settlement.reports.needs import Need
from settlement.reports.preview import preview as work_out


async def carry_out(site: Site, target: Target, form: Form, signature: Signature) -> str:
    target, action = await named(site, target), form.get("action", "")
    entered = _adjustments(form)
    if entered and action != "adjust":
        raise SettlementError(
            "You have typed an adjustment, which that button would drop. Apply it, or clear it."
        )
    if form.get("need", "").startswith("approval:"):
        # Never None, which the operations take to mean "whichever draft there is now".
        draft = form.get("version", "")
        if action == "adjust":
            return await _adjust(site, target, form, signature, draft)
        return await _decide(site, target, action, signature, draft)
    need = await _unchanged_need(site, target, form)
    if action == "adjust":
        return await _adjust(site, target, form, signature, "")  # A held note has no draft.
    if not (choice := choices.buttons(need, site.added_cards).get(action)):
        raise SettlementError("That choice doesn't apply here. Use one of the buttons.")
    if cards := site.added_cards.get(need.kind):
        return await cards.press(need, signature, form)
    instead = await _choose(site, target, need, form, signature)
    return instead or f"Recorded for the {target}. {choice.result}"


async def named(site: Site, target: Target) -> Target:
    """So that no message calls a credit note a refund."""
    async with site.database.session() as sql:
        found = await refunds.select(sql, "ticket = %(t)s", t=target.ticket or "")
    return replace(target, noun=found[0].noun) if found else target


async def _decide(site: Site, target: Target, action: str, signature: Signature, draft: str) -> str:
    database, settings = site.database, site.workspace_now().settings
    if action == "approve":
        covered = await approvals.decide(
            database, settings, target, "approved", signature, draft=draft
        )
        return f"Approved the {target}: {covered} {NEXT}"
    async with database.snapshot() as sql:
        waiting = await choices.approval_of(sql, target)
        choice = waiting and (await choices.objections(sql, settings, waiting)).get(action)
    # The operation comes first, since it knows best why it is too late.
    if action == "reject_reading":
        await _reprice(site, database, target, signature, [], draft)
    elif action == "reject_discount":
        await approvals.limit_discount(database, settings, target, signature, draft=draft)
    elif action == "reject":
        await approvals.decide(database, settings, target, "rejected", signature, draft=draft)
    else:
        raise SettlementError("That choice doesn't apply here. Use one of the buttons.")
    return f"Recorded for the {target}. {choice.result if choice else ''}"


async def _choose(
    site: Site, target: Target, need: Need, form: Form, signature: Signature
) -> str | None:
    """Return what to say, if the choice's own words aren't enough."""
    database, workspace = site.database, site.workspace_now()
    match action := form["action"]:
        case "dismiss_note":
            after = await _reprice(site, database, target, signature, [], "")
            return f"Recorded for the {target}. {after}"
        case "revoke":
            await approvals.revoke(database, workspace.settings, target, signature)
        case "release":
            await accounts.set_hold(database, target.account, signature, held=False)
        case "redraft":
            await _redraft(site, target, form, signature)
        case "refund_again":
            await tickets.request(database, need.invoice or "", need.ticket or "", signature)
        case "restored":
            numbers = form.get("last_numbers", "").replace(",", " ").split()
            await restore.finish(database, workspace, signature, numbers)
            return f"Recorded that recovery is done. {NEXT}"
        case _:
            await resolve.resolve(
                database,
                workspace,
                need,
                action,
                signature,
                invoice=form.get("invoice", "").strip() or None,
                provider_id=form.get("provider_id", "").strip() or None,
            )
    if action == "resend":
        async with database.session() as sql:
            if await overview.mail_status(sql, need.subject) == "dropped":
                return f"The mail about the {target} is no longer true, so it won't be sent again."
    return None


async def _unchanged_need(site: Site, target: Target, form: Form) -> Need:
    async with site.database.snapshot() as sql:
        found = await needs.needs(sql, period=target.period, account=target.account)
    for need in found:
        if need.id == form.get("need"):  # It may have been dealt with, and have come back.
            if choices.version(need) != form.get("version"):
                raise SettlementError("That has changed since you looked at it. Look again.")
            return need
    raise Outdated("That has been dealt with since you looked. Look again.")


async def _redraft(site: Site, target: Target, form: Form, signature: Signature) -> None:
    settings, account, period = site.workspace_now().settings, target.account, target.period
    async with previewing(site.database, form) as preview:
        await redraft.redraft(preview.database, settings, account, period, signature)
        for each in [each async for each in work_out(preview.database, settings, period, account)]:
            if each.draft:
                preview.show("New total", each.draft.total_minor, each.draft.currency)
            preview.notes += each.flags


async def _adjust(site: Site, target: Target, form: Form, signature: Signature, draft: str) -> str:
    if not (entered := _adjustments(form)):
        raise SettlementError("Enter an adjustment first.")
    async with previewing(site.database, form) as preview:
        after = await _reprice(site, preview.database, target, signature, entered, draft)
        inputs = (await bills.find(preview.database.sql, target.account, target.period)).inputs
        plain, adjusted = price(inputs), price(inputs, entered)
        preview.show("With no adjustment", plain.total_minor, plain.currency)
        preview.show("New total", adjusted.total_minor, adjusted.currency)
        preview.notes += adjusted.warnings
    return f"Adjusted the {target}: {'; '.join(map(redraft.describe, entered))}. {after}"


async def _reprice(
    site: Site,
    database: Database,
    target: Target,
    signature: Signature,
    entered: list[Adjustment],
    draft: str,
) -> str:
    """Return what the bill now comes to, and whether the policy will ask about that."""
    settings, account, period = site.workspace_now().settings, target.account, target.period
    await redraft.adjust(database, settings, account, period, entered, signature, draft=draft)
    async with database.session() as sql:
        bill = await bills.find(sql, account, period)
    new = price(bill.inputs, entered)
    priced = replace(
        bill, total_minor=new.total_minor, currency=new.currency, draft_json=new.model_dump_json()
    )
    question = approval.question(settings.approval, priced)
    after = f"It will still need approval. {question}" if question else NEXT
    return f"It now comes to {spoken(new.total_minor, new.currency)}. {after}"


def _adjustments(form: Form) -> list[Adjustment]:
    found = []
    first, last = day_in(form, "waive_from"), day_in(form, "waive_to")
    if first or last:
        found.append(Adjustment(kind="waive_days", first_day=first, last_day=last or first))
    kinds: tuple[AdjustmentKind, ...] = ("percent_off", "amount_off", "change_plan", "change_seats")
    for kind in kinds:
        value, since = form.get(kind, "").strip(), day_in(form, f"{kind}_from")
        if value or since:
            value = value if kind == "change_plan" else ungrouped(value)
            value = value.removesuffix("%") if kind == "percent_off" else value
            found.append(Adjustment(kind=kind, value=value, first_day=since))
    if end := day_in(form, "end"):
        found.append(Adjustment(kind="end_subscription", last_day=end))
    return found
