"""What another extra adds to the dashboard. Its templates are named like `bank/line.html`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from markupsafe import Markup
from starlette.routing import Route

from settlement.gate import Signature
from settlement.ledger.sql import Sql
from settlement.reports.needs import Need

Form = Mapping[str, str]


@dataclass(frozen=True)
class Link:
    title: str
    path: str
    """`{month}` stands for the month on show. A bill's link is given `account` and `period`."""
    place: Literal["tab", "menu", "bill"] = "menu"

    @property
    def is_monthly(self) -> bool:
        return "{month}" in self.path


@dataclass(frozen=True)
class Cards:
    """The cards for the needs of one kind. Each of a need's choices is a button."""

    title: str
    press: Callable[[Need, Signature, Form], Awaitable[str]]
    """Carries out the form's `action`, and says what came of it."""
    fields: Callable[[Sql, Need, Form], Awaitable[Markup]] | None = None
    """More for its form, given what was typed there."""


@dataclass(frozen=True)
class Pages:
    routes: Sequence[Route] = ()
    links: Sequence[Link] = ()
    cards: Mapping[str, Cards] = field(default_factory=dict)
    """By the needs' kind."""
    customer_panel: Callable[[Sql, str], Awaitable[Markup]] | None = None
    """For the foot of that account's page."""
