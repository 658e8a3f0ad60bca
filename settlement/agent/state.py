"""What a checkpoint holds: plain strings and integers, with no personal data and no secrets."""

from typing_extensions import TypedDict

FLOW_VERSION = 3
"""Raise this when a node or a state key changes. Threads parked by older code are then rebuilt."""


class BillInput(TypedDict):
    account: str
    period: str


class BillState(BillInput, total=False):
    """The draft that was priced. It can stop a charge, but never decides its amount."""

    digest: str
    amount_minor: int
    currency: str


class RefundState(TypedDict):
    ticket: str


class NoticeState(TypedDict):
    message: str
