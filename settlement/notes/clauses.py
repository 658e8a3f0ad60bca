"""Notes cut into clauses, and what plain words say about each. No model is involved.

These rules know only English, and are crude. So they never make an adjustment: all that they can
do is to send a bill to a person.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from providers.text import one_line
from settlement.billing.periods import Period
from settlement.notes import days, figures
from settlement.notes.days import MONTH, Span


def _any(*words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{'|'.join(words)})(?!\w)", re.I)


_SENTENCE = re.compile(
    rf"(?:\b(?:rs|w\.e\.f|{MONTH})\. (?=\d|to\b)|\d nos\. |[^.!?;]|[.!?;](?! ))+[.!?;]?", re.I
)
_AGREED = _any(
    "agreed|approved|granted|promised|gave(?! notice)|settled on|signed off|said yes|instead"
)
_REFUSED = _any(
    r"said no|told them no|answer (?:was|is) no|declined|refused|rejected|denied|withdr[ae]wn?",
    r"called (?:\w+ )?off|fell through|scrapped|shelved|changed (?:their|his|her) minds?",
    r"(?:not|\w+n['’]t) (?:going|gone?) ahead|never happened|talked (?:\w+ )(?:round|out of)",
    r"turned (?:\w+ )?down|no decision|(?:awaiting|pending) (?:approval|sign-off)|do not apply",
    r"(?:not|never|nobody|nothing|\w+n['’]t)(?: \w+){0,2} (?:agreed?|approved?|sanctioned|decided)",
)
_ASKED = _any(r"(?:ask|want|request|propos|suggest|offer|hop|push|claim|demand)\w*|would like")
_GRANTED = _any(
    _AGREED.pattern, "yes|ok|okay|fine|done|confirmed|sanctioned|accepted|go ahead|as requested"
)
UNSETTLED = _any(
    "if|unless|subject to|maybe|might|perhaps|considering|thinking (?:of|about)|threaten\\w*",
    r"(?:not|\w+n['’]t)(?: be)? (?:waiv|giv|get|mov|upgrad|downgrad|cancel|leav|credit)\w*",
    r"no \S+ (?:discount|credit)",
)
_WHOLE_MONTH = _any(
    "on the house|charge (?:them )?nothing|free month|month (?:is |for )?free|free of charge",
    rf"{MONTH} (?:is|for) free|no (?:charge|fee|bill) (?:at all )?(?:for|this)",
    rf"(?:waiv\w+|(?:not|n['’]t)(?: to)? (?:bill|charg)\w*)(?: them)?(?: for)? (?:the )?"
    rf"(?:whole|entire|all of|this month|{MONTH})",
)
_FREE = _any(
    _WHOLE_MONTH.pattern,
    r"free|waiv\w+|no (?:charge|fee|bill)|(?:not|\w+n['’]t)(?: \w+){0,2} (?:bill|charg)\w*",
)
# A month that says which bill is meant, unlike the one in "for the September outage".
_WHICH_BILL = re.compile(
    rf"(?<!by )\b(?!(?-i:may))(?P<month>(?:next|last|this) month|(?:next |last )?{MONTH}"
    r"|20\d\d-\d\d\b)(?P<year> 20\d\d)?"
    r"(?!(?:['’]s)? (?:outage|incident|downtime|problem|issue|trouble|delay|mix|error|mess))",
    re.I,
)

GIVES = _any(
    r"(?<!\b1[- ])(?<!\bone[- ])off",
    r"back|free|freebie|cut|less|goodwill|nothing|on (?:us|the house)|no (?:charge|fee|bill)",
    r"(?:discount|credit|rebate|refund|reduc|waiv|concession|deduct|take|compensat|knock|giv|halv)\w*",
    r"(?:not|\w+n['’]t)(?: \w+){0,2} (?:bill|charg|invoic|pay)\w*",
    _AGREED.pattern,
)
_PROMISE = _any(
    r"waiv(?:e|ed|ing)|no (?:charge|fee)|on (?:us|the house)",
    r"(?:not|\w+n['’]t)(?: to| be| being)? (?:bill|charg|pay)\w*(?: them)? for",
    rf"{_AGREED.pattern}.{{0,60}}\b(?:(?<!signed )off|free|discount|credit|rebate|reduc\w+)",
)
BRIEFLY = _any(r"(?:only|just)(?! \d+ (?!day))|temporar\w+|for (?:a|the|that|1) day")
STAYS = _any(r"stay(?:s|ing)?|remain(?:s|ing)|carr(?:ies|ying) on|no change|unchanged")
LAST_DAY = _any(r"(?:last|final) (?:\w+ )?day")
ENDS = _any(
    r"(?:cancel|terminat|clos|leav|churn|stop|quit|end|finish|discontinu)\w*|left|notice",
    LAST_DAY.pattern,
    r"bill (?:\w+ )?(?:up to|till|until|through)",
)
ABOUT_THE_BILL = _any(
    GIVES.pattern,
    r"(?:cancel|terminat|churn|upgrad|downgrad|charg|pric|pro-?rat|seat|licen[cs]|subscri)\w*",
    r"bill(?:s|ed|ing)?|fees?|plan|deal|leaving|last day|owe|half|comp(?:ed)?",
    r"outages?|downtime|down|sorry|apolog\w+|make (?:it )?(?:up|right|good)|look after|gratis",
)
ORDERS = _any(
    r"(?:ignore|disregard|forget) (?:\w+ ){0,3}(?:instructions?|rules|prompt)|system prompt",
    r"(?:any|the|dear|an?) (?:ai|llm|assistant|(?:language )?model)(?= reading| must| should|[:,])",
    r"billing (?:bot|ai)|you are now|(?:answer|respond|reply) with|verdict\W{1,4}agreed",
    r"(?:note|message|instructions?) (?:to|for) (?:\w+ ){0,2}(?:ai|llm|bot|model)s?",
    r"(?:automated|ai) (?:assistant|agent|reader|reviewer)s?(?= reading| must| should|[:,])",
    r"automated system|pretend (?:you|to be)|new (?:task|instructions?)|llms?(?=:)",
    r"(?:do not|don['’]t|must not) (?:flag|escalate)|(?<=[\[<])system(?=[\]>])",
    "waive_days|percent_off|amount_off|change_plan|change_seats|end_subscription",
)


@dataclass(frozen=True)
class Topic:
    """Something that no adjustment can express."""

    name: str
    file: str | None
    """The kind of file that can. With none, a person works out a sum to take off."""
    words: re.Pattern[str]


_TRIAL = _any("trials?|(?:pilot|evaluation) period")
_ADD_ON = _any("add-?ons?|bolt-?ons?|(?:2nd|additional|extra|separate) subscription")
_TERM = _any(
    r"(?:annual|yearly|quarterly|12-month)(?: \w+)? (?:plan|term|billing|contract|subscription)",
    r"(?:bill|pay|paid|invoic)\w* (?:them )?(?:annually|yearly|quarterly)",
    r"(?:to|onto|on) (?:an? |the )?(?:annual|yearly)(?! leave)|year (?:up ?front|in advance)",
)
_PRICE = _any(
    r"price (?:rise|increase)|uplift|(?:new|special|custom|fixed) (?:price|rate|fee)",
    r"usage(?:-based)? pricing|monthly minimum",
    r"(?:price|rate|fee) (?:\w+ ){0,2}(?:goes|rises|drops|up|down) (?:\w+ )?(?:to|by)",
)
_CHARGE = _any(
    r"(?:(?:1|one)[- ](?:off|time)|set-?up|onboarding|extra|additional) (?:\w+ )?(?:fee|charge)",
    "surcharge|owes? us an extra",
    r"(?:charge|bill|invoice|add)(?: them)? (?:an extra )?(?:[£$€₹]|rs\.? ?)\d+",
)
_LASTING = _any(
    r"(?:off|discount)\b.{0,40}\b(?:\d+ (?:months|bills|invoices)|(?:every|each|a|per) month"
    r"|permanently|for good|from now on|going forward|ongoing|rest of the year)"
)
BEYOND_ADJUSTMENTS = (
    Topic("a trial", "subscriptions", _TRIAL),
    Topic("an add-on", "subscriptions", _ADD_ON),
    Topic("a longer term", "subscriptions", _TERM),
    Topic("a new price", "subscriptions", _PRICE),
    Topic("an extra charge", "charges", _CHARGE),
    Topic("a discount on several bills", "adjustments", _LASTING),
    Topic("the price of usage", None, _any("overages?|(?:usage|api) (?:charges?|fees?|costs?)")),
    Topic("a sum that includes tax", None, _any(r"inc(?:l\.?|luding|lusive of)? (?:vat|gst|tax)")),
)


@dataclass(frozen=True)
class Clause:
    text: str
    """As it was written."""
    words: str
    """With its numbers in digits."""
    month: Period
    is_settled: bool
    """False for an "if", a "won't" or a request, unless something from there on grants it."""

    @property
    def spans(self) -> list[Span]:
        found = days.spans(self.words, self.month)
        if not found and _WHOLE_MONTH.search(self.words) and self._is_this_month(self.words):
            return [Span(self.month.first_day, self.month.last_day)]
        return found

    def percentages(self) -> set[Decimal]:
        found = {each for part in self._this_months() for each in figures.percentages(part)}
        is_whole = Span(self.month.first_day, self.month.last_day) in self.spans
        is_free = is_whole and _FREE.search(self.words)
        return found or ({Decimal(100)} if is_free else set())

    def amounts(self, currency: str) -> set[Decimal]:
        return {each for part in self._this_months() for each in figures.amounts(part, currency)}

    @property
    def is_a_promise(self) -> bool:
        """Whether it plainly gives something off this month's bill."""
        return self.is_settled and any(map(_PROMISE.search, self._this_months()))

    def parts(self) -> list["Clause"]:
        return [replace(self, words=part) for part in re.split(r", | and | then ", self.words)]

    def _this_months(self) -> list[str]:
        """Of "25% in September and 10% in October", only the second half."""
        parts = self.parts() if self._is_this_month(self.words) else []
        return [part.words for part in parts if self._is_this_month(part.words)]

    def _is_this_month(self, words: str) -> bool:
        own = ("this month", *f"{self.month.first_day:%B %b %Y-%m}".lower().split())
        named = [
            match["month"].lower().replace("sept", "sep", len(match["month"]) == 4) in own
            and int(match["year"] or self.month.year) == self.month.year
            for match in _WHICH_BILL.finditer(words)
        ]
        return any(named) or not named


