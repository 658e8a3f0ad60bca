"""Rehearse a run. Nothing is charged or created, and no mail is sent unless asked for."""

import asyncio
import math
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from difflib import get_close_matches
from logging import getLogger
from pathlib import Path
from typing import Literal

import psycopg

from providers.contracts import Catalogue, Directory, ProviderError, Refused
from settlement import wiring
from settlement.accounts import countries, rates
from settlement.config import Settings, Workspace
from settlement.config.timeouts import Timeouts
from settlement.database import admission, faults, pins
from settlement.database.connect import find_server
from settlement.database.schema import declared_tables
from settlement.errors import SettlementError
from settlement.extras.doctor import payers, readiness
from settlement.extras.doctor.mail import check_sender, check_templates
from settlement.extras.doctor.payers import Payer
from settlement.ledger.sql import Database, Sql
from settlement.plugins import Check

log = getLogger(__name__)

Status = Literal["ok", "warn", "fail", "skip"]

_ON_THE_DATABASE = ("database", "tls", "schema", "region", "accounts")
_EXAMPLE_DOMAIN = re.compile(r"[@.]example\.(com|net|org)$|\.(example|test|invalid)$", re.I)


async def examine(
    config_path: Path, *, quick: bool = False, test_recipient: str | None = None
) -> list[Check]:
    """One failure never hides another, unless the later check can't be made without it."""
    try:
        workspace = Workspace.load(config_path)
    except SettlementError as error:
        failures = [Check("config", "fail", line) for line in str(error).splitlines()]
        return [*failures, Check("the rest", "skip", "Needs the config.")]
    settings = workspace.settings
    keys = {seller.stripe_key_env for seller in settings.sellers.values()}
    # Together, so that several services that don't answer cost one timeout.
    to_charge: list[Payer] = []
    database = asyncio.create_task(_database(workspace, to_charge, keys))

    async def stripe(key_name: str) -> list[Check]:
        await database
        if key_name not in keys:
            return [Check("stripe", "skip", f"No account pays by card, so {key_name} isn't used.")]
        checks = await _or_failure("stripe", _stripe(workspace, key_name))
        sellers = settings.sellers
        its_own = [each for each in to_charge if sellers[each.seller].stripe_key_env == key_name]
        if not its_own:
            return checks
        if quick or any((each.name, each.status) == ("stripe", "fail") for each in checks):
            why = "Left out by --quick." if quick else "Needs a key that works."
            return [*checks, Check("stripe", "skip", f"Each account's payment method. {why}")]
        return checks + await _or_failure("stripe", _methods(workspace, key_name, its_own))

    groups = await asyncio.gather(
        database,
        *map(stripe, sorted(keys)),
        _or_failure("mail", _mail(workspace, test_recipient)),
        _or_failure("model", _model(workspace)),
        _or_failure("templates", _templates(workspace)),
    )
    counts = f"Sellers: {', '.join(settings.sellers)}. Plans: {len(settings.plans)}."
    grace_seconds = math.ceil(Timeouts.of(settings).grace_seconds)
    return [
        Check("config", "ok" if settings.plans else "warn", counts),
        *(check for group in groups for check in group),
        Check("grace", "ok", f"Allow {grace_seconds} seconds between SIGTERM and SIGKILL."),
    ]


async def _or_failure(name: str, checks: AsyncIterator[Check]) -> list[Check]:
    found = []
    try:
        async for check in checks:
            found.append(check)
    except (SettlementError, ProviderError) as error:
        found.append(Check(name, "fail", str(error)))
    return found


async def _database(workspace: Workspace, to_charge: list[Payer], keys: set[str]) -> list[Check]:
    """Also fills `to_charge`, and takes from `keys` those that no account needs."""
    checks = await _or_failure("database", _connected(workspace, to_charge, keys))
    made = {check.name for check in checks}
    skipped = [name for name in _ON_THE_DATABASE if name not in made]
    return checks + [Check(name, "skip", "Needs the database.") for name in skipped]


