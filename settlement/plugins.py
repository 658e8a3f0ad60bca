"""The hooks, and the plug-ins that answer them. docs/customising.md has a recipe for each.

A plug-in is a module that `plugins` in settlement.toml names. Each extra is one too.
"""

import pkgutil
import re
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module, metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from logging import getLogger
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, Protocol, TypeVar

import pluggy

from settlement.errors import SettlementError

log = getLogger(__name__)
Answer = TypeVar("Answer")

hookimpl = pluggy.HookimplMarker("settlement")
_hookspec = pluggy.HookspecMarker("settlement")

_NAMES: dict[str, str] = {}
"""The name of each plug-in that has been loaded, by its module's."""
_SAFE_TO_QUOTE = (ImportError, NameError, SyntaxError, pluggy.PluginValidationError)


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
    def usage_rows(self, period: str, workspace: Any) -> Iterable[Mapping[str, object]]:
        """Rows with the usage file's columns, `id` included. Read before a month is opened."""

    @_hookspec
    def steps_after_payment(self, workspace: Any) -> Mapping[Any, Any]:
        """Each step with its undo, or with None. Both are async functions that take a `Job`."""

    @_hookspec
    def pricing_models(self) -> Iterable[type]:
        """Subclasses of `MeteredCharge`."""

    @_hookspec
    def payment_providers(self) -> Mapping[str, Callable[[str], Any]]:
        """By the name that a seller's `provider` gives: what makes `Payments` from its key."""

    @_hookspec
    def commands(self) -> Iterable[Command | Callable[..., object]]:
        """Commands to add to the command line."""

    # The hooks below are for the extras, and may change.

    @_hookspec(firstresult=True)
    def engine(self, workspace: Any) -> type | None:
        """The subclass of `Worker` that runs the graphs, in place of the built-in one."""

    @_hookspec
    def database_opened(self, workspace: Any, database: Any) -> Awaitable[None]:
        """Called before a command uses the database. Define it with `async def`."""

    @_hookspec
    def beside_worker(self, worker: Any) -> AbstractAsyncContextManager[None] | None:
        """What to enter for as long as any command has a worker."""

    @_hookspec
    def around_billing(
        self, workspace: Any, is_service: bool
    ) -> AbstractAsyncContextManager[None] | None:
        """What to enter round the whole of `run`, or of the `worker` service, errors included."""

    @_hookspec
    def chase(self, sql: Any, bill: Any, settings: Any) -> Awaitable[None]:
        """Called about daily for each invoice that waits for its customer. Its bill is locked."""

    @_hookspec
    def word_reminder(self, sql: Any, message: Any) -> Awaitable[Any]:
        """The `Message` as it should read now, just before it is sent."""

    @_hookspec
    def needs(self, sql: Any) -> Awaitable[list[Any]]:
        """Each further `Need` that waits for a person. Define it with `async def`."""

    @_hookspec
    def before_closing(self, workspace: Any, database: Any, seller: str) -> Awaitable[None]:
        """Book whatever a month still lacks. Define it with `async def`."""

    @_hookspec
    def doctor_checks(self, workspace: Any) -> Awaitable[list[Check]]:
        """More lines for `settlement doctor`. Define it with `async def`."""

    @_hookspec
    def dashboard_pages(self) -> str:
        """The "module:name" of a function that takes the dashboard's `Site`, and gives `Pages`."""

    @_hookspec
    def start_exporters(self, flush: ExitStack) -> None:
        """Start sending traces or metrics somewhere. `flush` is closed when the work ends."""

    @_hookspec
    def file_kinds(self) -> Mapping[str, str]:
        """More kinds for `settlement import`, each with the "module:name" of its `FileKind`."""

    @_hookspec
    def file_readers(self) -> Mapping[str, str]:
        """For "xlsx" or "JSON", the "module:name" of the `Table` that reads it."""

    @_hookspec
    def file_systems(self) -> Iterable[Any]:
        """Each further `System` whose exports `settlement import` knows by their headings."""

    @_hookspec
    def check_before_charge(self, bill: Any) -> Callable[..., Awaitable[None]] | None:
        """If this bill needs one: a function of the `Job` and the bill, which may raise `Hold`."""

    @_hookspec(firstresult=True)
    def stripe_source(self, kind: str) -> Callable[..., Any] | None:
        """The `Source` that `settlement import KIND --from-stripe` reads in place of a file."""


