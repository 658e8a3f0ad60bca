"""Start a sandbox, steer it and read its records, from ordinary synchronous code."""

import json
import os
import select
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import timedelta
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from providers.sandbox.faults import FaultKind, Held, Operation, Service
from providers.sandbox.journal import SandboxError, read_records
from providers.sandbox.records import BalanceTransaction, Dispute, Intent, Records, Refund

HOST = "127.0.0.1"
# Generous, because the machine may be busy with the very workers that are under test.
_PATIENCE_SECONDS = 60


class Sandbox:
    def __init__(self, url: str, smtp_port: int, directory: Path) -> None:
        self.url = url
        self.smtp_port = smtp_port
        self.directory = directory
        self.process: subprocess.Popen[bytes] | None = None

    @classmethod
    def start(cls, directory: Path | str, *, port: int = 0, smtp_port: int = 0) -> Self:
        """Start one that ends with this process. It carries on from any records it finds."""
        directory = Path(directory).resolve()
        log_path = directory / "sandbox.log"
        try:
            directory.mkdir(parents=True, exist_ok=True)
            log = log_path.open("ab")
        except OSError as error:
            raise SandboxError(
                f"The sandbox cannot write to {directory}: {error.strerror}. Choose another folder."
            ) from None
        command = [sys.executable, "-m", "providers.sandbox", f"--dir={directory}"]
        command += [f"--port={port}", f"--smtp-port={smtp_port}", f"--parent={os.getpid()}"]
        with log:
            # In its own session, a Ctrl-C meant for a worker leaves it up to see that worker out.
            process = subprocess.Popen(
                command,
                cwd=Path(__file__).parents[2],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        url = _first_line(process)
        if not url:
            process.kill()
            process.wait()
            said = log_path.read_text(errors="replace").strip().rpartition("\n")[2]
            raise SandboxError(said or f"The sandbox did not start. See {log_path}.")
        sandbox = cls.attach(url)
        sandbox.process = process
        return sandbox

    @classmethod
    def attach(cls, url: str) -> Self:
        """Steer a sandbox that another process started. Leaving does not stop it."""
        found = _ask(url, "describe", {})
        return cls(url, found["smtp_port"], Path(found["directory"]))

    def stop(self) -> None:
        """Every record is already on disk, so there is nothing to wait for."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def env(self) -> dict[str, str]:
        return {
            "STRIPE_API_KEY": "sk_test_sandbox",
            "STRIPE_API_BASE": self.url,
            "SETTLEMENT_SMTP_URL": f"smtp://{HOST}:{self.smtp_port}",
            "OPENAI_API_KEY": "sk-sandbox",
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "SETTLEMENT_MODEL": "scripted",
        }

    @property
    def ahead(self) -> timedelta:
        """How far its clock has been advanced."""
        return timedelta(seconds=round(self._ask("ahead")))

    def records(self) -> Records:
        return read_records(self.directory)

    def reset(self) -> None:
        """Forget every record, fault, script and setting, and put the clock back."""
        self._ask("reset")

    def configure(
        self,
        *,
        latency_seconds: float | None = None,
        requests_per_second: float | None = None,
        dedupe_header: str | None = None,
        mail_connections: int | None = None,
        messages_per_second: float | None = None,
    ) -> None:
        """Change only what is given. Zero, or an empty header, turns a setting off."""
        self._ask(
            "configure",
            latency_seconds=latency_seconds,
            requests_per_second=requests_per_second,
            dedupe_header=dedupe_header,
            mail_connections=mail_connections,
            messages_per_second=messages_per_second,
        )

    def script(self, containing: str, answer: object, *, times: int | None = None) -> None:
        """Give this answer to prompts that contain the text. A string is sent as it is."""
        content = answer if isinstance(answer, str) else json.dumps(answer, default=str)
        self._ask("script", containing=containing, content=content, times=times)

    # Faults

    def fault(
        self,
        operation: Operation,
        kind: FaultKind,
        times: int | None = 1,
        *,
        skip: int = 0,
        only: str | None = None,
        code: str | None = None,
    ) -> None:
        """Spoil the next `times` requests (None for all of them), after letting `skip` through.

        `only` names a customer, a recipient or some text in a prompt. `code` is for `decline`
        and `reject`.
        """
        self._ask(
            "fault", operation=operation, kind=kind, times=times, skip=skip, only=only, code=code
        )

    def chaos(self, operation: Operation, kind: FaultKind, probability: float, seed: int) -> None:
        """Spoil requests at random until the faults are cleared."""
        self._ask(
            "fault", operation=operation, kind=kind, times=None, probability=probability, seed=seed
        )

    def outage(self, service: Service) -> None:
        """Turn every request away until the faults are cleared."""
        self.fault(service, "outage", None)

    def clear_faults(self) -> None:
        """Requests that are already held stay held."""
        self._ask("clear_faults")

    def wait_for_held(self, count: int = 1, timeout: float = _PATIENCE_SECONDS) -> list[Held]:
        """Return as soon as this many requests are held at once."""
        asked = {"count": count, "timeout_seconds": timeout}
        return [Held(**held) for held in _ask(self.url, "wait_for_held", asked, timeout)]

    def release(self) -> int:
        """Let held requests go on, and count them. They have acted when this returns."""
        return int(self._ask("release"))

    # Time

    def advance(self, by: timedelta) -> None:
        self._ask("advance", seconds=by.total_seconds())

    def expire_keys(self) -> None:
        """Stripe and the relay forget every idempotency key. The clock stays where it is."""
        self._ask("expire_keys")

    # What happens in Stripe's dashboard, or at a bank, without us

    def pay(
        self,
        customer: str,
        amount_minor: int,
        currency: str = "GBP",
        *,
        metadata: Mapping[str, str] | None = None,
        method: str = "pm_card_visa",
    ) -> Intent:
        made = self._ask(
            "pay",
            customer=customer,
            amount_minor=amount_minor,
            currency=currency,
            metadata=dict(metadata or {}),
            method=method,
        )
        return Intent(**made)

    def confirm(self, intent_id: str, method: str = "pm_card_visa") -> Intent:
        return Intent(**self._ask("confirm", intent_id=intent_id, method=method))

    def cancel(self, intent_id: str) -> Intent:
        return Intent(**self._ask("cancel", intent_id=intent_id))

    def refund(
        self,
        intent_id: str,
        amount_minor: int | None = None,
        *,
        metadata: Mapping[str, str] | None = None,
    ) -> Refund:
        """With no amount, refund whatever is left."""
        made = self._ask(
            "refund", intent_id=intent_id, amount_minor=amount_minor, metadata=dict(metadata or {})
        )
        return Refund(**made)

    def fail_refund(self, refund_id: str) -> Refund:
        return Refund(**self._ask("fail_refund", refund_id=refund_id))

    def dispute(
        self,
        intent_id: str,
        reason: str = "fraudulent",
        *,
        status: str = "needs_response",
        amount_minor: int | None = None,
    ) -> Dispute:
        """Of all that hasn't been refunded, by default. A `prevented` one repays the cardholder."""
        given = {"reason": reason, "status": status, "amount_minor": amount_minor}
        return Dispute(**self._ask("dispute", intent_id=intent_id, **given))

    def close_dispute(self, dispute_id: str, result: str) -> Dispute:
        """Give it another of Stripe's statuses, such as `won` or `lost`."""
        return Dispute(**self._ask("close_dispute", dispute_id=dispute_id, status=result))

    def balance_transactions(self, account: str = "main") -> list[BalanceTransaction]:
        """Oldest first. Their `net_minor` adds up to the balance."""
        listed = self._ask("balance_transactions", account=account)
        return [BalanceTransaction(**each) for each in listed]

    def delay_fees(self, by: timedelta) -> None:
        """Leave each payment out of the balance for this long, as Stripe sometimes does."""
        self._ask("delay_fees", seconds=by.total_seconds())

    def adjust_balance(
        self, amount_minor: int, type: str, category: str, currency: str = "GBP"
    ) -> None:
        """Move the balance with no payment, as a monthly fee or a top-up does."""
        given = {"type": type, "category": category, "currency": currency}
        self._ask("adjust_balance", amount_minor=amount_minor, **given)

    def fail_payout(self, payout_id: str) -> None:
        self._ask("fail_payout", payout_id=payout_id)

    def set_default_method(self, customer: str, method: str | None) -> None:
        self._ask("set_default_method", customer=customer, method=method)

    def set_customer(
        self, customer: str, *, methods: Sequence[str] = (), **details: object
    ) -> None:
        """As Checkout leaves one: with saved methods, and no default."""
        self._ask("set_customer", customer=customer, methods=methods, details=details)

    def add_billing(self, *objects: Mapping[str, object]) -> None:
        """Add or replace subscriptions, invoices and so on. `billing_examples.py` makes them."""
        self._ask("add_billing", objects=objects)

    def set_mandate(self, mandate: str, method: str, *, active: bool = True) -> None:
        self._ask("set_mandate", mandate=mandate, method=method, active=active)

    def _ask(self, command: str, **arguments: object) -> Any:
        return _ask(self.url, command, arguments)


def _first_line(process: subprocess.Popen[bytes]) -> str:
    if process.stdout is None:
        return ""
    with process.stdout as output:
        ready, _, _ = select.select([output], [], [], _PATIENCE_SECONDS)
        return output.readline().decode().strip() if ready else ""


def _ask(url: str, command: str, arguments: Mapping[str, object], wait_seconds: float = 0) -> Any:
    """A new connection each time, so that threads and forks can share a handle."""
    address = urlsplit(url)
    if address.hostname not in (HOST, "localhost"):
        raise SandboxError(f"A sandbox only listens on {HOST}, so {url} is not one.")
    connection = HTTPConnection(HOST, address.port, timeout=wait_seconds + _PATIENCE_SECONDS)
    try:
        with closing(connection):
            headers = {"Content-Type": "application/json"}
            connection.request("POST", f"/sandbox/{command}", json.dumps(arguments), headers)
            reply = connection.getresponse()
            result = json.load(reply)
    except (OSError, HTTPException, ValueError):
        raise SandboxError(f"No sandbox answers at {url}. Start it again.") from None
    if reply.status != 200:
        raise SandboxError(result)
    return result
