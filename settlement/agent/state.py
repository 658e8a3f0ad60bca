"""What a checkpoint holds: plain strings and integers, with no personal data and no secrets."""

from typing import Literal, TypedDict

FLOW_VERSION = 1
"""Raise this when a node or a state key changes. Threads parked by older code are then rebuilt."""


class BillState(TypedDict, total=False):
    flow_version: int
    digest: str
    amount_minor: int
    currency: str
    needs: Literal["nothing", "reading", "approval", "payment", "retry", "unwinding"]
    """What the last node found that the bill needs. The routers read it."""


class RefundState(TypedDict, total=False):
    flow_version: int
    standing: str


class NoticeState(TypedDict, total=False):
    flow_version: int
