"""A few rules that play the model's part. They read plain notes and call the rest unclear."""

import calendar
import re
from datetime import date
from decimal import Decimal

Answer = dict[str, object]

_MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_name) if name}
_MONTH = "|".join(_MONTHS)
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?"
_UNTIL = r"\s*(?:to|until|through|-|–)\s*"
_NUMBER = r"(\d+(?:,\d{2,3})*(?:\.\d+)?)"
_CODES = "GBP|INR|USD|EUR|JPY"

_DAYS = re.compile(
    rf"\b{_DAY}(?:(?: ({_MONTH}))?{_UNTIL}{_DAY})? ({_MONTH})\b(?: (\d{{4}}))?", re.I
)
_ISO_DAYS = re.compile(rf"(\d{{4}}-\d\d-\d\d)(?:{_UNTIL}(\d{{4}}-\d\d-\d\d))?")
_PERCENT_OFF = re.compile(rf"{_NUMBER} ?(?:%|per ?cent) (?:off|discount)", re.I)
_AMOUNT_OFF = re.compile(rf"{_NUMBER}(?: (?:{_CODES}))? (?:off|discount|credit)\b", re.I)
_MONEY = re.compile(
    rf"(?:[£$€₹¥]|\b(?:{_CODES}|Rs\.?) ?){_NUMBER}|{_NUMBER} (?:{_CODES}|pounds|rupees)\b"
    r"|(?<![\d.,])(\d+(?:,\d{2,3})*\.\d\d)\b",
    re.I,
)
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+")
_TURNED_DOWN = re.compile(
    r"\b(said no|turned (it |them )?down|we (declined|refused|rejected)|(not|never) agreed?)\b",
    re.I,
)
_WAIVED = re.compile(r"\b(not to (bill|charge)|(do not|don't|won't) (bill|charge)|waived?)\b", re.I)
_AGREED = re.compile(r"\b(agreed|approved|promised|granted|gave|give|apply)\b", re.I)
_DOUBTFUL = re.compile(r"\b(if|unless|maybe|might|perhaps|(last|next) month)\b|\?", re.I)
_NEGATED = re.compile(r"\b(not|no|never)\b|n't", re.I)
_IN_FULL = re.compile(r"\b(in full|full refund|everything|all (of )?(my|our) money)\b", re.I)
_LONGEST_TEXT = 4000


def read_notes(notes: list[str], month: str) -> Answer:
    adjustments: list[Answer] = []
    unclear = False
    for note in notes:
        if _TURNED_DOWN.search(note) and not _AGREED.search(_TURNED_DOWN.sub("", note)):
            continue
        sentences = _SENTENCE_BREAK.split(note.strip())
        found = [made for sentence in sentences if (made := _adjustment(sentence, note, month))]
        if not found or _TURNED_DOWN.search(note):
            unclear = True
        else:
            adjustments += found
    return {"adjustments": adjustments, "unclear": unclear}


def propose_refund(message: str, refundable: str) -> Answer:
    message = message[:_LONGEST_TEXT]
    named = list(_MONEY.finditer(message))
    amounts = {_number(next(filter(None, match.groups()))) for match in named}
    if len(amounts) == 1:
        amount, quote = amounts.pop(), named[0].group()
    elif not amounts and (in_full := _IN_FULL.search(message)):
        amount, quote = refundable, in_full.group()
    else:
        return {
            "amount": None,
            "reason": "No single amount is named.",
            "quote": "",
            "unclear": True,
        }
    reason = _SENTENCE_BREAK.split(message.strip())[0][:200]
    return {"amount": amount, "reason": reason, "quote": quote, "unclear": False}


def _adjustment(sentence: str, note: str, month: str) -> Answer | None:
    if len(note) > _LONGEST_TEXT or _DOUBTFUL.search(sentence):
        return None
    blank: Answer = {"value": None, "first_day": None, "last_day": None, "quote": sentence}
    if _NEGATED.search(_WAIVED.sub("", sentence)):
        return None
    if _WAIVED.search(sentence):
        days = _days(sentence, month) or _days(note, month)
        if days is None:
            return None
        return {"kind": "waive_days", **blank, "first_day": days[0], "last_day": days[1]}
    months_named = {
        _MONTHS[name.lower()] for name in re.findall(rf"\b({_MONTH})\b", sentence, re.I)
    }
    if not _AGREED.search(sentence) or any(f"-{n:02}" != month[-3:] for n in months_named):
        return None
    for kind, pattern in (("percent_off", _PERCENT_OFF), ("amount_off", _AMOUNT_OFF)):
        if match := pattern.search(sentence):
            return {"kind": kind, **blank, "value": _number(match.group(1))}
    return None


def _days(text: str, month: str) -> tuple[str, str] | None:
    """The one run of days that the text names, if it lies in the billing month."""
    written, iso = _DAYS.findall(text), _ISO_DAYS.findall(text)
    if len(written) + len(iso) != 1:
        return None
    try:
        if iso:
            first, last = (date.fromisoformat(day or iso[0][0]) for day in iso[0])
        else:
            first_day, first_month, last_day, last_month, year = written[0]
            year = int(year or month[:4])
            first = date(year, _MONTHS[(first_month or last_month).lower()], int(first_day))
            last = date(year, _MONTHS[last_month.lower()], int(last_day or first_day))
    except ValueError:
        return None
    if first > last or {f"{first:%Y-%m}", f"{last:%Y-%m}"} != {month}:
        return None
    return first.isoformat(), last.isoformat()


def _number(written: str) -> str:
    return str(Decimal(written.replace(",", "")))
