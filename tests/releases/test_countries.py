"""A release stored `US` as the US Virgin Islands. Only a person can tell the two apart."""

import psycopg
import pytest
from psycopg.types.json import Jsonb

from tests.releases.saved import APRIL, MAY, restored

SUSPECTS = ("awaiting_approval", "on_hold", "paid", "zero")


@pytest.mark.slow
def test_the_upgrade_holds_each_suspect_and_one_command_corrects_it(tmp_path, empty_database_url):
    def select(query):
        with psycopg.connect(empty_database_url) as link:
            return link.execute(query).fetchall()

    with restored("e263684", tmp_path, empty_database_url) as desk:
        # As an import of US left them.
        with psycopg.connect(empty_database_url) as link:
            link.execute("SET session_replication_role = replica")
            abroad = {"country": "VI", "tax_id": "12-3456789"}
            link.execute(
                f"""UPDATE accounts SET country = %(country)s, tax_id = %(tax_id)s
                    WHERE id IN {SUSPECTS}""",
                abroad,
            )
            for table, column in (("documents", "body"), ("bills", "inputs")):
                link.execute(
                    f"""UPDATE {table} SET {column} = jsonb_set({column}::jsonb, '{{customer}}',
                            ({column}::jsonb -> 'customer') || %s)
                        WHERE {column} ->> 'account' IN {SUSPECTS}""",
                    [Jsonb(abroad)],
                )
        (reason,) = select("SELECT hold FROM accounts WHERE id = 'on_hold'")

        command = desk.cli("init").out.splitlines()[-1].strip().removeprefix("settlement ")
        assert command == f"correct-country US {' '.join(SUSPECTS)}"
        bills = desk.cli(f"run {MAY} --json", expect=3).json["bills"]
        assert "correct-country US paid" in next(
            b["reason"] for b in bills if b["account"] == "paid"
        )

        desk.cli("release zero --by lead")  # It really is in the Virgin Islands.
        paid_before = len(desk.sandbox.records().paid)
        for _ in range(2):
            desk.cli(command.removesuffix(" zero"))
        assert len(desk.sandbox.records().paid) == paid_before
        assert select("SELECT hold FROM accounts WHERE hold IS NOT NULL") == [reason]
        assert "correct-country" not in desk.cli("init").out

        desk.cli(f"run {APRIL}", expect=3)
        desk.cli(f"run {MAY}", expect=3)
        invoices = select(
            """SELECT period, body #>> '{customer,country}' FROM bills
               JOIN documents ON cause = coalesce(reissued_as, id)
               WHERE account = 'paid' ORDER BY 1"""
        )
        assert invoices == [(APRIL, "US"), (MAY, "US")]
        drafted = "SELECT inputs #>> '{customer,country}' FROM bills WHERE account ~ '^awaiting'"
        assert select(drafted) == [("US",)]
