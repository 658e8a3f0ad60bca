"""The way into Stripe: keys, rate limits, idempotency, and the faults around them."""

import asyncio
import json
import time
from dataclasses import dataclass, replace
from functools import partial

from aiohttp import web

from providers.sandbox.faults import Fault, Faults, Held
from providers.sandbox.journal import Journal, new_id
from providers.sandbox.records import Request
from providers.sandbox.stripe_billing import OPERATIONS, Billing, as_asked
from providers.sandbox.stripe_books import MAIN_ACCOUNT
from providers.sandbox.stripe_endpoints import Call, Endpoints
from providers.sandbox.stripe_params import ACCEPTED, Params, StripeError, invalid
from providers.sandbox.wire import hang_up, is_bad_secret

_ROUTES = (
    *((verb, path, name) for name, (verb, path, _) in OPERATIONS.items()),
    ("POST", "/v1/payment_intents", "create"),
    ("POST", "/v1/payment_intents/{id}/confirm", "confirm"),
    ("POST", "/v1/payment_intents/{id}/cancel", "cancel"),
    ("POST", "/v1/refunds", "refund"),
    ("GET", "/v1/payment_intents/{id}", "fetch"),
    ("GET", "/v1/payment_intents", "list"),
    ("GET", "/v1/refunds", "list_refunds"),
    ("GET", "/v1/balance", "balance"),
    ("GET", "/v1/balance_transactions", "list_balance"),
    ("GET", "/v1/disputes", "list_disputes"),
    ("GET", "/v1/customers/{id}", "customer"),
    ("GET", "/v1/customers", "list_customers"),
    ("GET", "/v1/customers/{id}/payment_methods", "list_methods"),
    ("GET", "/v1/customers/{id}/payment_methods/{method}", "method"),
    ("GET", "/v1/mandates/{id}", "mandate"),
)
_OWN_ACCOUNT = "sk_test_acct_"


@dataclass(frozen=True)
class Reply:
    status: int
    body: str
    replayed: bool = False
    saved: bool = False

    @classmethod
    def of(cls, error: StripeError) -> "Reply":
        return cls(error.status, json.dumps({"error": error.body}), saved=error.saved)

    @classmethod
    def error(cls, status: int, kind: str, code: str | None, message: str) -> "Reply":
        return cls.of(StripeError(status, code, message, saved=False, type=kind))


_INVALID = "invalid_request_error"
_BROKEN = Reply.error(500, "api_error", None, "An unknown error occurred.")
_DOWN = Reply.error(503, "api_error", None, "Stripe is temporarily unavailable.")
_TOO_FAST = Reply.error(429, _INVALID, "rate_limit", "Request rate limit exceeded.")
_FORBIDDEN = Reply.error(403, _INVALID, None, "This key does not have the required permissions.")
_TURNED_AWAY = {"outage": _DOWN, "rate_limit": _TOO_FAST, "forbid": _FORBIDDEN}
_IN_USE = Reply.error(409, _INVALID, "idempotency_key_in_use", "A request is using this key.")
_MISMATCH = Reply.error(
    400, "idempotency_error", None, "Keys can only be used with the parameters they first had."
)


