"""The one place that chooses adapters."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from providers.contracts import Mailer, Model, Payments
from providers.openai_model import OpenAIModel
from providers.smtp_mail import SmtpMailer
from providers.stripe_payments import StripePayments
from settlement import plugins
from settlement.config import Workspace
from settlement.database import pins
from settlement.job import Services
from settlement.ledger.sql import Database, Sql
from settlement.payments.restore import RestoreGuard
from settlement.payments.throttle import LocalThrottle, SharedThrottle

# Stripe allows 25 a second on each endpoint, and the seller's own checkout needs its share. In
# test mode it allows 25 in all, and a charge uses two.
_STRIPE_RATE = 12


def payments_for(workspace: Workspace, database: Database | None, key_name: str) -> Payments:
    for seller in workspace.settings.sellers.values():
        if seller.provider and seller.stripe_key_env == key_name:
            return _added_provider(workspace, seller.provider, key_name)
    key, settings = workspace.require(key_name, "reach Stripe"), workspace.settings.stripe
    rate = settings.requests_per_second or _STRIPE_RATE
    return StripePayments(
        key,
        key_name=key_name,
        base_url=workspace.variable("STRIPE_API_BASE"),
        timeout_seconds=settings.timeout_seconds,
        throttle=SharedThrottle(database, key_name, rate) if database else LocalThrottle(rate),
    )


def _added_provider(workspace: Workspace, provider: str, key_name: str) -> Payments:
    key = workspace.require(key_name, f"reach {provider}")
    added = plugins.answers(workspace.plugins, "payment_providers", dict)
    plugin = next(plugin for plugin, providers in added.items() if provider in providers)
    with plugins.blamed_on(plugin, f"to connect to {provider}"):
        payments: Payments = added[plugin][provider](key)
    return payments


def mailer_for(workspace: Workspace, database: Database | None = None) -> Mailer:
    settings = workspace.settings.receipts
    rate = settings.messages_per_second
    return SmtpMailer(
        workspace.require("SETTLEMENT_SMTP_URL", "send receipts"),
        idempotency_header=settings.idempotency_header,
        timeout_seconds=settings.timeout_seconds,
        connections=settings.connections,
        throttle=SharedThrottle(database, "relay", rate) if database and rate else None,
    )


def model_for(workspace: Workspace) -> Model | None:
    name = workspace.variable("SETTLEMENT_MODEL")
    key, base_url = workspace.variable("OPENAI_API_KEY"), workspace.variable("OPENAI_BASE_URL")
    if not name or not (key or base_url):
        return None
    settings = workspace.settings.model
    return OpenAIModel(
        name,
        api_key=key,
        base_url=base_url,
        timeout_seconds=settings.timeout_seconds,
        max_tokens=settings.max_tokens,
        temperature=settings.temperature,
    )


async def stripe_keys(workspace: Workspace, sql: Sql) -> dict[str, str]:
    """The name of each seller's key. One whose customers all pay on terms needs none."""
    key_names = {}
    for name, seller in workspace.settings.sellers.items():
        row = await sql.one(
            """SELECT EXISTS (SELECT FROM accounts WHERE seller = %(seller)s) AS has_accounts,
                   EXISTS (SELECT FROM accounts WHERE seller = %(seller)s
                           AND collection = 'automatic')
                   OR EXISTS (SELECT FROM bills JOIN payments ON bill_id = id
                              WHERE seller = %(seller)s AND customer IS NOT NULL) AS has_cards""",
            seller=name,
        )
        if row.has_cards or (not row.has_accounts and workspace.variable(seller.stripe_key_env)):
            key_names[name] = seller.stripe_key_env
    return key_names


@asynccontextmanager
async def payments_by_seller(
    workspace: Workspace, database: Database
) -> AsyncIterator[dict[str, Payments]]:
    async with database.session() as sql:
        key_names = await stripe_keys(workspace, sql)
    async with payments_by_key(workspace, database, key_names) as by_seller:
        yield by_seller


@asynccontextmanager
async def payments_by_key(
    workspace: Workspace, database: Database | None, key_names: dict[str, str]
) -> AsyncIterator[dict[str, Payments]]:
    """Sellers that share a key share a client."""
    clients = {
        key: payments_for(workspace, database, key) for key in sorted(set(key_names.values()))
    }
    async with AsyncExitStack() as stack:
        for client in clients.values():
            stack.push_async_callback(client.close)
        yield {seller: clients[key] for seller, key in key_names.items()}


@asynccontextmanager
async def connect(workspace: Workspace, database: Database) -> AsyncIterator[Services]:
    async with AsyncExitStack() as stack:
        payments = await stack.enter_async_context(payments_by_seller(workspace, database))
        mailer, model = mailer_for(workspace, database), model_for(workspace)
        stack.push_async_callback(mailer.close)
        if model:
            stack.push_async_callback(model.close)
        async with database.session() as sql:
            key_scope = await pins.key_scope(sql)
        restores = RestoreGuard(database, workspace, payments)
        yield Services(payments, mailer, model, restores, workspace, key_scope)
