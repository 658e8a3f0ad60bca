"""The figures in docs/figures.md. Run from the checkout, on a quiet machine:

uv run --group benchmark python -m scripts.benchmark compare|profile|limit|scale|history|daily
uv run --extra temporal python -m scripts.benchmark engines
"""

import argparse

from scripts.benchmark.compare import compare
from scripts.benchmark.daily import daily
from scripts.benchmark.engines import engines
from scripts.benchmark.history import history
from scripts.benchmark.limit import limit
from scripts.benchmark.months import bench
from scripts.benchmark.profile import profile
from scripts.benchmark.scale import scale

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "what", choices=["compare", "profile", "limit", "scale", "history", "daily", "engines"]
)
parser.add_argument("--accounts", type=int)
parser.add_argument("--rounds", type=int, default=3, help="for compare, scale and engines")
parser.add_argument("--workers", type=int, default=1, help="for limit")
asked = parser.parse_args()

with bench() as place:
    match asked.what:
        case "compare":
            compare(place, asked.accounts or 1000, asked.rounds)
        case "profile":
            profile(place, asked.accounts or 2000)
        case "limit":
            limit(place, asked.accounts or 1000, asked.workers)
        case "scale":
            scale(place, asked.accounts or 20_000, asked.rounds)
        case "daily":
            daily(place, asked.accounts or 20_000)
        case "history":
            history(place, asked.accounts or 1000)
        case "engines":
            engines(place, asked.accounts or 200, asked.rounds)
