"""Replace an invoice's names and addresses, or mail a document again."""

from settlement.plugins import Command, hookimpl


@hookimpl
def commands() -> list[Command]:
    return [
        Command("reissue", f"{__name__}.command:reissue", "Refund or correct an invoice"),
        Command(
            "correct-country",
            f"{__name__}.countries:correct_country",
            "Refund or correct an invoice",
        ),
        Command("resend", f"{__name__}.command:resend", "Answer a customer"),
    ]


@hookimpl
def dashboard_pages() -> str:
    return f"{__name__}.dashboard:pages"