class StripeApi:
    def __init__(self, journal: Journal, faults: Faults) -> None:
        self._journal = journal
        self._faults = faults
        self.reset()

    def reset(self) -> None:
        self.endpoints = Endpoints(self._journal)
        self.billing = Billing(self._journal, self.endpoints.books)
        self.latency_seconds = 0.0
        self.requests_per_second: float | None = None
        self._buckets: dict[tuple[str, str], tuple[float, float]] = {}
        self._keys_in_use: set[str] = set()
        self._unfinished: list[Call] = []

    def routes(self) -> list[web.RouteDef]:
        return [web.route(verb, path, partial(self._handle, name)) for verb, path, name in _ROUTES]

    def finish_late(self) -> None:
        """Carry out the requests that were answered with a 500 and left to complete later."""
        unfinished, self._unfinished = self._unfinished, []
        for call in unfinished:
            self._act(call)

    async def _handle(self, operation: str, request: web.Request) -> web.Response:
        key = request.headers.get("Idempotency-Key") if request.method == "POST" else None
        entry = Request(new_id("req"), self._journal.now(), operation, None, key, None)
        try:
            call = await _read(operation, request, key)
        except StripeError as error:
            return _response(entry, self._record(entry, Reply.of(error)))
        subject = self.endpoints.customer_of(call)
        if self._over_the_limit(call):
            return _response(entry, self._record(replace(entry, subject=subject), _TOO_FAST))
        fault = self._faults.draw("stripe", operation, subject)
        kind = fault.kind if fault else None
        entry = replace(entry, subject=subject, fault=kind)
        if kind in ("drop_before", "hold_before", "hold_during", "hold_late"):
            self._journal.put(entry)
            self._journal.commit()
        if kind == "drop_before":
            return hang_up(request)
        if kind == "hold_before":
            await self._faults.hold(Held(operation, subject, key))
        work = self._execute(call, entry, fault)
        slow = kind in ("hold_during", "hold_late") or (self.latency_seconds and not kind)
        reply = await (self._faults.carry_on(work) if slow else work)
        if kind == "hold_after":
            await self._faults.hold(Held(operation, subject, key))
        if kind == "drop_after":
            return hang_up(request)
        return _response(entry, Reply(200, "{}") if kind == "garble" else reply)

    async def _execute(self, call: Call, entry: Request, fault: Fault | None) -> Reply:
        held = Held(entry.operation, entry.subject, entry.key)
        if entry.fault in _TURNED_AWAY:
            return self._record(entry, _TURNED_AWAY[entry.fault])
        if entry.fault == "hold_late":
            await self._faults.hold(held)
        key = f"{call.account} {call.key}" if call.key else entry.id
        if key in self._keys_in_use:
            return self._record(entry, _IN_USE)
        self._keys_in_use.add(key)
        try:
            if entry.fault == "hold_during":
                await self._faults.hold(held)
            elif self.latency_seconds and not fault:
                await asyncio.sleep(self.latency_seconds)
            return self._record(entry, self._once(key, call, fault))
        finally:
            self._keys_in_use.discard(key)

    def _once(self, key: str, call: Call, fault: Fault | None) -> Reply:
        if not call.key:
            return self._outcome(call, fault)
        request = json.dumps([call.path, call.params.plain, call.params.nested], sort_keys=True)
        if saved := self._journal.saved_reply(key):
            if fault and fault.kind.startswith("error"):
                return _BROKEN
            if saved.request != request:
                return _MISMATCH
            return Reply(saved.status, saved.body, replayed=True, saved=True)
        reply = self._outcome(call, fault)
        if reply.saved:
            self._journal.save_reply(key, request, reply.status, reply.body)
        return reply

    def _outcome(self, call: Call, fault: Fault | None) -> Reply:
        match fault:
            case Fault(kind="reject", code=code):
                return Reply.of(StripeError(400, code or "rejected", "The request was rejected."))
            case Fault(kind="decline", code=code):
                return self._act(replace(call, forced_decline=code or "generic_decline"))
            case Fault(kind="error_before" | "error_after" | "error_late" as kind):
                if kind == "error_after":
                    self._act(call)
                elif kind == "error_late":
                    self._unfinished.append(call)
                return replace(_BROKEN, saved=True)
        return self._act(call)

    def _act(self, call: Call) -> Reply:
        try:
            answer = (self.billing if call.operation in OPERATIONS else self.endpoints).act(call)
            if call.operation in (*OPERATIONS, "list_customers"):
                answer = as_asked(answer, call)
            return Reply(200, json.dumps(answer), saved=True)
        except StripeError as error:
            return Reply.of(error)

    def _record(self, entry: Request, reply: Reply) -> Reply:
        self._journal.put(replace(entry, status=reply.status, replayed=reply.replayed))
        self._journal.commit()
        return reply

    def _over_the_limit(self, call: Call) -> bool:
        """A token bucket for each endpoint, which holds one second's worth."""
        if not (rate := self.requests_per_second):
            return False
        bucket, now, size = (call.account, call.operation), time.monotonic(), max(rate, 1)
        tokens, then = self._buckets.get(bucket, (size, now))
        tokens = min(size, tokens + (now - then) * rate)
        self._buckets[bucket] = (tokens if tokens < 1 else tokens - 1, now)
        return tokens < 1


async def _read(operation: str, request: web.Request, key: str | None) -> Call:
    api_key = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if not api_key.startswith(("sk_test_", "rk_test_")) or is_bad_secret(api_key):
        raise StripeError(401, None, "Invalid API Key provided.", saved=False)
    if key and len(key) > 255:
        raise invalid(None, "Idempotency keys can be at most 255 characters long.")
    form = request.rel_url.raw_query_string
    if request.method == "POST":
        form = (await request.read()).decode(errors="replace")
    accepted = OPERATIONS[operation][2] if operation in OPERATIONS else ACCEPTED[operation]
    return Call(
        operation=operation,
        path=request.path,
        target=request.match_info.get("id", ""),
        account=api_key[len(_OWN_ACCOUNT) :] if api_key.startswith(_OWN_ACCOUNT) else MAIN_ACCOUNT,
        key=key,
        params=Params.parse(accepted, form),
    )


def _response(entry: Request, reply: Reply) -> web.Response:
    headers = {"Content-Type": "application/json", "Request-Id": entry.id}
    if reply.replayed:
        headers["Idempotent-Replayed"] = "true"
    if reply.status >= 500:
        headers["Stripe-Should-Retry"] = "false" if reply.saved else "true"
    return web.Response(status=reply.status, body=reply.body.encode(), headers=headers)
