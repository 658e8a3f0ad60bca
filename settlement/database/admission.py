"""What a database must show before we use it: our schema, our region, and TLS if it is remote."""

import os
import re

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from providers.addresses import is_loopback
from settlement.errors import SettlementError
from settlement.ledger.sql import Sql

SCHEMA_VERSION = "0016"
"""The newest migration. Their ids count up, so that older code can tell a newer schema."""

VERSION_TABLE = "settlement_version"
STAMP = f"SELECT region, version_num FROM installation, {VERSION_TABLE}"

_CLOUD_REGIONS = {
    "london": ("eu-west-2", "uksouth", "europe-west2"),
    "mumbai": ("ap-south-1", "westindia", "asia-south1"),
    "hyderabad": ("ap-south-2",),
    "pune": ("centralindia",),
    "ireland": ("eu-west-1", "northeurope"),
    "dublin": ("eu-west-1", "northeurope"),
    "frankfurt": ("eu-central-1", "germanywestcentral", "europe-west3"),
    "paris": ("eu-west-3", "francecentral"),
    "singapore": ("ap-southeast-1", "southeastasia"),
    "sydney": ("ap-southeast-2", "australiaeast"),
    "tokyo": ("ap-northeast-1", "japaneast"),
    "virginia": ("us-east-1", "eastus", "eastus2", "us-east4"),
    "ohio": ("us-east-2",),
    "oregon": ("us-west-2",),
}
_HOST_REGION = re.compile(
    r"\.([a-z0-9-]+)\.(?:rds\.amazonaws\.com|(?:aws|azure)\.neon\.tech)\.?$"
    r"|^aws-\d+-([a-z0-9-]+)\.pooler\.supabase\.com\.?$"
    r"|^([a-z0-9-]+)\.(?:aws|gcp|azure)\.api\.temporal\.io\.?$"
)


async def admit(sql: Sql, region: str) -> None:
    """Runs on every new connection, since a name can come to point at another server."""
    try:
        stamp = await sql.one(STAMP)
    except psycopg.errors.UndefinedTable:
        stamp = None
    if stamp is None:
        raise SettlementError("The database has not been set up. Run: settlement init")
    check_not_newer(stamp.version_num)
    if stamp.version_num != SCHEMA_VERSION:
        raise SettlementError("The database's schema is out of date. Run: settlement init")
    check_region(stamp.region, region)


def check_not_newer(version: str) -> None:
    if version > SCHEMA_VERSION:
        raise SettlementError(
            f"The database's schema ({version}) is newer than this Settlement's "
            f"({SCHEMA_VERSION}). Upgrade Settlement on this machine."
        )


def check_region(stamped: str, configured: str) -> None:
    if stamped != configured:
        raise SettlementError(
            f"The database is pinned to the region {stamped!r}, but the config says "
            f"{configured!r}. Use that region's config or database. To move it on purpose, "
            f"run: settlement init --move-from {stamped}"
        )


def vetted(url: str, region: str, *, allow_plaintext: bool) -> str:
    """Check what the address alone shows, and return it with TLS required where that applies."""
    try:
        if not url.startswith(("postgresql://", "postgres://")):
            raise psycopg.ProgrammingError
        parts = conninfo_to_dict(url)
    except psycopg.ProgrammingError as error:
        # The driver's own message could quote the password, so only a name after it is shown.
        unknown = re.search(r'invalid URI query parameter: "([\w.-]+)"', str(error))
        if unknown and "@" not in url.partition("?")[2]:
            raise SettlementError(
                f"SETTLEMENT_DATABASE_URL has the parameter {unknown[1]}, which Postgres doesn't "
                "know. It is meant for another client: take it out."
            ) from None
        raise SettlementError(
            "SETTLEMENT_DATABASE_URL is not a Postgres address. Write it like "
            "postgresql://user:password@host:5432/name, with special characters percent-encoded."
        ) from None
    hosts = [
        host
        for key in ("host", "hostaddr")
        for host in str(parts.get(key) or os.environ.get(f"PG{key.upper()}", "")).split(",")
    ]
    if any("@" in host[1:] and not host.startswith("/") for host in hosts):
        raise SettlementError(
            "SETTLEMENT_DATABASE_URL has an @ in its password. Write that as %40."
        )
    for host in hosts:
        check_host_region(host, region, "The database")
    if allow_plaintext or all(map(_is_local, hosts)):
        return url
    roots = parts.get("sslrootcert") or os.environ.get("PGSSLROOTCERT")
    usual = "verify-full" if roots == "system" else "require"  # libpq allows `system` no less.
    mode = parts.get("sslmode") or os.environ.get("PGSSLMODE") or usual
    if mode in ("disable", "allow", "prefer"):
        raise SettlementError(
            f"SETTLEMENT_DATABASE_URL names a remote database with sslmode={mode}. Use "
            "sslmode=verify-full, or set allow_plaintext = true under [database]."
        )
    return make_conninfo(url, sslmode=mode)


def _is_local(host: str) -> bool:
    return not host or host.startswith(("/", "@")) or is_loopback(host)


def check_host_region(host: str, region: str, service: str) -> None:
    if match := _HOST_REGION.search(host.lower()):
        shown = match[1] or match[2] or match[3]
        if shown != region and shown not in _CLOUD_REGIONS.get(region, ()):
            raise SettlementError(
                f"{service}'s host name puts it in {shown}, but the config's region is "
                f"{region!r}. Use one in that region, or name the region {shown!r}."
            )
