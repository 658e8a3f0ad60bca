"""Alembic's entry point. `settlement init` passes in the connection."""

from alembic import context

from settlement.store.admission import VERSION_TABLE
from settlement.store.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table=VERSION_TABLE,
    # LangGraph migrates the checkpoint tables itself.
    include_name=lambda name, kind, _: kind != "table" or not str(name).startswith("checkpoint"),
)
with context.begin_transaction():
    context.run_migrations()