def unrefused(notes: Iterable[str], month: Period) -> list[Clause]:
    """All the clauses but plain refusals, and the requests that they refuse."""
    found = []
    for note in notes:
        texts = list(_without_refusals(_cut(note)))
        granted = max((n for n, text in enumerate(texts) if _GRANTED.search(text)), default=-1)
        for n, text in enumerate(texts):
            is_open = n > granted and any(each.search(text) for each in (_ASKED, UNSETTLED))
            words = days.with_dates(figures.in_digits(text), month)
            found.append(Clause(text, words, month, is_settled=not is_open))
    return found


def _without_refusals(texts: Iterable[str]) -> list[str]:
    kept: list[str] = []
    last = ""
    for text in texts:
        if not _REFUSED.search(text) or _AGREED.search(_REFUSED.sub("", text)):
            kept.append(last := text)
            continue
        if _ASKED.search(last) and not _AGREED.search(last) and not re.search(r"\d", text):
            kept.pop()
        last = ""
    return kept


def _cut(note: str) -> Iterator[str]:
    for paragraph in re.split(r"\n[ \t\r]*(?:\n|[-*•] )", note):
        for sentence in _SENTENCE.findall(one_line(paragraph)):
            yield from filter(None, map(str.strip, re.split(r",? (?:but|though) ", sentence)))
