"""The results, as a table in 80 columns and as JSON."""

import re
import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from settlement.extras.crashtest.harness.plan import KEY_MODES, Fault, KeyMode
from settlement.extras.crashtest.harness.verdicts import Verdict

WIDTH = 79

_FAULTS: dict[Fault, str] = {
    "request_held": "killed before the request arrives",
    "reply_held": "killed before the reply arrives",
    "after_reply": "killed just after the reply",
    "two_resumes": "killed, then resumed twice at once",
    "frozen": "frozen while another takes over",
}
_COLOURS: dict[Verdict, int] = {"once": 32, "reported": 33, "repeated": 31, "lost": 31}


@dataclass(frozen=True)
class Result:
    trial: str
    """Its name, as `--trial` takes it."""
    effect: str
    fault: Fault
    keys: KeyMode
    verdict: Verdict
    cause: str | None
    fix: str | None
    repeat: Sequence[str]
    """The command that runs this trial alone."""

    @property
    def failed(self) -> bool:
        return self.verdict in ("repeated", "lost")


@dataclass(frozen=True)
class Report:
    effects: Sequence[str]
    trials: Sequence[Result]
    not_effects: Sequence[str]
    """Requests of the unharmed run that were taken for reads or model calls, or were ignored."""
    notes: Sequence[str]

    @property
    def failures(self) -> list[Result]:
        return [each for each in self.trials if each.failed]

    @property
    def passed(self) -> bool:
        return not self.failures

    def check(self) -> None:
        """Fail the calling test, with the whole report, if anything was repeated or lost."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(f"The crash test failed.\n\n{self.text()}")

    def as_json(self) -> dict[str, object]:
        return {
            "effects": list(self.effects),
            "trials": [vars(each) | {"repeat": shlex.join(each.repeat)} for each in self.trials],
            "not_effects": list(self.not_effects),
            "notes": list(self.notes),
        }

    def text(self, *, colour: bool = False) -> str:
        blocks = ["\n".join(self._table(colour)), *self._explanations()]
        if self.not_effects:
            blocks.append(wrap(f"Not counted as effects: {', '.join(self.not_effects)}."))
        return "\n\n".join([*blocks, *map(wrap, self.notes), self._summary()])

    def _table(self, colour: bool) -> Iterator[str]:
        yield f"{'':40}{'Keys honoured':17}Keys forgotten"
        verdicts = {(each.effect, each.fault, each.keys): each for each in self.trials}
        for effect in dict.fromkeys(each.effect for each in self.trials):
            yield wrap(effect)
            for fault, words in _FAULTS.items():
                row = [verdicts.get((effect, fault, keys)) for keys in KEY_MODES]
                if any(row):
                    yield f"  {words:38}{''.join(_cell(each, colour) for each in row)}".rstrip()

    def _explanations(self) -> Iterator[str]:
        alike: dict[tuple[str | None, str | None], list[Result]] = {}
        for failure in self.failures:
            alike.setdefault((failure.cause, failure.fix), []).append(failure)
        for (cause, fix), (first, *others) in alike.items():
            lines = [wrap(f"{cause}"), wrap(f"  Fix: {fix}"), "  Repeat it:", _shell(first.repeat)]
            if others:
                lines.append(wrap(f"  Or with --trial {', '.join(each.trial for each in others)}"))
            yield "\n".join(lines)

    def _summary(self) -> str:
        counts = Counter(each.verdict for each in self.trials)
        tally = ", ".join(f"{counts[each]} {each}" for each in _COLOURS if counts[each])
        trials = "1 trial" if len(self.trials) == 1 else f"{len(self.trials)} trials"
        if self.passed:
            return f"Passed. Nothing was repeated or lost in {trials}: {tally}."
        return f"Failed {len(self.failures)} of {trials}: {tally}."


def wrap(text: str) -> str:
    """Wrap each line to the width, keeping its indent."""
    return "\n".join(
        textwrap.fill(
            line, WIDTH, subsequent_indent=" " * line.find(line.lstrip()), break_on_hyphens=False
        )
        for line in text.splitlines()
    )


def _cell(result: Result | None, colour: bool) -> str:
    if not result:
        return f"{'-':17}"
    word = result.verdict.upper() if result.failed else result.verdict
    shown = f"\x1b[{_COLOURS[result.verdict]}m{word}\x1b[0m" if colour else word
    return shown + " " * (17 - len(word))


def _shell(command: Sequence[str]) -> str:
    """The command, on as many lines as it needs, ready to paste."""
    text = "   "
    for word in command:
        first, *rest = map(shlex.quote, _pieces(word))
        if len(text.rpartition("\n")[2]) + len(first.partition("\n")[0]) > WIDTH - 3:
            text += " \\\n     "
        text += " " + "\\\n".join([first, *rest])  # With no space between, they are one word.
    return text


def _pieces(word: str) -> list[str]:
    """Cut a word that is too long for a line, after a space or a slash if it has one."""
    pieces = [""]
    for part in re.findall(r"[^\s/]{1,12}[\s/]?|[\s/]", word):
        if max(map(len, shlex.quote(pieces[-1] + part).split("\n"))) > WIDTH - 9:
            pieces.append("")
        pieces[-1] += part
    return pieces
