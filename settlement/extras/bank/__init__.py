"""`import payments`: match a bank statement's lines to invoices."""

from settlement.plugins import hookimpl


@hookimpl
def file_kinds() -> dict[str, str]:
    return {"payments": f"{__name__}.matching:STATEMENT"}
