"""The judge of a chaos round's webhooks can fail."""

import json

from settlement.extras.drill.evidence import Document, Evidence, Thread
from settlement.extras.drill.webhooks import App


def event(kind):
    data = {"account": "acme", "invoice": "UK-1", "amount": "37.20"}
    return json.dumps({"type": kind, "data": data}).encode()


def test_a_repeat_is_allowed_and_a_loss_an_invention_or_a_second_id_is_not(sandbox):
    invoice = Document("acme", "bill", "invoice", "UK-1", 1, 3720, "")
    bill = Thread("bill", "bill", "acme", "paid", None, True, 0, 0)
    found = Evidence(sandbox.records(), (invoice,), (), (bill,), (), {})
    issued, paid = ("1", event("invoice.issued")), ("2", event("invoice.paid"))
    with App(seed=1) as app:
        for accepted, fault in (
            ([issued], "invoice.paid UK-1 was lost"),
            ([issued, paid, ("3", paid[1])], "two ids"),
            ([issued, paid, ("3", event("refund.paid"))], "invented"),
            ([("1", paid[1]), issued, paid], "two bodies"),
        ):
            app.accepted = accepted
            assert [fault in each for each in app.judge(found)] == [True]
        app.accepted = [issued, paid, paid]
        assert list(app.judge(found)) == []
