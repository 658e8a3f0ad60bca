"""Threads that released versions parked must resume in this one."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest
from alembic import command
from langgraph.checkpoint.postgres import PostgresSaver

from providers.sandbox import Sandbox
from settlement.database import schema
from tests.support.office import BASIC_MINOR, MONTH, Office

RELEASES = sorted((Path(__file__).parent / "parked").iterdir())


def restore(url, saved):
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
    with schema.engine(url).begin() as connection:
        config = schema.alembic_config()
        config.attributes["connection"] = connection
        command.upgrade(config, saved["schema"])
    with psycopg.connect(url) as link:
        link.execute("SET session_replication_role = replica")  # The triggers' work is in the dump.
        for table, rows in saved["tables"].items():
            (columns,) = link.execute(
                """SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
                   WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped
                     AND attgenerated <> 's' """,
                [table],
            ).fetchone()
            link.execute(f"DELETE FROM {table}")
            link.execute(
                f"INSERT INTO {table} ({columns}) SELECT {columns} "
                f"FROM json_populate_recordset(NULL::{table}, %s)",
                [json.dumps(rows)],
            )
            if rows and isinstance(rows[0].get("id"), int):
                link.execute(f"SELECT setval('{table}_id_seq', max(id)) FROM {table}")


@pytest.mark.slow
@pytest.mark.parametrize("rebuilt", [False, True], ids=["as parked", "by an older flow"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_parked_threads_resume(release, rebuilt, tmp_path, empty_database_url):
    restore(empty_database_url, json.loads((release / "database.json").read_text()))
    with Sandbox.start(shutil.copytree(release, tmp_path / "sandbox")) as sandbox:
        office = Office(tmp_path, empty_database_url, sandbox)
        shutil.copy(release / "settlement.toml", tmp_path)
        if rebuilt:
            office.sql("UPDATE threads SET flow_version = 0")
            office.sql(
                "UPDATE checkpoints"
                " SET checkpoint = replace(checkpoint::text, 'to:', 'to:old_')::jsonb"
            )
        sandbox.advance(timedelta(days=2))
        office.cli("init")
        office.cli(f"approve awaiting {MONTH} --by lead")
        office.cli("approve --ticket T-1 --by lead")

        assert {name: bill["state"] for name, bill in office.run().items()} == {
            "awaiting": "paid",
            "processing": "paid",
            "refunding": "paid",
            "unwinding": "cancelled",
        }
        assert (
            [name for name, _ in office.paid()]
            == office.mailed()
            == ["awaiting", "processing", "refunding", "unwinding"]
        )
        assert sorted(each.amount_minor for each in sandbox.records().refunds) == [500, BASIC_MINOR]


def test_a_thread_from_newer_code_is_held_with_a_reason(office):
    office.configure(approval={"above": {"GBP": "1"}})
    office.add("acme")
    office.run(expect=3)
    office.sql("UPDATE threads SET flow_version = 999")
    office.cli(f"approve acme {MONTH} --by lead")
    assert "newer Settlement" in office.run(expect=3)["acme"]["reason"]
    assert not office.paid()
