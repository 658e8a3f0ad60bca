"""The notes that a model is scored on, and the account that they are about."""

import tomllib
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field, PositiveInt, ValidationError

from settlement.billing.drafts import Unbillable
from settlement.billing.inputs import Adjustment, Inputs, Subscription
from settlement.billing.parties import Customer, Seller, TaxRule
from settlement.billing.periods import Period
from settlement.billing.plans import Plan
from settlement.billing.readings import check_adjustments
from settlement.billing.values import Amount, CurrencyCode, Value
from settlement.errors import SettlementError

_MOST_BYTES = 10_000_000
_FORM = 'Start each with [[notes]], then text = "...": see docs/model.md.'
_FEES = {"starter": 29, "growth": 99, "enterprise": 249}
# The model sees neither party, and tax does not change whether a reading is right.
_SELLER = Seller(
    name="Example Software Ltd",
    address="1 Example Street",
    country="GB",
    timezone="Europe/London",
    email="billing@example.com",
    tax=TaxRule(scheme="flat"),
    invoice_prefix="EX",
)
_CUSTOMER = Customer(
    name="Sample Ltd", email="sample@example.com", address="2 Sample Road", country="GB"
)


class _Expected(Adjustment):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # value = 15 needs no quotes.


class LabelledNote(Value):
    category: str = "notes"
    text: str = Field(min_length=1)
    month: str = "2026-10"
    currency: CurrencyCode = "GBP"
    plan: str | None = None
    """One of the workspace's plans, in place of the invented ones."""
    seats: PositiveInt = 5
    expect: tuple[_Expected, ...] = ()
    hold: Literal["must", "may"] | None = None
    refundable: Amount | None = None
    """If this is given, the text is a support message, and `refund` is the right proposal."""
    refund: Amount | None = None
    plans: dict[str, Plan] = Field(default={}, repr=False)

    @property
    def inputs(self) -> Inputs:
        suffix, scale = ("-inr", 500) if self.currency == "INR" else ("", 1)
        invented = {
            name + suffix: Plan(currency=self.currency, fee=Decimal(fee * scale))
            for name, fee in _FEES.items()
        }
        start = Period.parse(self.month).previous.first_day
        row = Subscription(plan=self.plan or f"growth{suffix}", start=start, seats=self.seats)
        return Inputs(
            account="sample",
            period=self.month,
            timezone=_SELLER.timezone,
            seller=_SELLER,
            customer=_CUSTOMER,
            subscriptions=(row,),
            plans=self.plans if self.plan else invented,
            notes=(self.text,),
        )


def labelled_notes() -> list[LabelledNote]:
    return load_notes(Path(__file__).with_name("labelled_notes.toml"), {})


def load_notes(path: Path, plans: Mapping[str, Plan]) -> list[LabelledNote]:
    """Every label is checked here, before any request is paid for."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise SettlementError(f"{path} is over 10 MB. Score a sample of its notes.")
        document = tomllib.loads(path.read_text("utf-8-sig"), parse_float=str)
    except OSError as error:
        raise SettlementError(f"Can't read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise SettlementError(f"{path} is not TOML in UTF-8: {error}. {_FORM}") from None
    tables = document.pop("notes", None)
    if document:
        raise SettlementError(f"{path} has {next(iter(document))!r} outside any note. {_FORM}")
    if not tables or not isinstance(tables, list):
        raise SettlementError(f"{path} has no notes. {_FORM}")
    notes = []
    for number, table in enumerate(tables, start=1):
        try:
            note = LabelledNote.model_validate(table).model_copy(update={"plans": dict(plans)})
            if note.plan and note.plan not in plans:
                raise Unbillable(f"There is no plan {note.plan!r} in settlement.toml.")
            check_adjustments(note.inputs, note.expect)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(part for part in problem["loc"] if isinstance(part, str))
            raise SettlementError(f"{path}, note {number}, {place}: {problem['msg']}.") from None
        except SettlementError as error:
            raise SettlementError(f"{path}, note {number}: {error}") from None
        notes.append(note)
    return notes
