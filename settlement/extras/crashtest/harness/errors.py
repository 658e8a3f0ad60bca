"""Why a test can end with no verdict."""


class NoVerdict(Exception):
    """The program could not be tested. The message gives the cause and the fix."""
