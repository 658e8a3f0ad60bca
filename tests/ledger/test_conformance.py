"""LangGraph's own suite for checkpointers, run on ours."""

import pytest
from langgraph.checkpoint.conformance import checkpointer_test, validate

from settlement.ledger.checkpointer import FencedSaver


class ClaimingSaver(FencedSaver):
    """The suite knows nothing of claims, so each write is given one on its thread."""

    async def _save(self, config, **columns):
        at = config["configurable"]
        async with self._database.session() as sql:
            await sql.run(
                """INSERT INTO threads (id, kind, epoch) VALUES (%(id)s, 'bill', 1)
                   ON CONFLICT DO NOTHING""",
                id=at["thread_id"],
            )
        await super()._save({"configurable": at | {"epoch": 1}}, **columns)


@pytest.mark.slow
async def test_the_saver_conforms_except_that_it_redacts_errors(database):
    @checkpointer_test(name="FencedSaver")
    async def saver():
        yield ClaimingSaver(database)

    results = (await validate(saver)).results.values()

    (failure,) = (failure for result in results for failure in result.failures)
    assert failure.startswith("test_put_writes_special_channels: ERROR value: 'str'")
    assert sum(result.tests_passed for result in results) == 65
