"""The whole test: learn the effects from two unharmed runs, then try each fault at each."""

import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from settlement.extras.crashtest.harness.effects import Call, Effect, Rules, learn, recognise
from settlement.extras.crashtest.harness.errors import NoVerdict
from settlement.extras.crashtest.harness.plan import (
    FAULTS,
    FREEZE,
    KEY_HEADER,
    KEY_MODES,
    REPORTED,
    TIMEOUT,
    Plan,
    Strike,
    words,
)
from settlement.extras.crashtest.harness.redaction import Redactor
from settlement.extras.crashtest.harness.report import Report, Result
from settlement.extras.crashtest.harness.services import Service
from settlement.extras.crashtest.harness.trial import Record, Trial
from settlement.extras.crashtest.harness.verdicts import judge

MODULE = "python -m settlement.crashtest"


def crash_test(
    command: str | Sequence[object],
    *,
    services: Sequence[str] = (),
    resume: str | Sequence[object] | None = None,
    effects: Sequence[str] = (),
    ignore: Sequence[str] = (),
    key_header: str = KEY_HEADER,
    trials: Sequence[str] = (),
    timeout: float = TIMEOUT,
    freeze: float = FREEZE,
    env: Mapping[str, str] | None = None,
    progress: Callable[[str], None] = lambda line: None,
    invoked_as: str = MODULE,
) -> Report:
    """Crash-test a command, or raise `NoVerdict`.

    The arguments are the command line's options. `env` adds to the program's environment.
    """
    services, effects, ignore, trials = map(_listed, (services, effects, ignore, trials))
    plan = Plan(
        command=words(command),
        resume=words(resume or command),
        services=[Service.parse(each) for each in services or ["CRASH_TEST_URL"]],
        rules=Rules(effects, ignore),
        key_header=key_header,
        timeout=timeout,
        freeze=freeze,
        environment=_bypassing_proxies({**os.environ, **(env or {})}),
    )
    if not plan.command or not plan.resume:
        raise NoVerdict("The command is empty. Give the one that runs your program.")
    redactor = Redactor(plan.environment, key_header)
    invocation = [*words(invoked_as), *_options(plan, services)]
    try:
        return _run(plan, trials, redactor, progress, invocation)
    except NoVerdict as error:
        raise NoVerdict(redactor.clean(str(error))) from None


def _run(
    plan: Plan,
    chosen: Sequence[str],
    redactor: Redactor,
    progress: Callable[[str], None],
    invocation: Sequence[str],
) -> Report:
    clean = redactor.clean
    progress("Running it unharmed, twice, to find its effects")
    unharmed = Trial(plan, redactor).unharmed()
    _require_an_effect(plan, unharmed)
    effects = learn(_calls(unharmed), _calls(again := Trial(plan, redactor).unharmed()))
    strikes = _strikes(effects, chosen)

    results = []
    notes = dict.fromkeys(_notes_on_unharmed(plan, unharmed))
    for number, strike in enumerate(strikes, 1):
        name = clean(strike.effect.name)
        progress(f"Trial {number} of {len(strikes)}: {strike.fault}, keys {strike.keys}, {name}")
        record = Trial(plan, redactor).harmed(strike, effects, again)
        finding = judge(strike, effects, record, unharmed, plan.key_header)
        repeat = [*invocation, "--trial", str(strike), "--", *plan.command]
        results.append(
            Result(
                trial=str(strike),
                effect=name,
                fault=strike.fault,
                keys=strike.keys,
                verdict=finding.verdict,
                cause=finding.cause and clean(finding.cause),
                fix=finding.fix,
                repeat=[clean(word) for word in repeat],
            )
        )
        notes |= dict.fromkeys(_notes_on_resume(effects, record, finding.verdict == "once"))
    return Report(
        effects=[clean(effect.name) for effect in effects],
        trials=results,
        not_effects=[clean(name) for name in _names(unharmed.traffic.not_effects)],
        notes=[clean(note) for note in notes],
    )


