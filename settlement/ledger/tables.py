"""The ledger's tables. A checkpointer can't roll these back."""

from datetime import datetime

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Connection,
    DateTime,
    ForeignKey,
    Identity,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    event,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB

from settlement.ledger.sql import NO_ROW

metadata = MetaData()


def serial() -> Column[int]:
    return Column("id", BigInteger, Identity(), primary_key=True)


def required(name: str, *references: ForeignKey) -> Column[str]:
    return Column(name, Text, *references, nullable=False)


def words(name: str) -> Column[str]:
    return Column(name, Text, nullable=False, server_default="")


def flag(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False, server_default="false")


def counter(name: str) -> Column[int]:
    return Column(name, Integer, nullable=False, server_default="0")


def instant(name: str) -> Column[datetime]:
    return Column(name, DateTime(timezone=True))


def stamp(name: str) -> Column[datetime]:
    return Column(name, DateTime(timezone=True), nullable=False, server_default=text("now()"))


def one_of(column: str, *values: str) -> CheckConstraint:
    return CheckConstraint(f"{column} IN ({', '.join(map(repr, values))})", name=f"known_{column}")


def permanent(table: Table, *columns: str) -> None:
    """Refuse to delete its rows, or to change these columns: by default, any."""
    update = f"UPDATE OF {', '.join(columns)}" if columns else "UPDATE"
    statement = f"""
        CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            RAISE EXCEPTION '% on % is refused: these rows are permanent', TG_OP, TG_TABLE_NAME;
        END $$;
        CREATE TRIGGER permanent BEFORE {update} OR DELETE OR TRUNCATE ON {table.name}
        FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"""
    event.listen(table, "after_create", lambda _, link, **__: link.execute(text(statement)))


@event.listens_for(metadata, "after_create")
def _define_require_row(_: MetaData, link: Connection, **__: object) -> None:
    """The check behind `Sql.queue(or_else=)`. Only an error stops the rest of a pipeline."""
    if not link.scalar(text("SELECT to_regproc('require_row')")):
        link.exec_driver_sql(f"""
            CREATE FUNCTION require_row(touched bigint) RETURNS void LANGUAGE plpgsql AS $$
            BEGIN
                IF touched = 0 THEN
                    RAISE 'The statement touched no row.' USING ERRCODE = '{NO_ROW}';
                END IF;
            END $$""")


workers = Table(
    "workers",
    metadata,
    Column("id", Integer, Identity(), primary_key=True),
    required("name"),
    stamp("started_at"),
    instant("stopped_at"),  # Stays null after a kill.
    flag("drained"),
)

# The queue. One row for each piece of work, whatever its checkpoints say.
threads = Table(
    "threads",
    metadata,
    Column("id", Text, primary_key=True),
    required("kind"),
    instant("due_at"),  # Null while there is nothing to do.
    Column("worker", Integer),
    counter("epoch"),
    flag("woken"),  # Something changed since the claim, so the release must not park it.
    flag("start_over"),  # Its checkpoints are stale.
    counter("flow_version"),
    Column("node", Text),
    Column("pause", Text),  # Set when the last worker let go on purpose.
    Column("hold", Text),
    words("reason"),
    counter("retries"),
    counter("entries"),
    counter("steps"),
    stamp("clock_started_at"),
    instant("finished_at"),
    one_of("pause", "waiting", "drained"),
    # Makes the epoch a key column, so that FOR KEY SHARE is enough to block a takeover.
    UniqueConstraint("id", "epoch", name="threads_id_epoch"),
    Index("threads_due", "due_at", "id", postgresql_where=text("due_at IS NOT NULL")),
    Index("threads_unfinished", "kind", postgresql_where=text("finished_at IS NULL")),
    Index("threads_held", "hold", postgresql_where=text("hold IS NOT NULL")),
)

# Append-only: claims, takeovers, pauses and people's decisions.
thread_log = Table(
    "thread_log",
    metadata,
    serial(),
    required("thread_id"),
    stamp("at"),
    required("event"),
    Column("worker", Integer),
    Column("person", Text),
    words("detail"),
    Index("thread_log_thread", "thread_id"),
    Index(
        "thread_log_interruptions",
        "thread_id",
        postgresql_where=text("event IN ('drained', 'taken_over', 'retrying', 'failed')"),
    ),
)

effects = Table(
    "effects",
    metadata,
    Column("key", Text, primary_key=True),
    required("identity"),
    Column("attempt", Integer, nullable=False),
    required("kind"),
    required("thread_id"),
    Column("request", JSONB, nullable=False),
    required("status"),
    Column("provider_id", Text),
    words("code"),
    words("detail"),
    stamp("sent_at"),
    instant("resend_until"),
    flag("superseded"),  # The next attempt may begin.
    one_of("status", "unsent", "unknown", "pending", "succeeded", "rejected"),
    CheckConstraint("NOT (superseded AND status = 'succeeded')", name="success_is_final"),
    UniqueConstraint("identity", "attempt", name="effects_attempts"),
    Index("effects_current", "identity", unique=True, postgresql_where=text("NOT superseded")),
    Index("effects_thread", "thread_id"),
    Index(
        "effects_unknown", "sent_at", postgresql_where=text("status = 'unknown' AND NOT superseded")
    ),
)

# Append-only: a row each time an effect is claimed, resolved or replayed.
effect_log = Table(
    "effect_log",
    metadata,
    serial(),
    required("key"),
    stamp("at"),
    required("event"),
    Column("attempt", Integer, nullable=False),
    Column("worker", Integer),
    required("request_hash"),
    Column("provider_id", Text),
    flag("replayed"),
    Index("effect_log_key", "key"),
)

grants = Table(
    "grants",
    metadata,
    Column("id", Text, primary_key=True),
    required("thread_id", ForeignKey("threads.id")),
    Column("amount_minor", BigInteger, nullable=False),
    required("currency"),
    required("digest"),
    words("question"),
    stamp("requested_at"),
    Column("decision", Text),
    Column("decided_by", Text),
    words("why"),
    instant("decided_at"),
    instant("expires_at"),
    Column("spent_on", Text),
    one_of("decision", "approved", "rejected", "revoked"),
    CheckConstraint("spent_on IS NULL OR decision = 'approved'", name="only_approvals_are_spent"),
    CheckConstraint("(decision IS NULL) = (decided_by IS NULL)", name="decisions_are_signed"),
    Index("grants_thread", "thread_id"),
)

budgets = Table(
    "budgets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("scope", Text, primary_key=True),
    Column("spent", BigInteger, nullable=False),
    CheckConstraint("spent >= 0", name="spend_is_not_negative"),
)

OWN = list(metadata.tables.values())
"""The tables above. An application may add its own to `metadata`."""

permanent(thread_log)
permanent(effect_log)
permanent(effects, "key", "identity", "attempt", "request")
permanent(grants, "id", "amount_minor", "currency", "digest")
