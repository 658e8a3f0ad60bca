"""Imported only by the warm process that drills fork from: what each fork would do for itself."""

import gc
from contextlib import suppress
from importlib import import_module
from typing import get_args

from babel import Locale

import settlement.extras.drill.chaos
import settlement.extras.drill.controls  # noqa: F401
from settlement.billing.values import Value
from settlement.mail import compose, outbox

# A fork loads the main script again, whichever that is. Usually it is this.
import_module("settlement.cli")

# What the model's client loads at its first call. A name that has moved only costs time.
for name in ("langchain_openai", "openai.resources.chat", "httpcore2", "anyio._backends._asyncio"):
    with suppress(ImportError):
        import_module(name)
with suppress(ImportError):  # An extra.
    import_module("settlement.extras.temporal.worker")
for value in Value.__subclasses__():
    value.model_rebuild()
Locale.parse("en_GB").territories.get("GB")
for name in ("layout", *get_args(outbox.Kind)):
    for suffix in ("txt", "html"):
        compose._environment(None).get_template(f"{name}.{suffix}")

# Otherwise a fork's first collection walks all of this, and so copies every page of it.
gc.freeze()
