"""`statement`."""

from pathlib import Path
from typing import Annotated

import typer

from settlement.billing.money import figure, spoken
from settlement.cli.common import Account, ConfigOption, JsonOption, load_workspace, with_snapshot
from settlement.cli.output import print_json, say, table
from settlement.cli.shapes import amounts
from settlement.errors import SettlementError
from settlement.extras.receivables.statement import Statement
from settlement.extras.receivables.statement import statement as read
from settlement.extras.receivables.statement_pdf import statement_pdf


def statement(
    account: Account,
    pdf: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it as a PDF.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List one customer's invoices, credit notes and payments, with a running balance.

    Example: settlement statement acme
    """
    found = with_snapshot(config, lambda sql: read(sql, account))
    if pdf:
        _write_pdf(found, pdf, config)
        if not as_json:
            say(f"Wrote {pdf}.")
            return
    if as_json:
        entries = [amounts(each, each.currency) for each in found.entries]
        balances = [amounts(each, each.currency) for each in found.balances]
        print_json({"account": account, "entries": entries, "balances": balances})
        return
    say(f"{found.name} ({account})", "bold")
    for total in found.balances:
        currency = total.currency
        say()
        table(
            ("Date", "What", "Reference", f">{currency}", ">Balance"),
            (
                (
                    e.date,
                    e.description,
                    e.document or e.reference,
                    figure(e.amount_minor, currency),
                    figure(e.balance_minor, currency),
                )
                for e in found.entries
                if e.currency == currency
            ),
        )
        label = "In credit" if total.owed_minor < 0 else "Owed"
        say(f"{label}: {spoken(abs(total.owed_minor), currency)}", "bold")
    if not found.balances:
        say("Nothing has been invoiced or credited yet.")


def _write_pdf(found: Statement, path: Path, config: Path | None) -> None:
    content = with_snapshot(config, lambda sql: statement_pdf(sql, load_workspace(config), found))
    try:
        path.write_bytes(content)
    except OSError as error:
        raise SettlementError(f"Can't write {path}: {error.strerror}.") from None
