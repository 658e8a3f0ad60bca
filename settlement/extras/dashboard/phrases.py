"""Messages are written for the command line. Here they name the page's own fields and buttons."""

import re
from collections.abc import Iterable

from markupsafe import Markup, escape

from settlement.extras.dashboard.choices import OBJECTIONS
from settlement.reports.choices import CHOICES, Choice

_LABELS = {each.action: each.label for choices in CHOICES.values() for each in choices}
_BUTTONS = {
    "settlement revoke": _LABELS["revoke"],
    "settlement redraft": _LABELS["redraft"],
    "reject --discount": OBJECTIONS["discount"].label,
    "settlement reverse-payment": "Reverse a payment",
    "settlement record-payment": "Record a payment",
}
_FIELDS = {
    "waive_days": "the waiver",
    "percent_off": "the percent off",
    "amount_off": "the amount off",
    "change_plan": "the new plan",
    "change_seats": "the new number of seats",
    "end_subscription": "the last day to bill",
    "--amount": "the amount",
    "--fee": "the bank charges",
    "--reference": "the reference",
    "--last-number": "“The last invoice and credit note sent”",
}
_TERMINAL = re.compile(
    rf"`(?P<quoted>[^`]+)`|(?<=: )(?P<command>settlement [a-z].*)"
    rf"|(?<!\S)(?P<word>--[a-z-]+|{'|'.join(_FIELDS)})\b"
)


def prose(message: str, choices: Iterable[Choice] = ()) -> Markup:
    """`choices` are the buttons beside it. A command that has no button is set as code."""
    flags = {f"--{each.action}": f"“{each.label}”" for each in choices} | _FIELDS
    said, end = Markup(), 0
    for match in _TERMINAL.finditer(message):
        said += message[end : match.start()]
        code, end = match["quoted"] or match["command"] or match["word"], match.end()
        if code in _BUTTONS:
            said += f"“{_BUTTONS[code]}”"
        elif words := flags.get(code):
            if said.endswith(("the ", "its ", "&#39;s ")):
                words = words.removeprefix("the ")
            starts = not said or said.endswith(". ")
            said += words[:1].upper() + words[1:] if starts else words
        else:
            said += Markup("<code>{}</code>").format(code)
    return said + escape(message[end:])
