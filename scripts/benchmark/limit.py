"""How close a run gets to Stripe's rate limit, when Stripe is slow and PDFs are attached."""

from providers.sandbox import Sandbox
from scripts.benchmark.months import MONTH, Bench

_LIMIT = 25


def limit(bench: Bench, accounts: int, workers: int) -> None:
    with Sandbox.start(bench.folder / f"sandbox-{workers}") as sandbox:
        sandbox.configure(latency_seconds=0.3, requests_per_second=_LIMIT)
        month = bench.month(accounts, sandbox.env, rate=_LIMIT, pdf=True)
        seconds, megabytes = month.cli("run", MONTH, "--workers", str(workers))
        records = sandbox.records()
    if (len(records.paid), len(records.mails)) != (accounts, accounts):
        raise SystemExit("Not everyone was billed once.")
    calls = [each for each in records.requests if each.operation in ("create", "confirm")]
    rate = accounts / (records.mails[-1].at - calls[0].at)
    print(
        f"{accounts:,} accounts, {workers} worker(s): {rate:.1f} bills/s from first request to "
        f"last receipt, {rate / _LIMIT:.0%} of the limit; {len(records.rate_limited)} of "
        f"{len(calls):,} refused; {seconds:.0f} s and {megabytes} MB for the whole command"
    )