@cache
def installed() -> pluggy.PluginManager:
    """The extras: each folder in `settlement/extras`."""
    return _with_extras()


@cache
def load(names: tuple[str, ...], folder: Path) -> pluggy.PluginManager:
    """The extras, and the plug-ins that a workspace names."""
    manager = _with_extras()
    for name in dict.fromkeys(names):
        with blamed_on(name, "as it loaded"):
            module = _find(name, folder)
            manager.register(module, name)
            if not manager.get_hookcallers(module):
                raise SettlementError("It defines no hook. Put @hookimpl above each one.")
            manager.check_pending()
        _NAMES[module.__name__] = name
    return manager


def answers(
    manager: pluggy.PluginManager,
    hook: str,
    check: Callable[[Any], Answer],
    **arguments: object,
) -> dict[str, Answer]:
    """What `check` makes of each plug-in's answer, by plug-in, in the order of their loading."""
    found = {}
    for each in getattr(manager.hook, hook).get_hookimpls():
        with blamed_on(each.plugin_name, f"in {hook}"):
            answer = each.function(*(arguments[name] for name in each.argnames))
            if answer is not None:
                found[each.plugin_name] = check(answer)
    return found


@contextmanager
def blamed_on(name: str, where: str) -> Iterator[None]:
    """Turn whatever a plug-in raises into an error that names it."""
    try:
        yield
    except (Exception, SystemExit) as error:
        log.debug("The traceback:", exc_info=error)
        raise SettlementError(describe(name, where, error)) from None


def describe(name: str, where: str, error: BaseException) -> str:
    """Most exceptions are given by type and line alone, because their text may hold a secret."""
    lead = f"The plug-in {name!r} failed {where}"
    if isinstance(error, SettlementError):
        return f"{lead}. {error}"
    lines = [place for plugin, place in _places(error) if plugin == name]
    said = f": {error}" if isinstance(error, _SAFE_TO_QUOTE) else ""
    return (
        f"{lead}, with {type(error).__name__}{f' at {lines[-1]}' if lines else ''}{said}. "
        "Correct it and run the command again; for the traceback, put --debug before the command."
    )


def blame(error: BaseException, where: str) -> str | None:
    """Describe an error if it came through a plug-in's code."""
    names = [name for name, _ in _places(error)]
    return describe(names[-1], where, error) if names else None


def missing_extra(error: BaseException) -> str | None:
    """Describe an error if it is one extra failing to import another that has been deleted."""
    name = error.name if isinstance(error, ImportError) else None
    found = re.match(r"settlement\.extras\.\w+|providers\.sandbox", name or "")
    if not found or ((spec := find_spec(found[0])) and spec.origin):
        return None
    return f"This needs {found[0].replace('.', '/')}, which has been removed. Put the folder back."


def _places(error: BaseException) -> Iterator[tuple[str, str]]:
    """Each line of a plug-in in the traceback, with that plug-in's name."""
    for frame, line in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        if name := _NAMES.get(module) or _NAMES.get(module.partition(".")[0]):
            yield name, f"{Path(frame.f_code.co_filename).name}, line {line}"


def _with_extras() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("settlement")
    manager.add_hookspecs(Hooks)
    for extra in pkgutil.iter_modules([str(Path(__file__).with_name("extras"))]):
        if extra.ispkg:
            manager.register(import_module(f"settlement.extras.{extra.name}"))
    return manager


def _find(name: str, folder: Path) -> ModuleType:
    """A file or a package in the folder, or else an entry point, or else an installed module."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # For its own imports. Last, so that it hides nothing.
    beside = None if "." in name else PathFinder.find_spec(name, [str(folder)])
    if beside and beside.origin:
        # Under another name, so that a plug-in may be called `calendar` or `stripe`.
        spec = spec_from_file_location(f"settlement_plugin_{name}", beside.origin)
        assert spec and spec.loader
        module = sys.modules[spec.name] = module_from_spec(spec)
        _NAMES[spec.name] = name
        spec.loader.exec_module(module)
        return module
    for entry in metadata.entry_points(group="settlement", name=name):
        return import_module(entry.module)
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise SettlementError(
            f"There is no {name}.py in {folder}, and no such module is installed. Put it there, "
            "or take it out of `plugins` in settlement.toml."
        ) from None
