"""From the text of `settlement.toml` to settings, or to an error that names the key."""

import difflib
import re
import tomllib
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, get_args

from pluggy import PluginManager
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import ErrorDetails

from settlement import plugins
from settlement.billing.numbering import series
from settlement.billing.plans import ADDED, MeteredCharge, add_model
from settlement.config.sellers import check_seller
from settlement.config.settings import Settings
from settlement.errors import SettlementError


class _PluginNames(BaseModel):
    plugins: tuple[Annotated[str, Field(pattern=r"^[\w-]+(\.\w+)*$")], ...] = ()


def parse_settings(text: str, file_name: str, folder: Path = Path()) -> Settings:
    """Also loads the plug-ins, from `folder`, since a plan or a seller may need one."""
    try:
        given = tomllib.loads(text, parse_float=Decimal)
        manager = plugins.load(_PluginNames.model_validate(given).plugins, folder)
        settings = Settings.model_validate(given, context=_pricing_models(manager))
        problems = [*_seller_problems(settings), *_provider_problems(settings, manager)]
    except tomllib.TOMLDecodeError as error:
        raise SettlementError(f"{file_name} is not valid TOML: {error}.") from None
    except ValidationError as error:
        problems = [_describe(problem) for problem in error.errors()]
    if problems:
        raise SettlementError("\n".join(f"{file_name}: {problem}" for problem in problems[:10]))
    return settings


def _pricing_models(manager: PluginManager) -> dict[str, tuple[str, type[MeteredCharge]]]:
    """Each added model, by its name, with the plug-in that adds it."""
    found = plugins.answers(manager, "pricing_models", lambda each: list(map(add_model, each)))
    return {name: (plugin, model) for plugin, models in found.items() for name, model in models}


def _provider_problems(settings: Settings, manager: PluginManager) -> Iterator[str]:
    added = plugins.answers(manager, "payment_providers", dict)
    by_key: dict[str, str | None] = {}
    for name, seller in settings.sellers.items():
        if seller.provider and not any(seller.provider in each for each in added.values()):
            yield (
                f"sellers.{name}.provider: no plug-in adds {seller.provider!r}; name the one that "
                "does in `plugins`, or leave this out to use Stripe"
            )
        elif seller.provider and "stripe_key_env" not in seller.model_fields_set:
            yield f"sellers.{name}.stripe_key_env is missing; name the variable with its key"
        elif by_key.setdefault(seller.stripe_key_env, seller.provider) != seller.provider:
            yield f"sellers.{name}.stripe_key_env: another provider has that key; use its own"


def _seller_problems(settings: Settings) -> Iterator[str]:
    prefixes: dict[str, str] = {}
    numbers: dict[str, str] = {}
    for name in sorted(settings.xero.keys() - settings.sellers.keys()):
        yield f"xero.{name}: there is no such seller; use {', '.join(settings.sellers)}"
    for name, seller in settings.sellers.items():
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name):
            yield f"sellers.{name}: name a seller with up to 40 letters, digits, - and _"
        try:
            check_seller(seller)
        except ValueError as error:
            yield f"sellers.{name}.{error}"
            continue
        if seller.region not in (None, settings.region):
            yield (
                f"sellers.{name}.region: this seller bills only from {seller.region!r}, and this "
                f"is {settings.region!r}; move it to that region's config"
            )
        if (other := prefixes.setdefault(seller.invoice_prefix, name)) != name:
            yield f"sellers.{name}.invoice_prefix: sellers.{other} uses it too; choose another"
        for kind in ("invoice", "credit_note"):
            first = series(seller, kind, datetime.now(UTC).date()).number(1)
            if (other := numbers.setdefault(first, name)) != name:
                yield f"sellers.{name}: sellers.{other} would issue the same numbers, like {first}"


def _describe(problem: ErrorDetails) -> str:
    place = "".join(
        f"[{part + 1}]" if isinstance(part, int) else f".{part}"
        for part in problem["loc"]
        if part not in ("[key]", ADDED)
    ).lstrip(".")
    match problem["type"]:
        case "missing":
            return f"{place} is missing; add it"
        case "union_tag_not_found":
            return f"{place}.model is missing; add it"
        case "extra_forbidden" if ADDED in problem["loc"]:
            return f"{place} is not a setting of that model; take it out"
        case "extra_forbidden":
            known = _keys_beside(problem["loc"])
            nearest = difflib.get_close_matches(str(problem["loc"][-1]), known, n=1, cutoff=0.5)
            hint = f"did you mean {nearest[0]}?" if nearest else f"use {', '.join(known)}"
            return f"{place} is not a setting; {hint}"
        case "value_error":
            return f"{place}: {problem['msg'].removeprefix('Value error, ')}"
    given = problem["input"]
    shown = f", not {str(given)[:60]!r}" if isinstance(given, str | int | Decimal) else ""
    return f"{place}: {problem['msg'].replace('Input should', 'should')}{shown}"


def _keys_beside(place: tuple[int | str, ...]) -> list[str]:
    models: list[type[BaseModel]] = [Settings]
    for part in place[:-1]:
        fields = [model.model_fields[part] for model in models if part in model.model_fields]
        # Parts that are a user's own names, such as a plan's, leave the models as they are.
        models = [inner for field in fields for inner in _models_in(field.annotation)] or models
    return sorted({f.alias or key for model in models for key, f in model.model_fields.items()})


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if not get_args(annotation) and isinstance(annotation, type):
        if issubclass(annotation, BaseModel):
            yield annotation
    else:
        for argument in get_args(annotation):
            yield from _models_in(argument)