async def _connected(
    workspace: Workspace, to_charge: list[Payer], keys: set[str]
) -> AsyncIterator[Check]:
    settings, url = workspace.settings, workspace.variable("SETTLEMENT_DATABASE_URL")
    if url:
        admission.vetted(url, settings.region, allow_plaintext=True)
        try:
            admission.vetted(
                url, settings.region, allow_plaintext=settings.database.allow_plaintext
            )
        except SettlementError as error:
            yield Check("tls", "fail", str(error))
            return
    with find_server(workspace) as server:
        sql = await Database(server.url).connect()
        async with sql.connection:
            major = sql.connection.info.server_version // 10_000
            whose = "from SETTLEMENT_DATABASE_URL" if url else "the workspace's own"
            yield Check("database", "ok", f"Postgres {major}, {whose}.")
            if sql.connection.pgconn.ssl_in_use:
                yield Check("tls", "ok", "The connection is encrypted.")
            elif url and settings.database.allow_plaintext:
                yield Check("tls", "warn", "Not encrypted, as allow_plaintext permits.")
            else:
                yield Check("tls", "ok", "Not needed: the database is on this machine.")
            if (await sql.one("SHOW transaction_read_only"))[0] == "on":
                yield Check("database", "fail", faults.READ_ONLY)
            async for check in _contents(sql, settings, to_charge):
                yield check
                if (check.name, check.status) == ("region", "ok"):
                    for pin in await _or_failure("pins", _pins(sql, workspace, keys)):
                        yield pin


async def _pins(sql: Sql, workspace: Workspace, keys: set[str]) -> AsyncIterator[Check]:
    if not workspace.settings.first_period:
        detail = (
            'Without it, any past month can be billed. Add first_period = "YYYY-MM" at the top.'
        )
        yield Check("first_period", "warn", detail)
    await pins.check_sellers(sql, workspace.settings)
    needed = await wiring.stripe_keys(workspace, sql)
    if await sql.run("SELECT FROM accounts LIMIT 1"):
        keys &= set(needed.values())
    if all(map(workspace.variable, needed.values())):
        with suppress(ProviderError):  # The key's own check says so.
            async with wiring.payments_by_key(workspace, None, needed) as payments:
                await pins.check_mode(sql, payments)


async def _contents(sql: Sql, settings: Settings, to_charge: list[Payer]) -> AsyncIterator[Check]:
    region = settings.region
    with suppress(psycopg.errors.UndefinedTable):  # `admit` has the words for that.
        region = stamp.region if (stamp := await sql.one(admission.STAMP)) else region
    try:
        await admission.admit(sql, region)
    except SettlementError as error:
        yield Check("schema", "fail", str(error))
        return
    yield Check("schema", "ok", f"Up to date ({admission.SCHEMA_VERSION}).")
    if roles := await _other_roles(sql):
        yield Check(
            "schema",
            "warn",
            f"Other roles have rights to Settlement's tables: {', '.join(roles)}. Some hosts serve "
            "those on the web. Unless you mean it, run in psql: REVOKE ALL ON ALL TABLES IN SCHEMA "
            f"{(await sql.one('SELECT current_schema() AS name')).name} FROM {', '.join(roles)}",
        )
    try:
        admission.check_region(region, settings.region)
    except SettlementError as error:
        yield Check("region", "fail", str(error))
        return  # Another region's accounts are not ours to read.
    yield Check("region", "ok", f"The config and the database both say {region}.")

    for warning in await rates.lapsed(sql):
        yield Check("rates", "warn", warning)
    for warning in await countries.in_doubt(sql):
        yield Check("countries", "warn", warning)
    found = await readiness.of_accounts(sql, settings)
    to_charge += found.payers
    graded: dict[Status, dict[str, list[str]]] = {"fail": found.unbillable, "warn": found.doubtful}
    for status, problems in graded.items():
        for problem, accounts in sorted(problems.items(), key=lambda item: -len(item[1])):
            yield Check("accounts", status, problem, tuple(accounts))
    if not found.accounts:
        yield Check("accounts", "warn", "There are none. Run: settlement import accounts FILE")
    elif not found.unbillable:
        yield Check("accounts", "ok", f"{found.accounts:,} checked, and none is unbillable.")


async def _other_roles(sql: Sql) -> list[str]:
    rows = await sql.all(
        """SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS name
           FROM pg_class, aclexplode(relacl)
           WHERE relname = ANY(%(tables)s) AND pg_table_is_visible(oid) AND grantee <> relowner
             AND pg_get_userbyid(grantee) <> current_user ORDER BY 1""",
        tables=list(declared_tables().tables),
    )
    return [row.name for row in rows]


