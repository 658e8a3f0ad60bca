"""The templates, and the few functions that they call. Everything in them is escaped."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from settlement.billing.money import figure, plain, spoken
from settlement.billing.periods import period_name
from settlement.billing.wording import count, number, rate, title
from settlement.decisions.redraft import describe
from settlement.extras.dashboard.phrases import prose
from settlement.reports.narration import call_name


def render(template: str, /, **shown: object) -> str:
    return _templates.get_template(template).render(shown)


def fragment(template: str, /, **shown: object) -> Markup:
    """For another template to hold."""
    return Markup(render(template, **shown))


def link(path: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def bill_link(account: str, period: str, **query: object) -> str:
    """The account goes in the query, since a browser would tidy `a/../b` out of a path."""
    return link(f"/months/{period}/bill", account=account, **query)


def customer_link(account: str) -> str:
    return link("/customer", account=account)


def highlight(note: str, quotes: Sequence[str]) -> list[tuple[str, bool]]:
    """Split a note into runs of text, each with whether it was quoted."""
    quoted: set[int] = set()
    for quote in quotes:
        # A model may change a quote's case, spacing and punctuation, but not its words.
        words = r"\W*".join(map(re.escape, re.findall(r"\w+|[%£$€₹¥]", quote)))
        if match := re.search(rf"(?<!\w){words}(?!\w)", note, re.IGNORECASE):
            quoted.update(range(*match.span()))
    return [
        ("".join(note[index] for index in run), is_quoted)
        for is_quoted, run in groupby(range(len(note)), quoted.__contains__)
    ]


def _ago(then: datetime) -> str:
    seconds = (datetime.now(UTC) - then).total_seconds()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{count(int(seconds // length), unit)} ago"
    return "just now"


_templates = Environment(
    loader=FileSystemLoader([Path(__file__).with_name("templates"), Path(__file__).parents[1]]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(link=link, bill_link=bill_link, customer_link=customer_link)
_templates.filters.update(
    ago=_ago,
    call_name=call_name,
    day=lambda day: f"{day.day} {day:%b %Y}",
    describe=describe,
    figure=figure,
    fields=lambda value: vars(value).items(),
    highlight=highlight,
    json=json.dumps,
    money=spoken,
    month=period_name,
    number=number,
    plain=plain,
    plural=count,
    prose=prose,
    rate=lambda price, currency: f"{currency} {rate(price, currency)}",
    sentence=lambda text: text[:1].upper() + text[1:],
    thousands="{:,}".format,
    titled=title,
    utc=lambda at, form="%d %b %Y, %H:%M:%S UTC": at.astimezone(UTC).strftime(form),
    words=lambda name: name.replace("_", " ").capitalize(),
)
