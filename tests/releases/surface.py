"""Describe what docs/reference.md says stays compatible. Run as a module, it prints that."""

import inspect
import json
from importlib import import_module
from unittest.mock import MagicMock, patch

from typer.main import get_command

# The only private names that these tests need.
from settlement.cli import app
from settlement.config.settings import Settings
from settlement.extras.dashboard import app as dashboard

LEDGER_EXAMPLE = (
    "attempts:Outcome",
    "effects:Effect",
    "effects:perform",
    "leases:Claim.release",
    "leases:Claim.thread_id",
    "leases:claim",
    "leases:enqueue",
    "leases:wake",
    "presence:Presence",
    "sql:Database",
    "sql:Database.session",
    "tables:metadata",
)
RECORDS = ("Intent", "Charge", "Refund", "Dispute", "Mail", "ModelCall", "Request", "Held")
# A class that is named whole is public with all its members.
WHOLE = (
    "settlement.errors:SettlementError",
    "providers.contract_suite:PaymentsContract",
    *(f"providers.sandbox:{name}" for name in ("Sandbox", "Records", *RECORDS)),
)


def takes(positional=(), named=(), required=()):
    return {"positional": list(positional), "named": sorted(named), "required": sorted(required)}


def commands():
    root = get_command(app)
    for name, command in {"": root, **root.commands}.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        options = [each for each in command.params if each not in arguments]
        # Users give an argument by its place, so its name is free to change.
        places = {each: f"argument {n}" for n, each in enumerate(arguments, 1)}
        flags = [flag for each in options for flag in each.opts + each.secondary_opts]
        required = [places.get(each, each.opts[0]) for each in command.params if each.required]
        yield f"settlement {name}".strip(), takes(places.values(), flags, required)


def settings():
    """By place in the file, so that the classes behind it can be renamed."""
    schema = Settings.model_json_schema()

    def tables(node, path):
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        if keys := node.get("properties"):
            kinds = "".join(f"({each['const']})" for each in keys.values() if "const" in each)
            yield path + kinds, takes(named=keys, required=node.get("required", ()))
            for key, each in keys.items():
                yield from tables(each, f"{path}{kinds}.{key}")
        for each in (*node.get("anyOf", ()), *node.get("oneOf", ())):
            yield from tables(each, path)
        for below in ("items", "additionalProperties"):
            if isinstance(node.get(below), dict):
                yield from tables(node[below], f"{path}.*")

    return tables(schema, "settings")


def routes():
    with patch.object(dashboard, "diagram"):  # Drawing needs real settings, and routes don't.
        built = dashboard.build(MagicMock(added=[]))
    for route in built.routes:
        for method in getattr(route, "methods", None) or ["GET"]:
            yield f"{method} {route.path}", takes()


def fields(value):
    """Those of a dataclass that have no default are not attributes of the class."""
    return {name: None for each in value.__mro__ for name in inspect.get_annotations(each)}


def find(name):
    module, _, path = name.partition(":")
    value = import_module(module)
    for part in path.split("."):
        if not hasattr(value, part) and inspect.isclass(value) and part in fields(value):
            return None
        value = getattr(value, part)
    return value


def parameters(value):
    if inspect.isclass(value):
        # A protocol or a bare exception has only the constructor that Python gave it.
        is_ours = inspect.isfunction(value.__init__) and value.__init__.__name__ == "__init__"
        value = value.__init__ if is_ours else None
    if not inspect.isfunction(value) and not inspect.ismethod(value):
        return takes()
    found = [each for each in inspect.signature(value).parameters.values() if each.name != "self"]
    plain = [each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return takes(
        ("*" if p.kind == p.VAR_POSITIONAL else p.name for p in found if p.kind < p.KEYWORD_ONLY),
        (each.name for each in plain if each.kind != each.POSITIONAL_ONLY),
        (each.name for each in plain if each.default is each.empty),
    )


def python_names():
    contracts = import_module("providers.contracts")
    own = [
        f"providers.contracts:{name}"
        for name, value in vars(contracts).items()
        if name.isupper()
        or name.endswith("Status")
        or getattr(value, "__module__", None) == contracts.__name__
    ]
    names = [f"settlement.ledger.{name}" for name in LEDGER_EXAMPLE]
    for name in (*own, *WHOLE):
        names.append(name)
        if inspect.isclass(value := find(name)):
            members = {*dir(value), *fields(value)} - {*dir(Exception)}
            names += [f"{name}.{each}" for each in members if not each.startswith(("_", "test_"))]
    return ((name, parameters(find(name))) for name in sorted(names))


def surface():
    return dict(sorted([*commands(), *settings(), *routes(), *python_names()], key=lambda e: e[0]))


if __name__ == "__main__":
    lines = (f" {json.dumps(name)}: {json.dumps(each)}" for name, each in surface().items())
    print("{\n" + ",\n".join(lines) + "\n}")
