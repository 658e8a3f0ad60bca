"""The rows of the matrix, and how one is run."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from providers.sandbox import Sandbox
from settlement.crashtest import Report, crash_test
from settlement.extras.crashtest.warm import warm_python
from settlement.extras.drill.temporal_server import temporal_server

_LANGGRAPH = ("langgraph.graph", "langgraph.func", "langgraph.checkpoint.postgres")
_IMPORTS = {
    "graph": _LANGGRAPH,
    "functional": _LANGGRAPH,
    "agent": (*_LANGGRAPH, "langchain.agents"),
    "dbos": ("dbos", "psycopg", "sqlalchemy.dialects.postgresql"),
    "temporal": ("temporalio.client", "temporalio.worker"),
    "settlement": ("settlement.extras.drill.warm", "alembic.command"),
}
_SAFEGUARDS = {
    "none": "None",
    "keys": "Keys",
    "look-up": "Keys, and asking first",
    "ledger": "Our ledger",
    "ledger-alone": "Our ledger, with no key or asking",
}


@dataclass(frozen=True)
class Row:
    engine: str
    program: str
    safeguard: str
    arguments: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return "/".join((self.program, *self.arguments, self.safeguard))

    @property
    def label(self) -> str:
        return _SAFEGUARDS[self.safeguard]


def _each(engine: str, program: str, *arguments: str, more: Sequence[str] = ()) -> list[Row]:
    return [Row(engine, program, each, arguments) for each in ("none", "keys", *more, "ledger")]


ROWS = {
    row.name: row
    for row in (
        *_each("LangGraph, `exit`", "graph", "exit"),
        *_each("LangGraph, `async`", "graph", "async"),
        *_each("LangGraph, `sync`", "graph", "sync", more=("look-up", "ledger-alone")),
        *_each("Functional API", "functional"),
        *_each("`create_agent`", "agent"),
        *_each("DBOS", "dbos"),
        *_each("Temporal", "temporal"),
        Row("`settlement run`", "settlement", "ledger", ("run",)),
        Row("`settlement refund`", "settlement", "ledger", ("refund",)),
    )
}


def run(
    row: Row,
    database_url: str,
    folder: Path,
    trials: Sequence[str] = (),
    progress: Callable[[str], None] = lambda line: None,
) -> Report:
    environment, services = {"DATABASE_URL": database_url}, ["SHOP_URL"]
    imports = [*_IMPORTS[row.program], *["settlement.ledger.tools"] * ("ledger" in row.safeguard)]
    with ExitStack() as stack:
        if row.program == "temporal":
            environment["TEMPORAL_ADDRESS"] = stack.enter_context(temporal_server(folder)).address
        if row.program == "settlement":
            sandbox = stack.enter_context(Sandbox.start(folder))
            environment |= sandbox.env | {"SANDBOX_URL": sandbox.url}
            services = [f"STRIPE_API_BASE={sandbox.url}", "SETTLEMENT_SMTP_URL=smtp://"]
        python = stack.enter_context(warm_python(imports))
        script = Path(__file__).with_name("programs") / f"on_{row.program}.py"
        return crash_test(
            [*python, script, row.safeguard, *row.arguments],
            services=services,
            env=environment,
            trials=trials,
            timeout=90,
            freeze=15,
            progress=progress,
        )
