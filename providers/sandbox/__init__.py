"""A loopback process that stands in for Stripe, a mail relay and a model.

Importing this package is quick: the servers are only loaded in the process that runs them.
"""

from pathlib import Path

from providers.sandbox.faults import FaultKind, Held, Operation
from providers.sandbox.handle import Sandbox
from providers.sandbox.journal import SandboxError, read_records
from providers.sandbox.records import (
    Charge,
    Dispute,
    Intent,
    Mail,
    ModelCall,
    Records,
    Refund,
    Request,
)

__all__ = [
    "Charge",
    "Dispute",
    "FaultKind",
    "Held",
    "Intent",
    "Mail",
    "ModelCall",
    "Operation",
    "Records",
    "Refund",
    "Request",
    "Sandbox",
    "SandboxError",
    "read_records",
    "serve",
]


def serve(directory: Path, *, port: int = 0, smtp_port: int = 0) -> None:
    """Print the environment to export, then serve until SIGINT or SIGTERM."""
    from providers.sandbox.server import run

    run(directory, port, smtp_port, parent=None)