def _listed(given: Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


def _bypassing_proxies(environment: dict[str, str]) -> dict[str, str]:
    """With HTTP_PROXY set, many clients would send even a loopback request through it."""
    bypassed = environment.get("no_proxy") or environment.get("NO_PROXY")
    if bypassed != "*":
        bypassed = f"{bypassed},127.0.0.1" if bypassed else "127.0.0.1"
    return environment | {"no_proxy": bypassed, "NO_PROXY": bypassed}


def _options(plan: Plan, services: Sequence[str]) -> Iterator[str]:
    """The options that would give this plan again."""
    given = {
        "--service": services,
        "--effect": plan.rules.effects,
        "--ignore": plan.rules.ignore,
        "--resume": [shlex.join(plan.resume)] if plan.resume != plan.command else [],
        "--key-header": [plan.key_header] if plan.key_header != KEY_HEADER else [],
        "--timeout": [f"{plan.timeout:g}"] if plan.timeout != TIMEOUT else [],
        "--freeze": [f"{plan.freeze:g}"] if plan.freeze != FREEZE else [],
    }
    for option, values in given.items():
        for value in values:
            yield from (option, value)


def _calls(record: Record) -> list[Call]:
    return [each.call for each in record.traffic.accepted]


def _names(calls: Iterable[Call]) -> list[str]:
    """One name for each route."""
    return list({call.route: call.name for call in calls}.values())


def _require_an_effect(plan: Plan, unharmed: Record) -> None:
    traffic = unharmed.traffic
    if traffic.accepted:
        return
    if traffic.refused:
        raise unharmed.no_verdict(
            f"The receiver accepted no effect of the unharmed run: {traffic.refused[0]}. Give "
            "it whatever the job needs, and make ids and keys from CRASH_TEST_ID."
        )
    if traffic.not_effects:
        raise NoVerdict(
            f"The program made no effects. {', '.join(_names(traffic.not_effects))} counted as "
            "reading, calling a model or ignored. If one changes something, name it with --effect."
        )
    variables = " or ".join(service.variable for service in plan.services)
    raise unharmed.no_verdict(
        f"The program never reached the proxy. It must read its service's address from "
        f"{variables}; if it reads another variable, name that with --service."
    )


def _strikes(effects: Sequence[Effect], chosen: Sequence[str]) -> list[Strike]:
    every = [Strike(each, f, keys) for each in effects for f in FAULTS for keys in KEY_MODES]
    for pattern in chosen:
        if not any(_is_named(strike, pattern) for strike in every):
            raise NoVerdict(
                f"There is no trial {pattern}. Name one like 1:reply_held:forgotten: an effect "
                f"from 1 to {len(effects)}, a fault ({', '.join(FAULTS)}), and honoured or "
                "forgotten."
            )
    return [each for each in every if any(_is_named(each, name) for name in chosen or ["*"])]


def _is_named(strike: Strike, pattern: str) -> bool:
    return fnmatchcase(str(strike), pattern) or fnmatchcase(str(strike), f"{pattern}:*")


def _notes_on_unharmed(plan: Plan, unharmed: Record) -> Iterator[str]:
    if unharmed.exit_codes[0] == REPORTED:
        yield "The unharmed run exits 3 too, so a lost effect would show as reported."
    if refused := dict.fromkeys(unharmed.traffic.refused):
        yield f"Not accepted unharmed, and so not tested: {', '.join(refused)}."
    reached = {call.service for call in (*_calls(unharmed), *unharmed.traffic.not_effects)}
    for service in plan.services:
        if service.variable not in reached and not refused:
            yield f"Nothing was sent to {service.variable}. Does the program read that variable?"


def _notes_on_resume(effects: Sequence[Effect], record: Record, once: bool) -> Iterator[str]:
    for call in _calls(record):
        if not recognise(call, effects):
            yield f"Only a resume sent {call.route[1]}, so it was not tested."
    if once and {0, REPORTED}.isdisjoint(record.exit_codes):
        yield f"A resume failed with exit code {record.exit_codes[-1]}, after every effect."
