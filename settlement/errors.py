"""The error that users see, and the reasons for which work waits for them."""

from enum import StrEnum, auto


class SettlementError(Exception):
    """Something a person can put right. The message names the place, the cause and the fix.

    Front ends print it without a traceback, so it must never hold a secret.
    """


class AlreadyRecorded(SettlementError):
    """The same person has made the same decision again. Front ends show this as a success."""


class Cause(StrEnum):
    """Why a thread is held. A budget that is used up gives its own name instead."""

    INPUTS = auto()
    NOTE = auto()
    REJECTED = auto()
    ACCOUNT = auto()
    DRAFT = auto()
    PAYMENT = auto()
    UNKNOWN = auto()
    REFUSED = auto()
    UNWIND = auto()
    RESTORED = auto()
    TEMPLATE = auto()
    VERSION = auto()
    ERROR = auto()
