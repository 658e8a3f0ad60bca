"""Every command that is there, for --help. A command's module is imported only to run it."""

import ast
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperGroup

from settlement import plugins
from settlement.cli.common import workspace_with_plugins
from settlement.cli.output import warn
from settlement.errors import SettlementError
from settlement.plugins import Command

# Each group's commands as "module:function" in this folder, with the everyday ones first.
_CORE = {
    "Start here": ("init:init",),
    "Every month": (
        "import_file:import_",
        "preview:preview",
        "run:run",
        "status:status",
        "show:show",
        "approve:approvals",
        "approve:approve",
    ),
    "Change a bill before it is charged": (
        "approve:reject",
        "approve:revoke",
        "approve:adjust",
        "approve:dismiss_note",
        "approve:redraft",
    ),
    "Get paid": (
        "payments:record_payment",
        "payments:reverse_payment",
        "cancel:retry",
        "cancel:write_off",
        "accounts:hold",
        "accounts:release",
    ),
    "Refund or correct an invoice": (
        "refund:refund",
        "refund:credit_note",
        "accounts:credit",
        "cancel:cancel",
        "cancel:rebill",
    ),
    "Answer a customer": (),
    "Close the month": (),
    "Clear what is stuck": (
        "check:check",
        "resolve:reconcile",
        "resolve:resolve",
    ),
    "For engineers": ("run:worker",),
}


def _core() -> Iterator[Command]:
    for group, functions in _CORE.items():
        for function in functions:
            name = function.partition(":")[2].strip("_").replace("_", "-")
            yield Command(name, f"settlement.cli.{function}", group)


def _summary(command: Command) -> str:
    """The first line of a command's docstring, read without importing its module."""
    if callable(command.function):
        text = command.function.__doc__
    else:
        module, _, name = command.function.partition(":")
        spec = find_spec(module)
        body = ast.parse(Path(spec.origin).read_bytes()).body if spec and spec.origin else []
        functions = {each.name: each for each in body if isinstance(each, ast.FunctionDef)}
        text = ast.get_docstring(functions[name]) if name in functions else None
    return (text or "").strip().partition("\n")[0]


def _from_the_workspace() -> list[Command]:
    if not (workspace := workspace_with_plugins(None)):
        return []
    found = plugins.answers(workspace.plugins, "commands", _named)
    return [each for name in workspace.settings.plugins for each in found.get(name, ())]


def _named(commands: Iterable[Command | Callable[..., object]]) -> list[Command]:
    return [
        each if isinstance(each, Command) else Command(each.__name__.replace("_", "-"), each)
        for each in commands
    ]


class _Catalogue(Mapping[str, Any]):
    """Commands by name, each built when it is asked for."""

    @cached_property
    def built_in(self) -> dict[str, Command]:
        extras = plugins.answers(plugins.installed(), "commands", _named).values()
        return {each.name: each for each in chain(_core(), *extras)}

    @cached_property
    def listed(self) -> dict[str, Command]:
        commands = dict(self.built_in)
        for each in _from_the_workspace():
            if commands.setdefault(each.name, each) is not each:
                raise SettlementError(f"A plug-in adds a second `{each.name}` command. Rename it.")
        groups = [*_CORE, *(each.group for each in commands.values())]
        return dict(sorted(commands.items(), key=lambda item: groups.index(item[1].group)))

    def __getitem__(self, name: str) -> Any:
        function = (self.built_in.get(name) or self.listed[name]).function
        alone = typer.Typer(add_completion=False, rich_markup_mode=None)
        alone.command(name)(function if callable(function) else pkgutil.resolve_name(function))
        return typer.main.get_command(alone)

    def __iter__(self) -> Iterator[str]:
        return iter(self.listed)

    def __len__(self) -> int:
        return len(self.listed)


class LazyGroup(TyperGroup):
    """The `settlement` command, whose subcommands come from the catalogue."""

    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.commands = self._catalogue = _Catalogue()  # type: ignore[assignment]

    def list_commands(self, ctx: object) -> list[str]:
        return list(self._catalogue)

    def format_commands(self, ctx: object, formatter: Any) -> None:
        try:
            commands = self._catalogue.listed
        except SettlementError as error:  # Help is most wanted when something is wrong.
            warn(str(error))
            commands = self._catalogue.built_in
        width = max(map(len, commands))
        groups: dict[str, list[tuple[str, str]]] = {}
        for name, command in commands.items():
            groups.setdefault(command.group, []).append((name.ljust(width), _summary(command)))
        for group, rows in groups.items():
            with formatter.section(group):
                formatter.write_dl(rows)
