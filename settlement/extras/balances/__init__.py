"""`import balances`: the unpaid invoices and the credit that the system before ours left."""

from settlement.plugins import hookimpl


@hookimpl
def file_kinds() -> dict[str, str]:
    return {"balances": f"{__name__}.rows:BALANCES"}


@hookimpl
def dashboard_pages() -> str:
    return f"{__name__}.dashboard:pages"
