"""Columns that have no meaning here, but that someone expects to change a bill.

Passing over `Discount` in one quiet line would bill list prices. So a file with such a column is
refused until the column is mapped, or ignored by name.
"""

import re
from dataclasses import dataclass

from settlement.importing.cells import NOTHING
from settlement.importing.options import Kind

_NO = r"no?|f(alse)?|\W*0+([.,]0+)?\W*"
_YES = r"y(es)?|t(rue)?|1"
_FINE = r"ok|active|live|valid|success(ful)?|succeeded|completed?|processed|approved|posted|2\d\d"
_ONLY_WORDS = re.compile(r"\b(reason|feedback|notes?|comments?|name|email|description|metadata)\b")


@dataclass(frozen=True)
class Risk:
    words: str
    advice: str
    harmless: str = _NO
    """Values that would change nothing."""

    def is_in(self, cell: str) -> bool:
        cell = cell.casefold()
        return cell not in NOTHING and not re.fullmatch(self.harmless, cell)


_DISCOUNT = Risk(
    r"discount\w*|coupons?|promo\w*|rebate|(percent|amount) off", "import it as an adjustment"
)
_TAX = Risk(
    r"(tax|vat|gst) (rate|percent\w*|exempt\w*|incl\w*|amount)|(inc\w*|zero) (tax|vat|gst|rated)"
    r"|^(tax|vat|gst|exempt)$",
    "tax follows from settlement.toml, and the account's country and tax_id",
)
_LEFT_OUT = "take out the rows that shouldn't count"
_MAY_NOT_COUNT = [
    Risk(r"(is )?(deleted|void(ed)?|cancell?ed|refunded|reversed|rejected|test|free)", _LEFT_OUT),
    Risk(r"billable|chargeable|approved|active", _LEFT_OUT, _YES),
    Risk("status", _LEFT_OUT, _FINE),
]
_PRICE = r"price|amount|fees?|cost|charge|rate|mrr|arr|acv|value|total"

_RISKS: dict[Kind, list[Risk]] = {
    "accounts": [
        _DISCOUNT,
        _TAX,
        Risk(r"balance|^credit$", "import it with `settlement import balances`"),
    ],
    "subscriptions": [
        _DISCOUNT,
        _TAX,
        Risk(r"set ?up|onboarding|one (off|time)", "import it as a charge"),
        Risk(r"minimum|commit\w*|included|allowance|overage", "it belongs in the plan"),
        Risk(r"frequency|interval|cycle|cadence|billed|billing period", "it belongs in the plan"),
        Risk(_PRICE, "if it is the fee for one seat, map it to fee"),
        Risk(r"trial|free", "if it is the last free day, map it to trial_end"),
        Risk(r"cancel\w*|end(s|ed)?|expir\w*|churn\w*|terminat\w*|paused?", "map it to end"),
        Risk(r"seats?|users|licen[cs]es|quantity|qty", "map it to seats"),
        *_MAY_NOT_COUNT,
    ],
    "usage": [
        _DISCOUNT,
        Risk(r"price|cost|charge|multiplier|weight|factor", "prices belong in the plan"),
        Risk(r"operation type", "only events that add up can be imported"),
        *_MAY_NOT_COUNT,
    ],
    "adjustments": [
        Risk(r"duration|cap|max\w*|limit|plan|meter", "it applies to whole bills, for its dates"),
        *_MAY_NOT_COUNT,
    ],
    "notes": [],
    "payments": [],
    "balances": [],
    "rates": [],
    "charges": [
        _DISCOUNT,
        _TAX,
        Risk(_PRICE, "amount is the price of one, before tax; map the column that says that"),
        Risk(r"frequency|interval|recurring|months", "a charge is made once"),
        *_MAY_NOT_COUNT,
    ],
}


def risk_of(kind: Kind, heading: str) -> Risk | None:
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", heading)).casefold()
    if _ONLY_WORDS.search(words):
        return None
    risks = _RISKS.get(kind, [_DISCOUNT, _TAX, *_MAY_NOT_COUNT])
    return next((risk for risk in risks if re.search(rf"\b({risk.words})\b", words)), None)
