"""How `show` and `approvals` describe one bill."""

from datetime import UTC

from settlement.billing.drafts import Draft
from settlement.billing.money import spoken
from settlement.billing.wording import number
from settlement.cli.month_report import age, print_needs
from settlement.cli.output import STATE_STYLES, say, table
from settlement.decisions.approvals import Approval
from settlement.decisions.redraft import describe
from settlement.reports.timeline import Event, Story


def print_arithmetic(draft: Draft, balance_minor: int = 0) -> None:
    """Only what the customer may see, so that it can be pasted to them."""
    rows: list[tuple[str, int | None]] = []
    for sign, lines in ((1, draft.lines), (-1, draft.discounts)):
        if sign < 0 and lines:
            rows.append(("Subtotal", draft.subtotal_minor))
        for line in lines:
            rows.append((line.description, sign * line.amount_minor))
            rows += [(f"  {part}", None) for part in line.working.split("; ") if part]
    rows.append(("Before tax", draft.net_minor))
    rows += [(f"{tax.name} at {number(tax.percent)}%", tax.amount_minor) for tax in draft.taxes]
    rows.append(("Total", draft.total_minor))
    if balance_minor:
        rows.append(("Carried from earlier" if balance_minor > 0 else "Credit used", balance_minor))
        rows.append(("To pay", draft.total_minor + balance_minor))
    table(
        ("", f">{draft.currency}"),
        (
            (text, None if minor is None else spoken(minor, draft.currency)[4:])
            for text, minor in rows
        ),
    )
    if draft.tax_note:
        say(draft.tax_note)


def print_story(story: Story, *, in_detail: bool = False) -> None:
    bill, summary = story.bill, story.summary
    revision = f", revision {bill.revision}" if bill.revision > 1 else ""
    invoice = f", invoice {bill.invoice}" if bill.invoice else ""
    say(f"{summary.name}: {bill.period}{revision}{invoice}", "bold")
    if bill.is_priced:
        print_arithmetic(bill.draft, bill.collection.balance_minor if bill.collection else 0)
    if any(each.number != bill.invoice or each.sign < 0 for each in story.service):
        say()
        rows = ((each.what, each.days, each.amount, each.where) for each in story.service)
        table(("Service", "Days", ">Amount", "On"), rows)
    say()
    say(
        f"State: {summary.state}. {summary.reason or ''}".strip(),
        STATE_STYLES.get(summary.state),
    )
    if summary.owed_minor and summary.owed_minor > 0:
        say(f"Owed: {spoken(summary.owed_minor, bill.currency)}")
    if summary.receipt:
        say(f"Receipt: {summary.receipt}")
    for ticket in story.refunds:
        amount = spoken(ticket.amount_minor, ticket.currency)
        state = ticket.state if ticket.moves_money else ticket.credit_note or ticket.state
        name = f"{ticket.noun.capitalize()} {ticket.ticket}"
        say(f"{name}: {amount}, {state}. {ticket.detail}".strip())
    for note in bill.inputs.notes if bill.is_pinned else ():
        say(f"Note: {note}")
    if reading := bill.reading:
        found = "; ".join(map(describe, reading.adjustments)) or "no adjustment"
        say(f"Read by {reading.by or reading.model}: {found}")
    for warning in bill.draft.warnings if bill.is_priced else ():
        say(warning, "yellow")
    say()
    if events := story.events(in_detail=in_detail):
        told = (_row(each, in_detail=in_detail) for each in events)
        table(("When (UTC)", ">Amount", "What"), told)
    print_needs(story.needs)


def _row(event: Event, *, in_detail: bool) -> tuple[str | None, ...]:
    notes = [event.person and f"by {event.person}"]
    if in_detail:
        lost = event.detail if event.event == "taken_over" else None
        worker = f"worker {event.worker}" if event.worker else None
        notes += [worker, lost, event.key, event.provider_id]
    aside = ", ".join(filter(None, notes))
    amount = None
    if event.amount_minor is not None and event.currency:
        amount = spoken(event.amount_minor, event.currency)
    text = f"{event.text} ({aside})" if aside else event.text
    return f"{event.at.astimezone(UTC):%Y-%m-%d %H:%M:%S}", amount, text


def print_approval(approval: Approval) -> None:
    target, amount = approval.target, spoken(approval.amount_minor, approval.currency)
    what = f"{approval.refund.noun} {target.ticket}, {amount}" if approval.refund else amount
    say(f"{target.account} {target.period}: {what} ({approval.name})", "bold")
    say(
        f"  Waiting {age(approval.requested_at).replace('just', 'since just')}. {approval.question}"
    )
    if refund := approval.refund:
        say(f"  Asked for by {refund.requested_by}, on {refund.invoice}. {refund.reason}".rstrip())
    for note in approval.notes:
        say(f"  {'Message' if refund else 'Note'}: {' '.join(note.split())}")
    for adjustment in approval.adjustments:
        quote = f' (from "{adjustment.quote}")' if adjustment.quote else ""
        say(f"  Read by {approval.read_by}: {describe(adjustment)}{quote}")
    if approval.without_reading_minor is not None:
        without = spoken(approval.without_reading_minor, approval.currency)
        say(f"  With this reading {amount}; without it {without}.")
    elif approval.read_by:
        say(f"  Read by {approval.read_by}: no adjustment")
