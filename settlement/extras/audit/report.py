"""What `audit` prints."""

from dataclasses import asdict
from itertools import groupby

from settlement.cli.output import count, print_json, say, table
from settlement.cli.paragraphs import say_wrapped
from settlement.extras.audit.month import Audit

_MOST_OF_A_KIND = 20


def print_as_json(audit: Audit) -> None:
    shaped = asdict(audit)
    for finding in shaped["findings"]:
        finding["detail"] += f" Run: {finding['command']}" if finding["command"] else ""
    print_json(shaped)


def print_as_text(audit: Audit) -> None:
    totals = audit.totals
    say(f"Audit of {audit.period}: {count(totals.bills, 'bill')}", "bold")
    rows = [
        ("Payments", totals.payments, "Invoices", totals.invoices, "Drains", totals.drains),
        ("Refunds", totals.refunds, "Credit notes", totals.credit_notes, "Kills", totals.kills),
        ("", "", "Mails", totals.mails, "Retries", totals.retries),
        ("", "", "Keys", totals.keys, "Failures", totals.failures),
    ]
    table(
        ("At Stripe", ">", "  In the ledger", ">", "  Interruptions", ">"),
        ((a, _figure(b), f"  {c}", _figure(d), f"  {e}", _figure(f)) for a, b, c, d, e, f in rows),
    )
    say(f"{count(totals.sends, 'send')}, {count(totals.replays, 'replay')}.")

    for kind, group in groupby(audit.findings, lambda finding: finding.kind):
        findings = list(group)
        say()
        say(f"{kind.replace('_', ' ').capitalize()} ({len(findings):,})", "bold yellow")
        for finding in findings[:_MOST_OF_A_KIND]:
            say_wrapped(f"{finding.account}: " * bool(finding.account) + finding.detail, "  ")
            if finding.command:
                say(f"    {finding.command}", "cyan")
        if len(findings) > _MOST_OF_A_KIND:
            say(f"  And {len(findings) - _MOST_OF_A_KIND:,} more, which --json lists.")
    for heading, lines in (("Signed off", audit.signed_off), ("Not checked", audit.not_checked)):
        if lines:
            say()
            say(heading, "bold")
        for each in lines:
            say(f"  {each}", "dim")
    say()
    if audit.findings:
        say(f"{count(len(audit.findings), 'finding')}.", "bold yellow")
    elif totals.bills:
        say("No findings: nobody was charged twice, both sides agree, nothing is stuck.", "green")
    else:
        say(f"No findings, and no bills. To bill the month: settlement run {audit.period}")


def _figure(number: object) -> str:
    return f"{number:,}" if isinstance(number, int) else ""
