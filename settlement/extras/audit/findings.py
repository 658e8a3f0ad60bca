"""What an audit can find."""

import hashlib
from dataclasses import dataclass
from typing import Literal

# The gravest first, which is the order that they are listed in.
Kind = Literal[
    "double_charge",
    "double_refund",
    "double_mail",
    "day_billed_twice",
    "day_left_out",
    "unknown_payment",
    "payment_mismatch",
    "unknown_refund",
    "refund_mismatch",
    "books_mismatch",
    "outside_payment",
    "invoice_mismatch",
    "credit_note_mismatch",
    "unstable_key",
    "number_gap",
    "incident",
    "stuck",
    "unchecked",
]


@dataclass(frozen=True)
class Finding:
    kind: Kind
    account: str | None
    """None when it is about no one account."""
    detail: str
    command: str | None = None
    """What to run about it."""

    @property
    def id(self) -> str:
        """The same in each audit, for as long as the facts are."""
        said = f"{self.kind} {self.account} {self.detail}"
        return hashlib.sha256(said.encode()).hexdigest()[:8]
