"""How long a daily run takes when nothing is due."""

from scripts.benchmark.months import MONTH, Bench
from scripts.benchmark.provider import light_provider

_ANNUAL = """
[plans.annual]
currency = "GBP"
billed = "advance"
interval = "year"
fee = "365.00"
"""


def daily(bench: Bench, accounts: int) -> None:
    """Every account moves in with a year that is paid for. The first run records those years."""
    with light_provider() as provider:
        month = bench.month(accounts, provider, rows=0)
        config = month.folder / "settlement.toml"
        config.write_text(f'first_period = "{MONTH}"\n{config.read_text()}{_ANNUAL}')
        month.sql(
            """UPDATE subscriptions
               SET plan = 'annual', first_day = '2026-01-01', billed_through = '2026-12-31'"""
        )
        for day in range(1, 5):
            print(f"day {day}: {month.cli('run', f'{MONTH}-{day:02}')[0]:.1f} s", flush=True)
            month.sql("ANALYZE")
        if month.sql("SELECT FROM bills"):
            raise SystemExit("Something was billed.")
