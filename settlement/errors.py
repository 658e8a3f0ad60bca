"""The error that users see."""


class SettlementError(Exception):
    """Something a person can put right. The message names the place, the cause and the fix.

    Front ends print it without a traceback, so it must never hold a secret.
    """
