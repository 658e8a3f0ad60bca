"""The hooks, and the plug-ins that answer them. The extras are plug-ins too."""

import pkgutil
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Literal, Protocol

import pluggy

if TYPE_CHECKING:
    from settlement.agent.worker import Worker
    from settlement.config import Workspace
    from settlement.importing.kinds import Source
    from settlement.ledger.sql import Sql
    from settlement.reports.needs import Need

hookimpl = pluggy.HookimplMarker("settlement")
_hookspec = pluggy.HookspecMarker("settlement")


@dataclass(frozen=True)
class Command:
    """A Typer function, or its "module:name" so that it is imported only when it is run."""

    name: str
    function: Callable[..., object] | str
    group: str = "From your plug-ins"


@dataclass(frozen=True)
class Check:
    """One line of `settlement doctor`."""

    name: str
    status: Literal["ok", "warn", "fail", "skip"]
    detail: str
    accounts: tuple[str, ...] = ()


class Hooks(Protocol):
    """What a plug-in may define. It takes only the arguments that it wants."""

    @_hookspec
    def commands(self) -> Iterable[Command]:
        """Commands to add to the command line."""

    @_hookspec(firstresult=True)
    def engine(self, workspace: "Workspace") -> "type[Worker] | None":
        """What runs the graphs, in place of the built-in worker."""

    @_hookspec
    def needs(self, sql: "Sql") -> Awaitable["list[Need]"]:
        """More that waits for a person, for `check` and `run`. Define it with `async def`."""

    @_hookspec
    def doctor_checks(self, workspace: "Workspace") -> Awaitable[list[Check]]:
        """More lines for `settlement doctor`. Define it with `async def`."""

    @_hookspec
    def start_exporters(self, flush: ExitStack) -> None:
        """Start sending traces or metrics somewhere. `flush` is closed when the work ends."""

    @_hookspec
    def file_kinds(self) -> Mapping[str, str]:
        """More kinds for `settlement import`, each with the "module:name" of its `FileKind`."""

    @_hookspec
    def file_readers(self) -> Mapping[str, str]:
        """For "xlsx" or "JSON", the "module:name" of the `Table` that reads it."""

    @_hookspec(firstresult=True)
    def stripe_source(self, kind: str) -> "Source | None":
        """What `settlement import KIND --from-stripe` reads in place of a file."""


@cache
def installed() -> pluggy.PluginManager:
    """Each folder in `settlement/extras`, and each package with a `settlement` entry point."""
    manager = pluggy.PluginManager("settlement")
    manager.add_hookspecs(Hooks)
    extras = import_module("settlement.extras")
    for extra in pkgutil.iter_modules(extras.__path__, "settlement.extras."):
        manager.register(import_module(extra.name))
    manager.load_setuptools_entrypoints("settlement")
    return manager
