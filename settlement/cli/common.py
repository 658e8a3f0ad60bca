"""The arguments that many commands take, and how a command reaches its workspace."""

import os
import re
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from settlement.errors import SettlementError

if TYPE_CHECKING:
    from settlement.config import Workspace
    from settlement.gate import Signature
    from settlement.ledger.sql import Database, Sql

Result = TypeVar("Result")

CONFIG_VARIABLE = "SETTLEMENT_CONFIG"
NEEDS_A_PERSON = 3


def _month(text: str | None) -> str | None:
    from settlement.billing.periods import parse_period

    try:
        return None if text is None else parse_period(text)
    except SettlementError as error:
        raise typer.BadParameter(str(error)) from None


_MONTH = typer.Argument(
    metavar="MONTH", callback=_month, help="Like 2026-10, or a bill's day.", show_default=False
)
_ACCOUNT = typer.Argument(metavar="ACCOUNT", help="As in the accounts file.", show_default=False)
_BY = typer.Option("--by", metavar="NAME", help="Who is deciding. It goes on record.")
_REASON = typer.Option("--reason", "--why", metavar="TEXT", help="Why. It goes on record.")

Month = Annotated[str, _MONTH]
AnyMonth = Annotated[str | None, _MONTH]
Account = Annotated[str, _ACCOUNT]
AnyAccount = Annotated[str | None, _ACCOUNT]
AccountOrInvoice = Annotated[
    str,
    typer.Argument(
        metavar="ACCOUNT", help="Or, with no MONTH, an invoice's number.", show_default=False
    ),
]
Invoice = Annotated[str, typer.Argument(metavar="INVOICE", help="The invoice's number.")]
ByOption = Annotated[str, _BY]
AnyByOption = Annotated[str | None, _BY]
ReasonOption = Annotated[str, _REASON]
TicketOption = Annotated[
    str | None,
    typer.Option(
        "--ticket", metavar="TICKET", help="A refund or a credit note, instead of a bill."
    ),
]
ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", metavar="PATH", help="Another settlement.toml, or its folder."),
]
SellerOption = Annotated[
    str | None,
    typer.Option("--seller", metavar="NAME", help="Only this one, as in settlement.toml."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
AllOption = Annotated[bool, typer.Option("--all", help="List every bill, however many.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask for confirmation.")]


def config_path(config: Path | None) -> Path:
    path = config or Path(os.environ.get(CONFIG_VARIABLE) or "settlement.toml")
    return path / "settlement.toml" if path.is_dir() else path


def load_workspace(config: Path | None = None) -> "Workspace":
    from settlement.config import Workspace

    return Workspace.load(config_path(config))


def workspace_with_plugins(config: Path | None) -> "Workspace | None":
    """For commands that need no workspace. A config that never mentions plug-ins isn't loaded."""
    path = config_path(config)
    text = path.read_bytes().replace(b"\0", b"") if path.is_file() else b""  # It may be UTF-16.
    return load_workspace(config) if re.search(rb"(?m)^[^#\n]*plugins", text) else None


def with_database(
    config: Path | None, job: Callable[["Workspace", "Database"], Awaitable[Result]]
) -> Result:
    import asyncio
    import gc

    from settlement.database.connect import open_database

    gc.set_threshold(100_000)  # Or a big report spends much of its time looking for cycles.

    async def run(workspace: "Workspace") -> Result:
        async with open_database(workspace) as database:
            return await job(workspace, database)

    return asyncio.run(run(load_workspace(config)))


def with_snapshot(config: Path | None, read: Callable[["Sql"], Awaitable[Result]]) -> Result:
    async def job(_: "Workspace", database: "Database") -> Result:
        async with database.snapshot() as sql:
            return await read(sql)

    return with_database(config, job)


def sign(by: str | None, reason: str = "") -> "Signature":
    """Without a name, the decision is the signed-in user's."""
    import getpass

    from settlement.gate import Signature

    try:
        return Signature(getpass.getuser() if by is None else by, reason)
    except (KeyError, OSError):
        raise SettlementError("Can't tell who you are. Say so with --by NAME.") from None


def is_interactive() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())
