"""Write a webhook's event with its fact, and remember what staff have been told"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0014"
down_revision = "0013"

# Triggers, so that no way of recording a fact can forget its event, and none pays a round trip.
_TRIGGERS = """
CREATE FUNCTION queue_webhook(event text, fact text, bill text, amount bigint, details jsonb)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO webhook_events (id, type, bill_id, account, period, currency, amount_minor, details)
    SELECT 'msg_' || md5(concat_ws(' ', workspace, event, fact)), event, b.id, account, period,
           currency, amount, jsonb_build_object('invoice', number) || details
    FROM installation, webhook_endpoint, bills b
         LEFT JOIN documents d ON d.cause = coalesce(b.reissued_as, b.id)
    WHERE b.id = bill
    ON CONFLICT DO NOTHING
$$;

CREATE FUNCTION webhook_for_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM webhook_endpoint) THEN
        RETURN NULL;
    END IF;
    CASE TG_TABLE_NAME
    WHEN 'documents' THEN
        PERFORM queue_webhook(NEW.kind || '.issued', NEW.cause || ' ' || NEW.number, NEW.bill_id, NEW.total_minor,
            CASE NEW.kind
                WHEN 'invoice' THEN jsonb_build_object('invoice', NEW.number, 'due', coalesce(NEW.due_on, NEW.issued_on))
                ELSE jsonb_build_object('invoice', NEW.body ->> 'corrects', 'credit_note', NEW.number)
            END);
    WHEN 'bills' THEN  -- An invoice that is owed again can be paid again, after more entries.
        PERFORM queue_webhook('invoice.' || NEW.state, concat(NEW.id, ' ', entries), NEW.id,
            coalesce(CASE NEW.state WHEN 'paid' THEN received - returned ELSE owed + written_off END, 0), '{}')
        FROM (SELECT) one LEFT JOIN positions ON bill_id = NEW.id;
    WHEN 'payments' THEN
        PERFORM queue_webhook('payment.failed', concat(NEW.bill_id, ' ', NEW.failures), NEW.bill_id, NEW.amount_minor,
            jsonb_build_object('reason', left(NEW.failure, 500), 'will_retry', NEW.retry_at IS NOT NULL));
    WHEN 'journal' THEN
        PERFORM queue_webhook('refund.paid', NEW.cause, NEW.bill_id, NEW.amount_minor, '{}');
    WHEN 'incidents' THEN
        PERFORM queue_webhook('dispute.opened', NEW.provider_id, id, NEW.amount_minor,
            jsonb_build_object('dispute', NEW.provider_id))
        FROM bills JOIN payments ON bill_id = id
        WHERE (account, period, status) = (NEW.account, NEW.period, 'succeeded')
        ORDER BY revision DESC LIMIT 1;
    END CASE;
    RETURN NULL;
END $$;

CREATE TRIGGER webhook AFTER INSERT ON documents FOR EACH ROW
    WHEN (NEW.series <> '') EXECUTE FUNCTION webhook_for_row();
CREATE TRIGGER webhook AFTER UPDATE OF state ON bills FOR EACH ROW
    WHEN (NEW.state <> OLD.state AND NEW.state IN ('paid', 'written_off')
          AND NOT (OLD.state = 'pending' AND length(NEW.period) > 10))  -- Paid before Settlement.
    EXECUTE FUNCTION webhook_for_row();
CREATE TRIGGER webhook AFTER UPDATE OF failures ON payments FOR EACH ROW
    WHEN (NEW.failures > OLD.failures AND NOT NEW.failure_is_ours) EXECUTE FUNCTION webhook_for_row();
CREATE TRIGGER webhook AFTER INSERT ON journal FOR EACH ROW
    WHEN (NEW.event = 'refund' AND NEW.amount_minor > 0) EXECUTE FUNCTION webhook_for_row();
CREATE TRIGGER webhook AFTER INSERT ON incidents FOR EACH ROW
    WHEN (NEW.kind = 'dispute' AND NEW.provider_id !~ '/inquiry$') EXECUTE FUNCTION webhook_for_row()
"""


def upgrade() -> None:
    instant, now = sa.DateTime(timezone=True), sa.func.now()
    op.create_table(
        "webhook_endpoint",
        sa.Column("only_row", sa.Boolean, primary_key=True, server_default="true"),
        sa.Column("url_digest", sa.Text, nullable=False),
        sa.Column("since", instant, nullable=False, server_default=now),
        sa.Column("paused_until", instant),
        sa.Column("is_gone", sa.Boolean, nullable=False, server_default="false"),
        sa.CheckConstraint("only_row", name="there_is_one"),
    )
    op.create_table(
        "webhook_events",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("position", sa.BigInteger, sa.Identity(), nullable=False),
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("type", "bill_id", "account", "period", "currency")
        ),
        sa.Column("amount_minor", sa.BigInteger, nullable=False),
        sa.Column("details", JSONB, nullable=False),
        sa.Column("at", instant, nullable=False, server_default=now),
        sa.Column("status", sa.Text, nullable=False, server_default="pending"),
        sa.Column("due_at", instant, nullable=False, server_default=now),
        sa.Column("attempts", sa.Integer, nullable=False, server_default="0"),
        sa.Column("first_tried_at", instant),
        sa.Column("problem", sa.Text, nullable=False, server_default=""),
        sa.CheckConstraint(
            "status IN ('pending', 'sent', 'failed', 'dismissed')", name="known_status"
        ),
    )
    for name, columns, status in (
        ("webhook_events_pending", ["position"], "pending"),
        ("webhook_events_of_account", ["account"], "pending"),
        ("webhook_events_failed", ["position"], "failed"),
    ):
        op.create_index(
            name, "webhook_events", columns, postgresql_where=sa.text(f"status = '{status}'")
        )
    op.execute(_TRIGGERS)
    op.create_table(
        "alerts",
        sa.Column("need", sa.Text, primary_key=True),
        sa.Column("recipient", sa.Text, primary_key=True),
        sa.Column("told_at", instant, nullable=False, server_default=now),
    )
