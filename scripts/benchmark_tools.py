"""What `once` adds to a call of a tool that does nothing, on a throwaway local database.

uv run python scripts/benchmark_tools.py [CALLS]
"""

import asyncio
import os
import sys
import time
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

from langchain.tools import tool

from settlement.database.local import local_postgres
from settlement.ledger.tools import Ledger, once


def ship(order: str) -> str:
    """Do nothing."""
    return order


async def ship_async(order: str) -> str:
    """Do nothing."""
    return order


async def one_by_one(given, orders):
    """Milliseconds for each call."""
    times = []
    for order in orders:
        began = time.perf_counter()
        await given.ainvoke({"order": order}) if given.func is None else given.invoke(order)
        times.append(1000 * (time.perf_counter() - began))
    return f"{median(times):.1f} ({quantiles(times, n=20)[-1]:.1f})"


async def measure(ledger, calls):
    orders = [f"A-{n}" for n in range(calls)]
    print("| Tool | Unguarded | A new call | A replay |\n|---|--:|--:|--:|")
    pairs = [(tool(body), once(ledger, "order")(body)) for body in (ship, ship_async)]
    for name, (bare, guarded) in zip(("Plain", "Async"), pairs, strict=True):
        await one_by_one(guarded, [f"warm-{n}" for n in range(20)])
        row = [await one_by_one(each, orders) for each in (bare, guarded, guarded)]
        print(f"| {name} | {' | '.join(row)} |")

    began = time.perf_counter()
    await asyncio.gather(*[guarded.ainvoke({"order": f"B-{n}"}) for n in range(200)])
    print(f"200 at once: {time.perf_counter() - began:.1f} s, {len(ledger.unknown())} unknown")
    print(f"Load average: {os.getloadavg()[0]:.1f}")


with TemporaryDirectory() as folder, local_postgres(Path(folder)) as server:
    asyncio.run(measure(Ledger(server.url), int(sys.argv[1]) if sys.argv[1:] else 300))
