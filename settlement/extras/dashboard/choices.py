"""Which of a need's choices are buttons. The others show as commands, for a terminal."""

from settlement.reports.choices import Choice
from settlement.reports.needs import Need

_OTHER_COMMANDS = ("refund_again", "dismiss_note", "revoke", "redraft")


def buttons(need: Need) -> dict[str, Choice]:
    """By action, in the order to offer them."""
    return {
        each.action: each
        for each in need.choices
        if each.is_resolve or each.action in _OTHER_COMMANDS
    }
