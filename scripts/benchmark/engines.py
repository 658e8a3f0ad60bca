"""What a bill costs on each engine, in CPU time, which load disturbs least. For Linux."""

import os
import statistics
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

from scripts.benchmark.compare import tally
from scripts.benchmark.months import MONTH, Bench, Month
from scripts.benchmark.provider import light_provider
from settlement.extras.drill.temporal_server import temporal_server


def _cpu_seconds(pid: int) -> float:
    """Of a process and its children, living or dead."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            if pid in (int(path.parent.name), int(fields[1])):
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def _bill(month: Month, servers: list[int]) -> list[float]:
    """Seconds of CPU in this worker and in each server, and on the clock. Imports are left out."""
    from settlement.agent import start
    from settlement.billing.periods import Period
    from settlement.config import Workspace

    def clocks() -> list[float]:
        return [time.process_time(), *map(_cpu_seconds, servers), time.perf_counter()]

    async def run() -> list[float]:
        async with start.start_worker(Workspace.load(month.folder, month.environment)) as worker:
            before = clocks()
            await worker.open_month(Period.parse(MONTH))
            await worker.work()
            return [now - then for now, then in zip(clocks(), before, strict=True)]

    return start.run(run())


def engines(bench: Bench, accounts: int, rounds: int) -> None:
    results = defaultdict(list)
    for name in ["Postgres", "Temporal"] * rounds:
        with light_provider() as provider, temporal_server(bench.folder / "temporal") as temporal:
            month = bench.month(accounts, provider)
            if name == "Temporal":
                month.environment.update(temporal.env(task_queue=month.folder.name))
            else:
                temporal.kill()
            [(pid_file,)] = month.sql("SELECT pg_read_file('postmaster.pid')")
            servers = [int(pid_file.split()[0]), temporal.process.pid]
            with ProcessPoolExecutor(1, get_context("spawn")) as worker:
                results[name].append(worker.submit(_bill, month, servers).result())
            if (seen := tally(month))["charges"] != accounts or seen["mails"] != accounts:
                raise SystemExit(f"{name} did not bill everyone once: {seen}")
    print(f"{accounts:,} accounts; ms a bill, median of {rounds} rounds")
    print(f"{'Engine':10}{'worker CPU':>14}{'Postgres CPU':>14}{'Temporal CPU':>14}{'clock':>14}")
    for name, measured in results.items():
        medians = (
            statistics.median(each) * 1000 / accounts for each in zip(*measured, strict=True)
        )
        print(f"{name:10}" + "".join(f"{ms:14.0f}" for ms in medians))
