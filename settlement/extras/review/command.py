"""The command line. It is in the small distribution too, so it uses argparse and not Typer."""

import json
import os
import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from collections.abc import Sequence

import psycopg

from settlement.extras.review import listing, local
from settlement.extras.review.local import CannotRun
from settlement.ledger.tools import Ledger

_DECISIONS = {
    "approve": "Let a call be made, once, with exactly the values that are listed.",
    "reject": "Refuse a call. The model reads --why.",
    "revoke": "Withdraw a rejection, or an approval that is not yet spent.",
    "settle": "Say that an unknown call did happen, and give its result.",
    "retry": "Say that an unknown or declined call did nothing, so that it may be made again.",
    "reset-budget": "Give a conversation its model calls and tool calls again.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    asked = _parser().parse_args(arguments)
    try:
        if asked.command == "local":
            return local.run(asked.program)
        with local.database_url(os.environ.get("DATABASE_URL")) as url:
            ledger = Ledger(url)
            if asked.command in _DECISIONS:
                _decide(ledger, asked)
            elif asked.json:
                print(listing.as_json(ledger))
            else:
                listing.show(ledger, declined=asked.declined)
        return 0
    except CannotRun as error:
        problem = str(error)
    except ValueError as error:
        problem = f"{error} Nothing was changed. `settlement-ledger` lists what waits."
    except psycopg.Error as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        problem = f"Can't use the database: {cause}. Check DATABASE_URL, and the server."
    print(listing.printable(problem), file=sys.stderr)
    return 1


def _decide(ledger: Ledger, asked: Namespace) -> None:
    signed = {"by": asked.by, "why": asked.why}
    if asked.command == "reset-budget":
        if asked.id not in ledger.over_budget():
            raise ValueError(f"No budget has stopped the conversation {asked.id!r}.")
        ledger.reset_budget(asked.id, **signed)
        listing.say(f"Recorded. Now resume {asked.id}.")
        return
    calls = ledger.waiting() + ledger.unknown() + ledger.declined()
    if asked.command == "settle":
        ledger.settle(asked.id, asked.result, **signed)
    else:
        getattr(ledger, asked.command)(asked.id, **signed)
    threads = [name for call in calls if call.id == asked.id for name in listing.threads_of(call)]
    listing.say(f"Recorded. Now resume {', '.join(threads)}." if threads else "Recorded.")


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="settlement-ledger",
        description="Review the calls of guarded tools, in the database at DATABASE_URL.",
        epilog="Example: settlement-ledger retry A-1/refund/1 --by ann",
    )
    parser.set_defaults(json=False, declined=False)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def add(name: str, description: str) -> ArgumentParser:
        return commands.add_parser(name, help=description, description=description)

    lister = add("list", "List what waits for a person. This is the default.")
    lister.add_argument("--declined", action="store_true", help="list declined calls too")
    lister.add_argument("--json", action="store_true", help="print every list as JSON")

    for name, description in _DECISIONS.items():
        decision = add(name, description)
        decision.add_argument("id", metavar="THREAD" if name == "reset-budget" else "ID")
        decision.add_argument("--by", required=True, metavar="NAME", help="who decided")
        decision.add_argument("--why", default="", help="kept in the log")
        if name == "settle":
            result = decision.add_mutually_exclusive_group(required=True)
            result.add_argument("--result", metavar="TEXT", help="what the tool is to return")
            result.add_argument(
                "--result-json", dest="result", type=json_value, metavar="JSON", help="or as JSON"
            )

    runner = add("local", "Run a program with DATABASE_URL set to a Postgres in this folder.")
    runner.add_argument("program", nargs=REMAINDER, metavar="PROGRAM...")
    return parser


def json_value(text: str) -> object:
    """argparse puts this function's name in its error."""
    return json.loads(text)
