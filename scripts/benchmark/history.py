"""Whether a month takes longer to bill when five years of bills lie under it."""

from statistics import median

from scripts.benchmark.months import MONTH, Bench, Month
from scripts.benchmark.provider import light_provider
from settlement.billing.periods import Period

# Every table with a row for each bill. A copy of one real month stands in for each earlier one.
_COPIES = {
    "threads": "id",
    "thread_log": "thread_id",
    "effects": "key identity thread_id",
    "effect_log": "key",
    "bills": "id period",
    "payments": "bill_id",
    "documents": "cause bill_id",
    "messages": "id thread_id bill_id document_cause",
    "checkpoints": "thread_id",
    "checkpoint_blobs": "thread_id",
    "checkpoint_writes": "thread_id",
    "items": "bill_id cause",
    "billed_months": "",
}
_UNIQUE = ("intent_id", "number", "series")
_DAYS = ("first_day", "last_day", "term_start", "term_end", "usage_from", "usage_until")
_TIMED = ("2026-04", "2026-05", "2026-06")


def history(bench: Bench, accounts: int) -> None:
    """Two databases take turns at the same three months, so that both meet the same noise."""
    with light_provider() as provider:
        new, old = (bench.month(accounts, provider, rows=20) for _ in range(2))
        for month in (new, old):
            month.cli("run", MONTH)
        for back in range(1, 60):
            _copy_month(old, back)
        old.sql("UPDATE subscriptions SET first_day = '2021-04-01'")
        for month, first in ((new, 1), (old, -59)):
            month.sql(
                f"""INSERT INTO usage (account, meter, quantity, at, import_id)
                    SELECT account, meter, quantity, at + n * interval '1 month', 0
                    FROM usage, generate_series({first}, {len(_TIMED)}) n WHERE n <> 0"""
            )
            month.sql("VACUUM ANALYZE")
            month.sql("CHECKPOINT")
        seconds = {"one month": [], "sixty months": []}
        for period in _TIMED:
            for taken, month in zip(seconds.values(), (new, old), strict=True):
                taken.append(month.cli("run", period)[0])
    for name, taken in seconds.items():
        each = ", ".join(f"{1000 * one / accounts:.1f}" for one in taken)
        print(f"After {name}: {1000 * median(taken) / accounts:.1f} ms a bill ({each})")


def _copy_month(month: Month, back: int) -> None:
    earlier, ago = str(Period.parse(MONTH).plus(-back)), f"interval '{back} months'"
    month.sql(f"INSERT INTO months VALUES ('{earlier}')")
    for table, dated in _COPIES.items():
        columns = month.sql(
            f"""SELECT column_name FROM information_schema.columns
                WHERE table_name = '{table}' AND is_identity = 'NO'"""
        )
        values = {name: name for (name,) in columns}
        values |= {name: f"replace({name}, '{MONTH}', '{earlier}')" for name in dated.split()}
        values |= {name: f"{name} || '{earlier}'" for name in _UNIQUE if name in values}
        values |= {name: f"{name} - {ago}" for name in _DAYS if name in values}
        key = dated.split()[0] if dated else "first_day::text"
        month.sql(
            f"""INSERT INTO {table} ({", ".join(values)}) SELECT {", ".join(values.values())}
                FROM {table} WHERE {key} LIKE '%{MONTH}%'"""
        )
