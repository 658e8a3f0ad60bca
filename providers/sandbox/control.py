"""What a `Sandbox` handle can ask of the process: `POST /sandbox/<command>`, in JSON."""

import inspect
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from aiohttp import web

from providers.sandbox.faults import Fault, Faults
from providers.sandbox.journal import Customer, Journal, Mandate, SandboxError
from providers.sandbox.model_api import ModelApi, Script
from providers.sandbox.relay import Relay
from providers.sandbox.stripe_api import StripeApi
from providers.sandbox.stripe_balance import Balance
from providers.sandbox.stripe_books import MAIN_ACCOUNT, Books
from providers.sandbox.stripe_params import StripeError


class Control:
    """Owns the three services. Each `do_…` method is a command."""

    def __init__(self, directory: Path, journal: Journal) -> None:
        self._directory = directory
        self._journal = journal
        self.faults = Faults()
        self.stripe = StripeApi(journal, self.faults)
        self.relay = Relay(journal, self.faults)
        self.model = ModelApi(journal, self.faults)
        self.smtp_port = 0

    async def handle(self, request: web.Request) -> web.Response:
        command = getattr(self, f"do_{request.match_info['command']}", None)
        # A web page cannot send JSON to another origin, so none can give commands.
        if command is None or request.content_type != "application/json":
            return web.json_response("That is not a sandbox command.", status=404)
        try:
            result = command(**await request.json())
            return web.json_response(await result if inspect.isawaitable(result) else result)
        except (SandboxError, StripeError, TypeError, ValueError) as error:
            return web.json_response(str(error), status=400)
        finally:
            self._journal.commit()

    def do_describe(self) -> object:
        return {"directory": str(self._directory), "smtp_port": self.smtp_port}

    def do_ahead(self) -> float:
        return self._journal.now() - time.time()

    def do_fault(self, **fault: Any) -> None:
        self.faults.armed.append(Fault(**fault))

    def do_clear_faults(self) -> None:
        self.faults.armed.clear()

    async def do_wait_for_held(self, count: int, timeout_seconds: float) -> object:
        return [vars(held) for held in await self.faults.wait_for_held(count, timeout_seconds)]

    async def do_release(self) -> int:
        self.stripe.finish_late()
        return await self.faults.release()

    def do_expire_keys(self) -> None:
        self._journal.expire_keys()

    def do_advance(self, seconds: float) -> None:
        if seconds < 0:
            raise SandboxError("The sandbox's clock only moves forwards.")
        self.stripe.finish_late()
        self._balance.catch_up()
        self._journal.advance(seconds)
        self._books.catch_up()

    def do_reset(self) -> None:
        self.faults.reset()
        self._journal.erase()
        self.stripe.reset()
        self.relay.reset()
        self.model.scripts.clear()

    def do_configure(
        self,
        latency_seconds: float | None,
        requests_per_second: float | None,
        dedupe_header: str | None,
        mail_connections: int | None,
        messages_per_second: float | None,
    ) -> None:
        if latency_seconds is not None:
            self.stripe.latency_seconds = latency_seconds
        if requests_per_second is not None:
            self.stripe.requests_per_second = requests_per_second
        if dedupe_header is not None:
            self.relay.dedupe_header = dedupe_header
        if mail_connections is not None:
            self.relay.connections = mail_connections
        if messages_per_second is not None:
            self.relay.messages_per_second = messages_per_second

    def do_script(self, containing: str, content: str, times: int | None) -> None:
        self.model.scripts.append(Script(containing, content, times))

    def do_pay(
        self, customer: str, amount_minor: int, currency: str, metadata: dict[str, str], method: str
    ) -> object:
        intent = self._books.create(customer, amount_minor, currency, metadata)
        self._books.confirm(intent, method)
        return vars(self._books.intent(intent.id))

    def do_confirm(self, intent_id: str, method: str) -> object:
        self._books.confirm(self._books.intent(intent_id), method)
        return vars(self._books.intent(intent_id))

    def do_cancel(self, intent_id: str) -> object:
        return vars(self._books.cancel(self._books.intent(intent_id)))

    def do_refund(
        self, intent_id: str, amount_minor: int | None, metadata: dict[str, str]
    ) -> object:
        if amount_minor is not None and amount_minor < 1:
            raise SandboxError("A refund must be for more than nothing.")
        return vars(self._books.refund(self._books.intent(intent_id), amount_minor, metadata, None))

    def do_fail_refund(self, refund_id: str) -> object:
        return vars(self._books.fail_refund(refund_id))

    def do_close_dispute(self, dispute_id: str, status: str) -> object:
        return vars(self._books.close_dispute(dispute_id, status))

    def do_dispute(
        self, intent_id: str, reason: str, status: str, amount_minor: int | None
    ) -> object:
        intent = self._books.intent(intent_id)
        return vars(self._books.dispute(intent, reason, status, amount_minor))

    def do_balance_transactions(self, account: str) -> object:
        self._books.catch_up()
        return [vars(each) for each in self._balance.transactions(account)]

    def do_delay_fees(self, seconds: float) -> None:
        self._balance.delay_seconds = seconds

    def do_adjust_balance(self, amount_minor: int, currency: str, type: str, category: str) -> None:
        self._balance.adjust(MAIN_ACCOUNT, amount_minor, currency, type, category)

    def do_fail_payout(self, payout_id: str) -> None:
        self._balance.fail_payout(payout_id)

    def do_set_default_method(self, customer: str, method: str | None) -> None:
        self._journal.put(replace(self._books.customer(customer), default_method=method))

    def do_set_customer(self, customer: str, methods: list[str], details: dict[str, Any]) -> None:
        self.stripe.billing.add(details)  # For its discount's coupon.
        self._journal.put(Customer(self._books.customer(customer).id, None, methods, details))

    def do_add_billing(self, objects: list[dict[str, Any]]) -> None:
        for each in objects:
            self.stripe.billing.add(each)

    def do_set_mandate(self, mandate: str, method: str, active: bool) -> None:
        self._journal.put(Mandate(mandate, method, active))

    @property
    def _balance(self) -> Balance:
        return self.stripe.endpoints.balance

    @property
    def _books(self) -> Books:
        return self.stripe.endpoints.books
