"""Two ways for a baseline to charge and to mail, so that the clients' share of a gain shows."""

from collections.abc import Mapping
from email.message import EmailMessage
from typing import Any
from urllib.parse import urlsplit

import aiosmtplib
import stripe

from providers.smtp_mail import SmtpMailer
from providers.stripe_connection import StripeConnection
from providers.stripe_objects import StripeIntent

SENDER = "billing@example.com"


class DefaultClients:
    """As each library's quick start has it: the SDK's HTTP client, a connection a mail."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        addresses: Any = dict.fromkeys(
            ("api", "connect", "files", "meter_events"), environment["STRIPE_API_BASE"]
        )
        self._stripe = stripe.StripeClient(environment["STRIPE_API_KEY"], base_addresses=addresses)
        self._relay = urlsplit(environment["SETTLEMENT_SMTP_URL"])

    async def charge(self, key: str, request: Any) -> str:
        intents = self._stripe.v1.payment_intents
        return (await intents.create_async(request, {"idempotency_key": key})).id

    async def mail(self, recipient: str) -> None:
        message = EmailMessage()
        message["From"], message["To"], message["Subject"] = SENDER, recipient, "Receipt"
        message.set_content("Thank you.")
        await aiosmtplib.send(
            message,
            hostname=self._relay.hostname,
            port=self._relay.port,
            local_hostname="localhost",
        )


class OurClients:
    """Settlement's adapters: aiohttp, raw replies, and mail connections that are kept open."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        key, base = environment["STRIPE_API_KEY"], environment["STRIPE_API_BASE"]
        self._stripe = StripeConnection(key, "STRIPE_API_KEY", base, 20, None)
        url = environment["SETTLEMENT_SMTP_URL"]
        self._mailer = SmtpMailer(url, idempotency_header=None, timeout_seconds=20)

    async def charge(self, key: str, request: Any) -> str:
        path = "/v1/payment_intents"
        return (await self._stripe.send("create", path, request, StripeIntent, key=key))[0].id

    async def mail(self, recipient: str) -> None:
        async with self._mailer.envelope(SENDER, recipient) as envelope:
            await envelope.send(recipient, b"Subject: Receipt\r\n\r\nThank you.\r\n")
