"""Whether a month reads more of the database when a year of history lies under it."""

from scripts.benchmark.months import MONTH, Bench, Month
from scripts.benchmark.provider import light_provider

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
}
_UNIQUE = ("intent_id", "number", "series")


def history(bench: Bench, accounts: int) -> None:
    with light_provider() as provider:
        month = bench.month(accounts, provider, rows=50)
        first, _ = month.cli("run", MONTH)
        for earlier in (*(f"2025-{n:02}" for n in range(4, 13)), "2026-01", "2026-02"):
            _copy_month(month, earlier)
        month.sql(
            """INSERT INTO usage (account, meter, quantity, at, import_id)
               SELECT account, meter, quantity, at + n * interval '1 month', 0
               FROM usage, generate_series(-11, 1) n WHERE n <> 0"""
        )
        for upkeep in ("VACUUM ANALYZE", "CHECKPOINT", "SELECT pg_stat_reset()"):
            month.sql(upkeep)
        thirteenth, _ = month.cli("run", "2026-04")
    print(f"{accounts:,} accounts: the first month took {first:.1f} s, the 13th {thirteenth:.1f} s")
    print("Rows read for each bill of the 13th, by sequential scan and by index:")
    for table, scanned, fetched in month.sql(
        """SELECT relname, seq_tup_read, idx_tup_fetch FROM pg_stat_user_tables
           WHERE seq_tup_read + idx_tup_fetch > 0 ORDER BY 2 DESC, 3 DESC"""
    ):
        print(f"  {table:20}{scanned / accounts:10.1f}{fetched / accounts:10.1f}")


def _copy_month(month: Month, earlier: str) -> None:
    for table, dated in _COPIES.items():
        columns = month.sql(
            f"""SELECT column_name FROM information_schema.columns
                WHERE table_name = '{table}' AND is_identity = 'NO'"""
        )
        values = {name: name for (name,) in columns}
        values |= {name: f"replace({name}, '{MONTH}', '{earlier}')" for name in dated.split()}
        values |= {name: f"{name} || '{earlier}'" for name in _UNIQUE if name in values}
        month.sql(
            f"""INSERT INTO {table} ({", ".join(values)}) SELECT {", ".join(values.values())}
                FROM {table} WHERE {dated.split()[0]} LIKE '%{MONTH}%'"""
        )
