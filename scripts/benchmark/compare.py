"""Settlement beside stock LangGraph, DBOS and no durability, each in a new process."""

import asyncio
import json
import os
import statistics
import time
from collections import defaultdict
from multiprocessing import get_context
from multiprocessing.connection import Connection
from urllib.request import urlopen

from scripts.benchmark import baselines
from scripts.benchmark.months import MONTH, Bench, Month
from scripts.benchmark.provider import light_provider

CHECKPOINTS = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
_STATE = {
    "Stock LangGraph": CHECKPOINTS,
    "Stock LangGraph, our clients": CHECKPOINTS,
    "DBOS": ("dbos.workflow_status", "dbos.operation_outputs"),
    "Settlement": CHECKPOINTS,
}


async def run_settlement(month: Month) -> float:
    from settlement.agent.start import start_worker
    from settlement.billing.periods import Period
    from settlement.config import Workspace

    async with start_worker(Workspace.load(month.folder, month.environment)) as worker:
        started = time.perf_counter()
        await worker.open_month(Period.parse(MONTH))
        await worker.work()
        return time.perf_counter() - started


def _contend(name: str, month: Month, parent: Connection) -> None:
    import langsmith

    langsmith.configure(enabled=False)
    if name in ("Settlement", "Stock LangGraph, our clients"):  # Our loop and collector too.
        from settlement.agent import start

        is_ours = name == "Settlement"
        parent.send(
            start.run(run_settlement(month) if is_ours else baselines.run(name, month.environment))
        )
    else:
        loop = asyncio.new_event_loop()
        parent.send(loop.run_until_complete(baselines.run(name, month.environment)))
    os._exit(0)  # DBOS leaves threads behind.


def tally(month: Month) -> dict[str, float]:
    with urlopen(f"{month.environment['STRIPE_API_BASE']}/tally") as reply:
        return json.load(reply)


def measure(bench: Bench, name: str, accounts: int) -> tuple[float, float, float]:
    """Bills a second, kB of durable state a bill, and the provider's share of one core."""
    with light_provider() as provider:
        month = bench.month(accounts, provider)
        before = tally(month)
        spawn = get_context("spawn")
        ours, theirs = spawn.Pipe()
        process = spawn.Process(target=_contend, args=(name, month, theirs))
        process.start()
        theirs.close()
        seconds = ours.recv()
        process.join()
        after = tally(month)
    if (after["charges"], after["mails"]) != (accounts, accounts):
        raise SystemExit(f"{name} did not bill everyone once: {after}")
    state = month.bytes_in(*_STATE[name]) if name in _STATE else 0
    return accounts / seconds, state / accounts / 1000, (after["cpu"] - before["cpu"]) / seconds


def compare(bench: Bench, accounts: int, rounds: int) -> None:
    results = defaultdict(list)
    for _ in range(rounds):
        for name in (*baselines.BASELINES, "Settlement"):
            results[name].append(measure(bench, name, accounts))
    stock = statistics.median(rate for rate, _, _ in results["Stock LangGraph"])
    print(f"{accounts:,} accounts, {baselines.AT_ONCE} at once; median of {rounds} rounds")
    print(f"{'':31}bills/s       range  x stock  kB a bill  provider CPU")
    for name, measured in results.items():
        rates, sizes, shares = zip(*measured, strict=True)
        rate, spread = statistics.median(rates), f"{min(rates):.0f}-{max(rates):.0f}"
        ratio, share = rate / stock, max(shares)
        print(f"{name:30}{rate:8.1f}{spread:>12}{ratio:9.2f}{sizes[0]:11.1f}{share:14.0%}")
    for name in ("Stock LangGraph", "Stock LangGraph, our clients"):
        pairs = zip(results["Settlement"], results[name], strict=True)
        ratios = sorted(ours[0] / theirs[0] for ours, theirs in pairs)
        print(f"Settlement over {name}, by round: {', '.join(f'{each:.2f}' for each in ratios)}")
