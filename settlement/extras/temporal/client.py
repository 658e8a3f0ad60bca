"""Reach the Temporal service that the workspace's variables name."""

import asyncio
import re
from functools import cache
from logging import getLogger
from urllib.parse import urlsplit

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode

from providers.addresses import is_loopback
from settlement.config import Settings, Workspace
from settlement.database.admission import check_host_region
from settlement.errors import SettlementError

_CONNECT_SECONDS = 10


async def connect(workspace: Workspace) -> Client:
    """Each of the SDK's TEMPORAL_ variables is read with SETTLEMENT_ before it, and only so."""
    variables = {
        name.removeprefix("SETTLEMENT_"): value
        for name in workspace.environment
        if name.startswith("SETTLEMENT_TEMPORAL_") and (value := workspace.variable(name))
    }
    try:
        config = ClientConfig.load_client_connect_config(
            disable_file=True, override_env_vars=variables
        )
        is_encrypted = bool(config.get("tls", config.get("api_key")))
        check_address(config.get("target_host", ""), workspace.settings, is_encrypted=is_encrypted)
        async with asyncio.timeout(_CONNECT_SECONDS):
            client = await Client.connect(**config, runtime=_runtime())
            await client.workflow_service.describe_namespace(
                DescribeNamespaceRequest(namespace=client.namespace)
            )
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            raise SettlementError(
                f"Temporal has no namespace {client.namespace!r}. Create it, or name another in "
                "SETTLEMENT_TEMPORAL_NAMESPACE."
            ) from None
        raise unreachable(error) from None
    except (RuntimeError, ValueError, OSError) as error:
        raise unreachable(error) from None
    return client


def check_address(address: str, settings: Settings, *, is_encrypted: bool) -> None:
    """Temporal stores each bill's history, so it must meet the database's rules."""
    host = urlsplit(f"//{address}").hostname or ""
    check_host_region(host, settings.region, "Temporal")
    if not (is_encrypted or is_loopback(host) or settings.database.allow_plaintext):
        raise SettlementError(
            "SETTLEMENT_TEMPORAL_ADDRESS names another machine, without TLS. Set "
            "SETTLEMENT_TEMPORAL_TLS=true, or set allow_plaintext = true under [database]."
        )


def unreachable(error: BaseException | None) -> SettlementError:
    # A failure to connect comes as Rust's nested structs, with the cause innermost.
    inner = re.search(r'(?:message|error): "?([\w ]+(?:\(\w+\))?)"? }', str(error))
    cause = inner[1] if inner else str(error).rstrip(".") or "it did not answer"
    return SettlementError(
        f"Can't use Temporal: {cause}. Check "
        "SETTLEMENT_TEMPORAL_ADDRESS (host:port) and its TLS settings, or unset it to go on with "
        "Postgres alone. Nothing is lost."
    )


@cache
def _runtime() -> Runtime:
    """The SDK's core would otherwise print to standard output, in the middle of our JSON."""
    logging = LoggingConfig(
        LoggingConfig.default.filter, LogForwardingConfig(getLogger("temporalio"))
    )
    return Runtime(telemetry=TelemetryConfig(logging=logging))
