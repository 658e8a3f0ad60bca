"""Where traces and metrics go: nowhere, unless the config or the environment says so."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import langsmith

from settlement import plugins
from settlement.config import Workspace


@contextmanager
def exporting(workspace: Workspace) -> Iterator[None]:
    # Left alone, one stray variable would have LangGraph upload its state.
    langsmith.configure(enabled=workspace.settings.telemetry.langsmith)
    # Their libraries read only the process's environment, and these may have come from .env.
    for name, value in workspace.environment.items():
        if name.startswith(("OTEL_", "LANGSMITH_")):
            os.environ.setdefault(name, value)
    # With tracing off, LangChain fails every call while one of these older switches is set.
    for name in ("LANGCHAIN_TRACING", "LANGCHAIN_HANDLER"):
        os.environ.pop(name, None)
    with ExitStack() as flush:
        if workspace.settings.telemetry.langsmith:
            from langchain_core.tracers.langchain import wait_for_all_tracers

            flush.callback(wait_for_all_tracers)
        plugins.installed().hook.start_exporters(flush=flush)
        yield
