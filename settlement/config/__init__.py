"""A workspace's settings and secrets."""

from settlement.config.settings import Settings
from settlement.config.workspace import Workspace

__all__ = ["Settings", "Workspace"]
