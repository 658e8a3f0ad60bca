"""Whether time and memory stay flat as a month grows, and how quick the reports are."""

import statistics

from scripts.benchmark.compare import CHECKPOINTS, tally
from scripts.benchmark.months import MONTH, Bench, Month
from scripts.benchmark.provider import light_provider


def scale(bench: Bench, accounts: int, rounds: int) -> None:
    """The two sizes take turns, so that both meet the same noise."""
    for size in (accounts // 10, accounts) * rounds:
        with light_provider() as provider:
            month = bench.month(size, provider, rows=50)
            if size == accounts:
                print(f"preview, before the run: {month.cli('preview', MONTH, '--json')[0]:.1f} s")
            _bill(month, size)
    for command in (["--help"], ["status", MONTH], ["status", MONTH, "--json"]):
        seconds = statistics.median(month.cli(*command)[0] for _ in range(5))
        print(f"settlement {' '.join(command)}: {seconds:.2f} s")
    month.cli("prune")
    print(f"checkpoints after prune: {month.bytes_in(*CHECKPOINTS) / accounts:.0f} bytes a bill")


def _bill(month: Month, accounts: int) -> None:
    seconds, megabytes = month.cli("run", MONTH)
    if tally(month)["charges"] != accounts:
        raise SystemExit("Not everyone was billed once.")
    [(working,)] = month.sql("SELECT date_part('epoch', max(at) - min(at)) FROM thread_log")
    print(
        f"{accounts:,} accounts: {working / accounts * 1000:.1f} ms a bill "
        f"from first claim to last; {seconds:.0f} s and {megabytes} MB for the whole command",
        flush=True,
    )
