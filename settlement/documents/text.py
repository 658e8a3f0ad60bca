"""Users' text, made fit to print."""

import re

# Control characters, lone surrogates, byte-order marks, and the direction overrides that can make
# a name or an amount read backwards. Joiners stay: Indian scripts and Persian need them.
UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)


def one_line(text: str) -> str:
    return " ".join(UNPRINTABLE.sub("", " ".join(text.split())).split())


def lines_of(text: str) -> tuple[str, ...]:
    """The lines that have something on them."""
    return tuple(filter(None, map(one_line, text.splitlines())))
