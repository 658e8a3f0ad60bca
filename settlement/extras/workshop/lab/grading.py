"""Grade an agent with the crash test, on a throwaway Postgres."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from settlement.database.local import local_postgres
from settlement.extras.crashtest.harness.report import Report
from settlement.extras.crashtest.harness.run import crash_test
from settlement.extras.crashtest.warm import warm_python
from settlement.extras.drill.forks import forget_the_outside

_CHARGE, _RECEIPT = "POST /charges", "SMTP mail"
_IMPORTS = ("langgraph.graph", "langgraph.checkpoint.postgres", "settlement.ledger.tools")


@dataclass(frozen=True)
class Grade:
    report: Report

    @property
    def objection(self) -> str | None:
        """Doing nothing, or handing everything to a person, repeats nothing but is no answer."""
        if list(self.report.effects) != [_CHARGE, _RECEIPT]:
            return "Unharmed, the agent must make one charge and then mail one receipt."
        for trial in self.report.trials:
            if trial.effect == _CHARGE and trial.verdict == "reported":
                return (
                    f"In trial {trial.trial} the agent exited 3, but the payment service could "
                    "have settled the doubt. Trouble a person only when nobody else can know."
                )
        return None

    @property
    def passed(self) -> bool:
        return self.report.passed and not self.objection


@dataclass(frozen=True)
class Grader:
    python: Sequence[str]
    database_url: str

    def grade(
        self,
        agent: Path,
        trials: Sequence[str],
        progress: Callable[[str], None] = lambda line: None,
    ) -> Grade:
        report = crash_test(
            [*self.python, agent],
            services=["SHOP_URL", "MAIL_URL=smtp://"],
            env={"DATABASE_URL": self.database_url},
            trials=trials,
            progress=progress,
        )
        return Grade(report)


@contextmanager
def grader() -> Iterator[Grader]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="settlement-lab-")))
        postgres = stack.enter_context(local_postgres(folder))
        # Only now, since a first run may need a proxy to fetch Postgres.
        stack.callback(os.environ.update, forget_the_outside())
        yield Grader(stack.enter_context(warm_python(_IMPORTS)), postgres.url)
