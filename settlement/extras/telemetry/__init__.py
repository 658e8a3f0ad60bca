"""Send traces and metrics to an OpenTelemetry collector."""

from contextlib import ExitStack

from settlement.plugins import hookimpl


@hookimpl
def start_exporters(flush: ExitStack) -> None:
    from settlement.extras.telemetry import otlp

    otlp.start(flush)
