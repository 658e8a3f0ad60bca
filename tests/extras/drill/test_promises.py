"""The judge must go red. Each fault is planted in the evidence of a real, clean month."""

import asyncio
from dataclasses import replace

import psycopg
import pytest

from settlement.config import Workspace
from settlement.extras.drill import cases, clerk, evidence, promises
from settlement.extras.drill.drills import SCENARIOS
from settlement.reports.choices import Choice
from settlement.reports.needs import Need
from tests.support.postgres import url_of

CASES = list(SCENARIOS)
PLAIN = f"uk/plain/{cases.MONTH}/1"
TICKET = "refund/refunded-1"


@pytest.fixture(scope="module")
def clean(postgres, sandbox_process, tmp_path_factory):
    folder = tmp_path_factory.mktemp("judged")
    with psycopg.connect(postgres.url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {folder.name} TEMPLATE migrated")
    (folder / "settlement.toml").write_text(cases.config().replace('"drill"', '"london"'))
    environment = sandbox_process.env | {"SETTLEMENT_DATABASE_URL": url_of(postgres, folder.name)}
    workspace = Workspace.load(folder, environment)
    asyncio.run(cases.sign_up(workspace, sandbox_process, CASES))
    asyncio.run(clerk.see_through(workspace, CASES))
    found = asyncio.run(evidence.gather(workspace, sandbox_process.records(), ()))
    return replace(found, seen_earlier=found.documents)


def plant(table, about, into):
    """Replace the first row that mentions `about` with the rows that `into` makes of it."""

    def planted(found):
        holder = found if hasattr(found, table) else found.records
        rows = list(getattr(holder, table))
        at = next(n for n, row in enumerate(rows) if about in repr(row))
        rows[at : at + 1] = into(rows[at])
        changed = replace(holder, **{table: tuple(rows)})
        return changed if holder is found else replace(found, records=changed)

    return planted


def twice(table, about, times=2):
    return plant(table, about, lambda row: [row] * times)


def lost(table, about):
    return plant(table, about, lambda row: [])


def changed(table, about, **changes):
    return plant(table, about, lambda row: [replace(row, **changes)])


def asking(kind, cause, account="plain", thread=PLAIN, commands=("settlement resolve",)):
    subject = f"{thread}/{cause}"
    choices = tuple(Choice("", "", "", command) for command in commands)
    need = Need("id", kind, cause, account, "", None, "Why.", None, thread, subject, choices)
    return lambda found: replace(found, needs=(need,))


def stated(**changes):
    return lambda found: replace(
        found, statements=found.statements | {"plain": found.statements["plain"] | changes}
    )


FAULTS = [
    (1, "plain", "charged 2 times", twice("charges", PLAIN)),
    (1, "plain", "charged 12001 GBP", changed("charges", PLAIN, amount_minor=12001)),
    (1, "plain", "charged 12000 USD", changed("charges", PLAIN, currency="USD")),
    (1, "cus_other", "not a customer", changed("charges", PLAIN, customer="cus_other")),
    (1, "rebilled", "cancelled bill was kept", lost("refunds", "cus_rebilled")),
    (2, "plain", "2 invoices", twice("documents", PLAIN)),
    (2, "plain", "0 invoices", lost("documents", PLAIN)),
    (2, "all accounts", "a gap or a repeat", changed("documents", PLAIN, sequence=99)),
    (2, "plain", "changed after it was issued", changed("documents", PLAIN, digest="other")),
    (2, "plain", "is for 1, not 12000", changed("documents", PLAIN, total_minor=1)),
    (2, "plain", "a receipt names an invoice", changed("documents", PLAIN, number="UK-9")),
    (2, "abandoned", "credit notes for 0", lost("documents", "abandoned/2025-03/1', kind='cr")),
    (3, "refunded", "more than once", twice("refunds", TICKET)),
    (3, "refunded", "more than was paid", changed("refunds", TICKET, amount_minor=12001)),
    (3, "refunded", "not asked for", changed("refunds", TICKET, amount_minor=2999)),
    (3, "refunded", "not granted", changed("threads", TICKET, state="refused")),
    (4, "plain", "receipt was sent more than once", twice("mails", "plain@")),
    (4, "plain", "before the payment succeeded", changed("mails", "plain@", at=0)),
    (4, "plain", "before the payment succeeded", changed("charges", PLAIN, status="pending")),
    (4, "declined", "told of 1 failed payments, and 0", lost("charges", "cus_declined")),
    (5, "noted", "4 model calls", twice("model_calls", "Reference noted", times=4)),
    (5, "noted", "approved 2 times", changed("threads", "uk/noted", approvals=2)),
    (5, "noted", "without approval", changed("threads", "uk/noted", approvals=0)),
    (5, "refunded", "without approval", changed("threads", TICKET, approvals=0)),
    (6, "plain", "never sent", lost("mails", "plain@")),
    (6, "declined", "never sent", lost("mails", "declined@")),
    (6, "plain", "Stripe has no such thing", lost("charges", PLAIN)),
    (6, "refunded", "Stripe has no such thing", lost("refunds", TICKET)),
    (6, "refunded", "is missing", lost("threads", TICKET)),
    (6, "plain", "not ['paid']", changed("threads", PLAIN, state="pending")),
    (6, "plain", "unfinished", changed("threads", PLAIN, finished=False)),
    (6, "abandoned", "could still succeed", changed("intents", "abandoned", status="processing")),
    (6, "plain", "without a reason and a command", asking("mail", "receipt", commands=())),
    (6, "plain", "no good reason", asking("mail", "receipt")),
    (6, "plain", "no good reason", asking("unknown", "confirm")),
    (6, "plain", "no good reason", asking("unknown", "refund")),
    (6, "plain", "no good reason", asking("held", "error")),
    (6, "plain", "no good reason", asking("held", "budget")),
    (7, "plain", "doesn't add up", stated(owed=1)),
    (7, "plain", "11999 received and kept", stated(returned=1, owed=1)),
    (7, "plain", "1 granted, not 0", stated(granted=1, owed=-1)),
    (7, "plain", "12001 of credit", stated(credited=12001, owed=-12001)),
    (7, "plain", "1 credited, and its documents 0", stated(credited=1, owed=-1)),
]


def test_a_clean_month_passes(clean):
    assert len(clean.records.paid) == 7
    assert promises.check(clean, CASES) == []


@pytest.mark.parametrize(
    ("promise", "account", "words", "fault"), FAULTS, ids=[fault[2] for fault in FAULTS]
)
def test_a_planted_fault_is_found(clean, promise, account, words, fault):
    found = promises.check(fault(clean), CASES)
    assert any((b.promise, b.account) == (promise, account) and words in b.what for b in found)


def test_mail_may_wait_for_a_person_only_when_it_could_be_in_doubt(clean):
    doubtful = asking("mail", "receipt")(lost("mails", "plain@")(clean))
    assert promises.check(doubtful, CASES, in_doubt=["receipt"]) == []
    assert promises.check(doubtful, CASES, in_doubt=["credit_note"])


def test_a_refund_that_stripe_could_show_never_needs_a_person(clean):
    needless = asking("unknown", "refund", "refunded", TICKET)(clean)
    assert [b.promise for b in promises.check(needless, CASES, in_doubt=["refund"])] == [6]
