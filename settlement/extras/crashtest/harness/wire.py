"""The wire between a program and its receivers: it records each request, and springs the fault.

Each request is carried in a thread of its own.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Event, RLock

from settlement.extras.crashtest.harness.effects import Call, Effect, recognise
from settlement.extras.crashtest.harness.errors import NoVerdict
from settlement.extras.crashtest.harness.keys import Keys
from settlement.extras.crashtest.harness.messages import Answer, Deliver, Reply, Request
from settlement.extras.crashtest.harness.plan import Plan, Strike
from settlement.extras.crashtest.harness.redaction import Redactor


@dataclass(frozen=True)
class Accepted:
    call: Call
    contested: bool
    """Whether it came from one of two resumes, or after the frozen process woke."""


@dataclass
class Traffic:
    accepted: list[Accepted] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    not_effects: list[Call] = field(default_factory=list)


@dataclass(frozen=True)
class Trap:
    strike: Strike
    effects: Sequence[Effect]
    spring: Callable[[], None]
    """Kill or freeze the first process."""


class Wire:
    def __init__(self, plan: Plan, redactor: Redactor, trial_id: str) -> None:
        self.traffic = Traffic()
        self.keys = Keys(plan.key_header)
        self.trap: Trap | None = None
        self.sprung = False
        self.contested = False
        self.released = Event()
        """Set to let go of a frozen process's reply, or of the requests of two resumes."""
        self.racers = 0
        """How many requests for the struck effect two resumes have sent."""
        self.in_flight = 0
        self.failure: NoVerdict | None = None

        self._plan, self._redactor, self._trial_id = plan, redactor, trial_id
        self._lock = RLock()
        self._twins_seen = 0
        self._idempotent: set[tuple[str, str, str, bytes]] = set()

    def carry(self, request: Request, deliver: Deliver, answer: Answer) -> None:
        self._redactor.learn(request.headers)
        call = Call.of(request, self._trial_id, self._plan.key_header)

        def send() -> tuple[Reply, bool]:
            return self._deliver(request, call, deliver)

        trap = self.trap
        try:
            if (
                trap
                and self._plan.rules.is_effect(request)
                and recognise(call, trap.effects) == trap.strike.effect.likeness
            ):
                self._carry_past(trap, send, answer)
            else:
                answer(send()[0])
        except NoVerdict as failure:
            self.failure = failure

    def _carry_past(
        self, trap: Trap, send: Callable[[], tuple[Reply, bool]], answer: Answer
    ) -> None:
        """Carry a request for the struck effect, or for a twin that can't be told from it."""
        fault = trap.strike.fault
        with self._lock:
            self._twins_seen += 1
            self.racers += self.contested
            aimed = self._twins_seen > trap.strike.effect.twins_before

        if aimed and fault in ("request_held", "two_resumes") and self._spring(trap):
            return
        if fault == "two_resumes" and self.contested:
            self.released.wait()

        reply, accepted = send()
        if not accepted:
            aimed = False
            with self._lock:
                self._twins_seen -= 1

        if aimed and fault == "reply_held" and self._spring(trap):
            return
        if aimed and fault == "frozen" and self._spring(trap):
            self.released.wait()
        if aimed and fault == "after_reply":
            with self._lock:  # No later request gets in before the kill.
                with suppress(OSError):
                    answer(reply)
                self._spring(trap)
        else:
            answer(reply)

    def _spring(self, trap: Trap) -> bool:
        """Spring the trap, unless the trial has had its fault."""
        with self._lock:
            if self.sprung:
                return False
            trap.spring()
            self.sprung = True
            return True

    def _deliver(self, request: Request, call: Call, deliver: Deliver) -> tuple[Reply, bool]:
        """Return the reply, and whether the receiver accepted the request as a new effect."""
        with self._lock:
            self.in_flight += 1
        try:
            reply = self.keys.deliver(request, deliver)
            with self._lock:
                return reply, self._note(request, call, reply)
        finally:
            with self._lock:
                self.in_flight -= 1

    def _note(self, request: Request, call: Call, reply: Reply) -> bool:
        if not self._plan.rules.is_effect(request):
            self.traffic.not_effects.append(call)
            return False
        if not reply.succeeded or reply.replayed:
            why = "replayed" if reply.replayed else reply.status
            self.traffic.refused.append(f"{call.name} ({why})")
            return False
        if self._plan.rules.is_idempotent(request):
            exactly = (request.service, request.method, request.target, request.body)
            if exactly in self._idempotent:
                return False
            self._idempotent.add(exactly)
        self.traffic.accepted.append(Accepted(call, self.contested))
        return True
