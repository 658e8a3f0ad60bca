"""What an alert says. Mail travels further than the database, so it quotes no note or message."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo

from providers.text import one_line
from settlement.billing.money import CURRENCIES, spoken
from settlement.billing.wording import count
from settlement.errors import Cause
from settlement.reports.needs import Need

STOPPED = "stopped"
"""The kind of need that stands for an error that ended a run."""

_MOST_LISTED = 50
_KINDS = {
    "approval": "waiting for approval",
    "held": "held",
    "unknown": "in doubt",
    "mail": "mail that may not have gone",
    "refund": "a refund that failed",
    "restore": "an old copy of the database",
    STOPPED: "stopped by an error",
}
# These reasons can quote what a customer or a colleague wrote.
_UNQUOTED: dict[str, str] = {
    Cause.NOTE: "Its note couldn't be read with confidence.",
    Cause.REJECTED: "It was rejected.",
    Cause.ACCOUNT: "Its account is on hold.",
}


@dataclass(frozen=True)
class Alert:
    subject: str
    text: str


def alert(
    new: Sequence[Need], repeated: Sequence[Need], others: int, *, region: str, zone: tzinfo
) -> Alert:
    """`others` is how many more wait, and were reported within the day."""
    paragraphs = []
    for heading, needs in (("New", new), ("Still waiting", repeated)):
        if needs:
            paragraphs.append("\n".join([f"{heading}:", *_summary(needs)]))
            paragraphs += [_entry(need, zone) for need in needs[:_MOST_LISTED]]
            if more := len(needs[_MOST_LISTED:]):
                paragraphs.append(f"And {more:,} more.")
    if others:
        paragraphs.append(f"Also waiting: {count(others, 'thing')} that you have been told of.")
    paragraphs.append("For the whole list, with every reason, run: settlement check")

    waiting = len(new) + len(repeated) + others
    news = f"{count(waiting, 'thing')} {'' if new else 'still '}waiting for a person"
    if any(need.kind == STOPPED for need in (*new, *repeated)):
        news = "billing has stopped"
    return Alert(f"Settlement ({region}): {news}", "\n\n".join(paragraphs) + "\n")


def _what(need: Need) -> str:
    return _KINDS.get(need.kind) or f"{need.kind}, {need.cause}".replace("_", " ")


def _summary(needs: Sequence[Need]) -> list[str]:
    """A line for each kind, with its money. One entry needs no summary."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for need in filter(_has_amount, needs):
        totals[_what(need)][need.currency] += need.amount_minor
    lines = []
    for what, number in Counter(map(_what, needs)).items():
        amounts = [spoken(minor, currency) for currency, minor in totals[what].items()]
        lines.append("  " + ", ".join([f"{what.capitalize()}: {number:,}", *amounts]))
    return lines if len(needs) > 1 else []


def _has_amount(need: Need) -> bool:
    return bool(need.amount_minor) and need.currency in CURRENCIES


def _entry(need: Need, zone: tzinfo) -> str:
    about = [f"{need.account} {need.period}".strip(), need.ticket and f"refund {need.ticket}"]
    if _has_amount(need):
        about.append(spoken(need.amount_minor, need.currency))
    since = need.since.astimezone(zone)
    lines = [
        f"{', '.join(filter(None, about)) or 'Billing'}: {_what(need)}, "
        f"since {since.day} {since:%B %Y, %H:%M %Z}",
        _reason(need),
        *(choice.command for choice in need.choices),
    ]
    return "\n    ".join(filter(None, map(one_line, lines)))


def _reason(need: Need) -> str:
    if need.kind == "approval" or (need.kind == "held" and need.ticket):
        return ""
    return _UNQUOTED.get(need.cause, need.reason) if need.kind == "held" else need.reason