async def _stripe(workspace: Workspace, key_name: str) -> AsyncIterator[Check]:
    payments = wiring.payments_for(workspace, None, key_name)
    try:
        for name, seller in workspace.settings.sellers.items():
            is_made_up = _EXAMPLE_DOMAIN.search(seller.email) or seller.name.startswith("Example ")
            if payments.live and seller.stripe_key_env == key_name and is_made_up:
                detail = f"{key_name} is live, and [sellers.{name}] still has example details."
                yield Check("sellers", "fail", f"{detail} Put your own name and email there.")
        await payments.check()
        missing = await payments.missing_permissions() if isinstance(payments, Directory) else []
    finally:
        await payments.close()
    if missing:
        raise SettlementError(
            f"{key_name} may not {', nor '.join(missing)}. Edit the key in Stripe's dashboard."
        )
    mode = "live mode: real money moves" if payments.live else "test mode"
    where = " at STRIPE_API_BASE" if workspace.variable("STRIPE_API_BASE") else ""
    yield Check(
        "stripe",
        "ok",
        f"{key_name} works{where}, in {mode}. Keep Stripe's own emails for payments and refunds "
        "off (Settings, Customer emails), or customers get two receipts.",
    )


async def _methods(
    workspace: Workspace, key_name: str, to_charge: list[Payer]
) -> AsyncIterator[Check]:
    count = f"{len(to_charge):,}"
    if len(to_charge) > 200:
        log.warning("Asking Stripe about %s accounts. To leave that out, use --quick.", count)
    payments = wiring.payments_for(workspace, None, key_name)
    try:
        found = await payers.findings(payments, to_charge)
    finally:
        await payments.close()
    for (status, problem), accounts in sorted(found.items()):
        yield Check("stripe", status, problem, tuple(accounts))
    if ready := len(to_charge) - sum(map(len, found.values())):
        yield Check("stripe", "ok", f"Accounts with a payment method ready: {ready:,} of {count}.")


async def _mail(workspace: Workspace, test_recipient: str | None) -> AsyncIterator[Check]:
    mailer, refusals = wiring.mailer_for(workspace), []
    sellers = {seller.email: seller for seller in workspace.settings.sellers.values()}
    try:
        await mailer.check()
        for seller in sellers.values():
            try:
                await check_sender(mailer, seller, test_recipient)
            except ProviderError as error:
                # Without a test message, a `Refused` is only of the seller's own mailbox.
                is_sure = test_recipient or not isinstance(error, Refused)
                refusals.append(
                    Check("mail", "fail" if is_sure else "warn", f"From {seller.email}: {error}")
                )
    finally:
        await mailer.close()
    for refusal in refusals:
        yield refusal
    if refusals:
        return
    proof = (
        f"It took a test message from each: look for it at {test_recipient}, in spam too."
        if test_recipient
        else "Some relays refuse only a whole message, so try --send-test ADDRESS."
    )
    doubt = "is resent under its key" if mailer.key_lifetime else "waits for a person"
    yield Check(
        "mail",
        "ok",
        f"The relay lets {', '.join(sellers)} send. {proof} A receipt in doubt {doubt}.",
    )


async def _model(workspace: Workspace) -> AsyncIterator[Check]:
    model, declared = wiring.model_for(workspace), workspace.settings.model
    if model is None:
        yield Check(
            "model",
            "warn",
            "None is configured, so a bill with a note will wait for a person. To have notes "
            "read, set SETTLEMENT_MODEL, with OPENAI_API_KEY or OPENAI_BASE_URL.",
        )
        return
    try:
        is_abroad = declared.region not in (None, workspace.settings.region)
        if is_abroad and not declared.allow_other_region:
            yield Check(
                "model",
                "fail",
                f"It is in {declared.region}, so notes may not go to it. Use a model in "
                f"{workspace.settings.region}, or set allow_other_region = true under [model].",
            )
        await model.check()
        names = await model.names() if isinstance(model, Catalogue) else []
    finally:
        await model.close()
    if names and not {model.name, f"{model.name}:latest", f"models/{model.name}"} & set(names):
        # Only a warning: some servers take an alias, or any name.
        nearest = ", ".join(get_close_matches(model.name, names, cutoff=0))
        yield Check(
            "model",
            "warn",
            f"The server doesn't list {model.name}. Check SETTLEMENT_MODEL; it has {nearest}.",
        )
        return
    where = f"It is in {declared.region}." if declared.region else "[model] declares no region."
    yield Check("model", "ok", f"The server for {model.name} answers. {where}")


async def _templates(workspace: Workspace) -> AsyncIterator[Check]:
    await asyncio.to_thread(check_templates, workspace.templates)
    whose = "The workspace's" if workspace.templates else "The standard"
    yield Check("templates", "ok", f"{whose} templates render every PDF and mail.")
