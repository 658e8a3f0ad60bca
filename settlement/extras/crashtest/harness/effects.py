"""Which requests are effects, and which effect of the unharmed run a request is."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from settlement.extras.crashtest.harness.errors import NoVerdict
from settlement.extras.crashtest.harness.messages import Request, header, leaves

_MODEL_PATH = re.compile(
    r"/chat/completions$|:(stream)?generateContent$|/model/.+/(converse|invoke)[a-z-]*$", re.I
)
# Other services use these paths too, so the body must also name a model.
_LIKELY_MODEL_PATH = re.compile(
    r"/(completions|responses|embeddings|embed|messages|count_tokens|chat|generate)$"
)
# A random token with no digit has more capitals than a name does.
_LIKELY_ID = re.compile(r"\d|\{id\}|(?:[A-Z][^A-Z]*){5}")

Fields = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class Rules:
    """What counts as an effect. The user's patterns beat the defaults."""

    effects: Sequence[str]
    ignore: Sequence[str]

    def is_effect(self, request: Request) -> bool:
        if _matches(request, self.effects):
            return True
        reads = request.method in ("GET", "HEAD", "OPTIONS")
        return not (reads or _calls_a_model(request) or _matches(request, self.ignore))

    def is_idempotent(self, request: Request) -> bool:
        """Whether HTTP promises that the very same request changes nothing a second time."""
        return request.method in ("PUT", "DELETE") and not _matches(request, self.effects)


def _matches(request: Request, patterns: Sequence[str]) -> bool:
    names = (f"{request.method} {request.path}", request.path, request.service)
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


def _calls_a_model(request: Request) -> bool:
    if _LIKELY_MODEL_PATH.search(request.path) and "model" in request.content:
        return True
    return bool(_MODEL_PATH.search(request.path))


@dataclass(frozen=True)
class Call:
    """A request with its trial's id taken out, so that trials can be compared."""

    service: str
    method: str
    segments: tuple[str, ...]
    fields: Fields
    key: str | None

    @classmethod
    def of(cls, request: Request, trial_id: str, key_header: str) -> Self:
        key = header(request.headers, key_header) or None
        segments = tuple(request.path.replace(trial_id, "{id}").split("/"))
        parts = {"path": list(segments), "query": request.query, "body": request.content}
        fields = leaves({**parts, "key": key})
        anonymous = frozenset((name, value.replace(trial_id, "{id}")) for name, value in fields)
        return cls(request.service, request.method, segments, anonymous, key)

    @property
    def route(self) -> tuple[str, str]:
        """The service, and the method and path without whatever looks like an id."""
        path = "/".join("*" if _LIKELY_ID.search(each) else each for each in self.segments)
        return self.service, f"{self.method} {path}"

    @property
    def name(self) -> str:
        return f"{self.method} {'/'.join(self.segments)}"


@dataclass(frozen=True)
class Likeness:
    """What stayed the same about an effect in both unharmed runs. Times and ids drop out."""

    route: tuple[str, str]
    fields: Fields


@dataclass(frozen=True)
class Effect:
    number: int
    name: str
    likeness: Likeness
    twins_before: int
    """How many earlier effects can't be told from this one."""


def learn(first: Sequence[Call], second: Sequence[Call]) -> list[Effect]:
    """Return the effects, given what was accepted in two unharmed runs."""
    _require_the_same(first, second)
    effects: list[Effect] = []
    names: Counter[str] = Counter()
    for number, (call, again) in enumerate(_pairs(first, second), 1):
        segments = zip(call.segments, again.segments, strict=True)
        name = f"{call.method} {'/'.join(a if a == b else '{id}' for a, b in segments)}"
        names[name] += 1
        if names[name] > 1:
            name += f" #{names[name]}"
        likeness = Likeness(call.route, call.fields & again.fields)
        twins = sum(effect.likeness == likeness for effect in effects)
        effects.append(Effect(number, name, likeness, twins))
    return effects


def recognise(call: Call, effects: Sequence[Effect]) -> Likeness | None:
    """Return the nearest effect on the call's route, since a repeat may be reworded."""
    return max(
        (effect.likeness for effect in effects if effect.likeness.route == call.route),
        key=lambda each: (len(each.fields & call.fields), -len(each.fields)),
        default=None,
    )


def _pairs(first: Sequence[Call], second: Sequence[Call]) -> list[tuple[Call, Call]]:
    """Pair each call with the most alike, since parallel calls arrive in any order."""
    left = list(second)
    pairs = []
    for call in first:
        on_route = (each for each in left if each.route == call.route)
        _, again = max(
            ((len(each.fields & call.fields), each) for each in on_route), key=lambda each: each[0]
        )
        left.remove(again)
        pairs.append((call, again))
    return pairs


def _require_the_same(first: Sequence[Call], second: Sequence[Call]) -> None:
    before, after = (Counter(call.route for call in calls) for calls in (first, second))
    for call in (*first, *second):
        if before[call.route] != after[call.route]:
            raise NoVerdict(
                f"The program isn't repeatable. In two unharmed runs, {call.name} was accepted "
                f"{times(before[call.route])} and then {times(after[call.route])}. Make each run "
                "a new job: name it by CRASH_TEST_ID, keep its files in CRASH_TEST_DIR, and "
                "script any model's answers."
            )


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")
