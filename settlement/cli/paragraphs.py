"""Sentences in a list. On a terminal they wrap under their first line; in a pipe, never."""

import textwrap

from settlement.cli.output import console, say


def say_wrapped(text: str, lead: str, style: str | None = None, *, indent: int = 4) -> None:
    width = min(console().width, 100) if console().is_terminal else len(lead + text) + indent
    lines = textwrap.wrap(
        text,
        width,
        initial_indent=lead,
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    say("\n".join(lines), style)
