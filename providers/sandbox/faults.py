"""Which requests go wrong, and the ones that are being held."""

import asyncio
import random
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Literal, TypeVar, get_args

from providers.sandbox.journal import SandboxError

StripeOperation = Literal[
    "create", "confirm", "cancel", "refund", "fetch", "list", "list_refunds", "list_disputes",
    "customer", "list_customers", "method", "list_methods", "mandate",
    "list_subscriptions", "list_invoices", "list_credit_grants", "preview_invoice",
    "balance", "list_balance",
]  # fmt: skip
Service = Literal["stripe", "smtp", "openai"]
Operation = Literal[StripeOperation, "hello", "rcpt", "mail", "model", "models", Service]
FaultKind = Literal[
    "hold_before", "hold_during", "hold_late", "hold_after", "drop_before", "drop_after",
    "error_before", "error_after", "error_late", "rate_limit", "outage", "garble", "reject",
    "decline", "defer", "prose", "refusal", "cut_off", "hang", "forbid",
    "no_quota", "no_model",
]  # fmt: skip

_STRIPE = {
    *("hold_before", "hold_during", "hold_late", "hold_after", "drop_before", "drop_after"),
    *("error_before", "error_after", "error_late", "rate_limit", "outage", "garble", "reject"),
    "forbid",
}
_SMTP = {"hold_before", "drop_before", "defer", "reject", "outage"}
_OPENAI = {"hang", "hold_before", "drop_before", "error_before", "rate_limit", "outage", "reject"}
_OPENAI |= {"no_quota", "no_model"}
_KINDS_BY_OPERATION = {
    **dict.fromkeys(("stripe", *get_args(StripeOperation)), _STRIPE),
    **dict.fromkeys(("smtp", "hello", "rcpt"), _SMTP),
    **dict.fromkeys(("openai", "models"), _OPENAI),
    "confirm": _STRIPE | {"decline"},
    "mail": _SMTP | {"hold_late", "hold_after", "drop_after"},
    "model": _OPENAI | {"hold_after", "drop_after", "prose", "refusal", "cut_off", "garble"},
}

Result = TypeVar("Result")


@dataclass
class Fault:
    operation: str
    kind: str
    times: int | None = 1
    skip: int = 0
    only: str | None = None
    code: str | None = None
    probability: float = 1
    seed: int = 0

    def __post_init__(self) -> None:
        kinds = _KINDS_BY_OPERATION.get(self.operation)
        if kinds is None:
            known = ", ".join(_KINDS_BY_OPERATION)
            raise SandboxError(f"There is no operation {self.operation!r}. Choose from {known}.")
        if self.kind not in kinds:
            known = ", ".join(sorted(kinds))
            raise SandboxError(f"{self.operation} has no fault {self.kind!r}. Choose from {known}.")
        # Faults that share a seed must not fire in step, or the first would hide the rest.
        self._dice = random.Random(f"{self.seed} {self.operation} {self.kind}")

    def strikes(self, subject: str | None) -> bool:
        if self.times == 0 or not self._is_for(subject):
            return False
        if self.skip:
            self.skip -= 1
            return False
        if self._dice.random() >= self.probability:
            return False
        if self.times is not None:
            self.times -= 1
        return True

    def _is_for(self, subject: str | None) -> bool:
        if self.only is None or self.only == subject:
            return True
        return self.operation == "model" and self.only in (subject or "")


@dataclass(frozen=True)
class Held:
    operation: str
    subject: str | None
    key: str | None


class Faults:
    def __init__(self) -> None:
        self.armed: list[Fault] = []
        self._held: dict[asyncio.Future[None], Held] = {}
        self._another_held = asyncio.Event()
        self._carrying_on: set[asyncio.Task[object]] = set()

    def draw(self, service: Service, operation: str, subject: str | None) -> Fault | None:
        """The first armed fault that wants this request."""
        for fault in self.armed:
            if fault.operation in (service, operation) and fault.strikes(subject):
                return fault
        return None

    async def hold(self, held: Held) -> None:
        """Wait for a release. Both servers cancel the wait if the client goes away."""
        gate = asyncio.get_running_loop().create_future()
        self._held[gate] = held
        self._another_held.set()
        try:
            await gate
        finally:
            self._held.pop(gate, None)

    async def carry_on(self, work: Coroutine[object, object, Result]) -> Result:
        """Finish the work even if the client goes away, as a real server would."""
        task = asyncio.create_task(work)
        self._carrying_on.add(task)
        task.add_done_callback(self._carrying_on.discard)
        return await asyncio.shield(task)

    async def wait_for_held(self, count: int, timeout_seconds: float) -> list[Held]:
        try:
            async with asyncio.timeout(timeout_seconds):
                while len(self._held) < count:
                    self._another_held.clear()
                    await self._another_held.wait()
        except TimeoutError:
            raise SandboxError(
                f"Waited {timeout_seconds:g} seconds for {count} held requests, "
                f"and there are {len(self._held)}."
            ) from None
        return list(self._held.values())

    async def release(self) -> int:
        gates = [gate for gate in self._held if not gate.done()]
        self._held.clear()
        for gate in gates:
            gate.set_result(None)
        # Each released request acts in its next step, which comes before this one's.
        await asyncio.sleep(0)
        return len(gates)

    def reset(self) -> None:
        self.armed.clear()
        for gate in self._held:
            gate.cancel()
        for task in self._carrying_on:
            task.cancel()
        self._held.clear()
