"""Store subscriptions, and say what they end."""

import pkgutil
from datetime import date
from functools import cache

from settlement.accounts import agreements
from settlement.accounts.agreements import Subscription
from settlement.billing import endings
from settlement.billing.periods import Period
from settlement.billing.segments import resolved, segments
from settlement.importing.batch import Batch
from settlement.importing.comparison import by_account, compare, tell_of_pinned, write
from settlement.importing.report import MOST_LISTED, Problem, listed
from settlement.importing.subscription_rows import Reader


async def store(batch: Batch) -> None:
    named = [row.account for row in await batch.sql.all("SELECT account FROM subscriptions")]
    stored = by_account(await agreements.load(batch.sql, Subscription, named))

    @cache
    def reader(path: str) -> Reader:
        kind: type[Reader] = pkgutil.resolve_name(path) if path else Reader
        return kind(batch.settings, stored, replacing=batch.options.overlap == "replace")

    change = await compare(
        batch, Subscription, lambda row, *whose: reader(row.record.layout.reader).read(row, *whose)
    )
    starts = {row.key: row for row in change.lines}
    for row, line in list(change.lines.items()):
        if (later := starts[row.key]) != row:
            del change.lines[row]
            batch.report.duplicate += 1
            batch.report.conflicting += 1
            reason = f"line {change.lines[later]} has the same account and start, and replaces it"
            batch.report.conflicts.append(Problem(line, "start", reason))
    del batch.report.conflicts[MOST_LISTED:]
    replaced = {row for row in change.unmentioned if row.key in starts}
    dropped = change.unmentioned if batch.options.overlap == "replace" else []
    dropped = [row for row in dropped if row not in replaced]
    await write(batch, change, dropped, replaced)

    gone = {*dropped, *replaced}
    before = by_account(change.stored)
    after = by_account([*(row for row in change.stored if row not in gone), *change.added])
    accounts = {row.account for row in (*gone, *change.added)}
    _tell_of_endings(batch, {name: (before[name], after[name]) for name in sorted(accounts)})
    await tell_of_pinned(
        batch,
        accounts,
        lambda account, month: (
            _segments(before[account], month) != _segments(after[account], month)
        ),
    )


def _tell_of_endings(
    batch: Batch, accounts: dict[str, tuple[list[Subscription], list[Subscription]]]
) -> None:
    """`accounts` has each one's rows before and after the import."""
    cut, stopped, doubled, bound = [], [], [], []
    waits = {name for name, plan in batch.settings.plans.items() if plan.reductions == "at_renewal"}
    for account, rows in accounts.items():
        before, after = (resolved([row.priced for row in each]) for each in rows)
        bound += [account] * any(row.plan in waits for row in before)
        known = set(endings.superseded(before))
        cut += [
            f"{account}: {endings.takeover(*pair)}"
            for pair in endings.superseded(after)
            if pair not in known
        ]
        now = {(row.name, row.start): row for row in after}
        cut += [
            f"{account}: {old} is replaced by {new}"
            for old in before
            if (new := now.get((old.name, old.start))) and new.plan != old.plan
        ]
        last_day = endings.last_day(after)
        if last_day < (endings.last_day(before) if before else date.max):
            stopped.append(f"{account}, after {last_day}" if after else account)
        doubled += [
            f"{account}: {new}, beside {old}"
            for new in after
            for old in before
            if new not in before and old in after and new.name != old.name
            if (new.plan, new.start) == (old.plan, old.start)
        ]
    headings = {
        "These rows give way to another. If that is an add-on, give it a name in the column "
        "`subscription`, and import all the account's rows with --replace.": cut,
        "These accounts stop being billed.": stopped,
        'With reductions = "at_renewal", fewer seats or an end take effect only when the term '
        "ends. `settlement mrr` shows what is coming for these:": bound,
        "These look like one subscription under two names, and both will be billed. To keep only "
        "the file's rows, import it with --replace.": doubled,
    }
    batch.report.notices += [f"{text}\n{listed(rows)}" for text, rows in headings.items() if rows]


def _segments(rows: list[Subscription], month: Period) -> object:
    return segments([e.priced for e in rows], month), {e.billed_through for e in rows} - {None}
