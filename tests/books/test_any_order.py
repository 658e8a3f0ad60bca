"""No order of commands may lose or invent money. For a long search, set BOOKS_EXAMPLES=50."""

import itertools
import os
import sys
from contextlib import closing

import psycopg
import pytest
from hypothesis import HealthCheck, Phase, event, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from settlement.cli import main
from settlement.config import Workspace
from settlement.extras.drill import bank_moves, moves  # noqa: F401
from settlement.extras.drill.operator import CONFIG, Operator
from settlement.extras.drill.terminal import Terminal
from tests.support.postgres import url_of

LONG = int(os.environ.get("BOOKS_EXAMPLES", "0"))


class Books(RuleBasedStateMachine):
    def __init__(self, workspace, sandbox):
        super().__init__()
        self.terminal = Terminal(main, workspace)
        self.operator = Operator(self.terminal.type, workspace, sandbox, accounts=3)
        self.moves = 0

    @initialize(dice=st.randoms(use_true_random=True))
    def leave_some_moves_out(self, dice):
        """The others then meet more often."""
        optional = [name for name in moves.MOVES if name != "run"]
        self.without = dice.sample(optional, dice.randrange(len(optional) // 2) if LONG else 0)

    # Hypothesis likes to repeat its simplest choice, which here is to run January for ever.
    @rule(dice=st.randoms(use_true_random=True))
    def move(self, dice):
        event(moves.play(self.operator, dice.choice, self.without))
        self.moves += 1

    def teardown(self):
        try:
            if self.moves > 1 and not sys.exception():  # The first example is always one move.
                self.operator.settle()
                assert list(self.operator.judge()) == []
        finally:
            print("", *self.operator.diary, sep="\n")
            self.terminal.close()


@pytest.mark.slow
@pytest.mark.timeout(240 + 120 * LONG)
def test_every_customer_pays_what_they_should(postgres, sandbox, tmp_path):
    names = (f"any_order_{n}" for n in itertools.count())
    (tmp_path / "settlement.toml").write_text(CONFIG.replace('"drill"', '"london"'))

    def books():
        name = next(names)
        with psycopg.connect(postgres.url, autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name} TEMPLATE migrated")
        environment = sandbox.env | {"SETTLEMENT_DATABASE_URL": url_of(postgres, name)}
        return Books(Workspace.load(tmp_path, environment), sandbox)

    run_state_machine_as_test(
        books if LONG else seed(1)(books),
        settings=settings(
            max_examples=LONG or 2,
            stateful_step_count=80 if LONG else 50,
            derandomize=not LONG,
            database=None,
            deadline=None,
            phases=[Phase.generate],  # An example takes seconds, so shrinking would take hours.
            suppress_health_check=list(HealthCheck),
        ),
    )


@pytest.mark.slow
def test_the_judge_counts_a_payment_whose_command_died_after_recording_it(office, sandbox):
    (office.folder / "settlement.toml").write_text(CONFIG.replace('"drill"', '"london"'))
    terminal = Terminal(main, office.workspace)

    def type_line(line):
        if line.startswith("record-payment"):
            terminal.type(line)  # As if it were killed before it could say so.
        return terminal.type(line)

    with closing(terminal):
        operator = Operator(type_line, office.workspace, sandbox, accounts=1)
        operator.update("c0", collection="invoice")
        operator.run("2025-01")
        customer = operator.customers["c0"]
        operator.record_payment(customer.bills["2025-01"])
    assert customer.by_hand == customer.price("2025-01") > 0
