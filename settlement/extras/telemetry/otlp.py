"""Export traces and metrics, if the OTLP variables say where to."""

import os
from contextlib import ExitStack
from logging import getLogger

from opentelemetry import metrics, trace
from opentelemetry.sdk.resources import OTELResourceDetector, Resource

log = getLogger(__name__)


def start(flush: ExitStack) -> None:
    if _is_wanted("TRACES"):
        _export_traces(flush)
    if _is_wanted("METRICS"):
        _export_metrics(flush)


def _is_wanted(signal: str) -> bool:
    setting = os.environ.get
    endpoint = setting("OTEL_EXPORTER_OTLP_ENDPOINT") or setting(
        f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT"
    )
    if not endpoint or setting(f"OTEL_{signal}_EXPORTER") == "none":
        return False
    protocol = setting(f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL") or setting(
        "OTEL_EXPORTER_OTLP_PROTOCOL"
    )
    if protocol == "grpc":
        log.warning(
            "No %s are exported: Settlement speaks OTLP over HTTP, not gRPC. Set the protocol to "
            "http/protobuf, and use the collector's HTTP port.",
            signal.lower(),
        )
    return protocol != "grpc"


def _resource() -> Resource:
    """Our name, unless the environment gives another."""
    return Resource.create({"service.name": "settlement"}).merge(OTELResourceDetector().detect())


def _export_traces(flush: ExitStack) -> None:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=_resource())
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    flush.callback(provider.shutdown)


def _export_metrics(flush: ExitStack) -> None:
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    provider = MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter())], _resource())
    metrics.set_meter_provider(provider)
    flush.callback(provider.shutdown)
