"""`score-model`."""

import asyncio
from dataclasses import astuple
from pathlib import Path
from typing import Annotated

import typer

from settlement import telemetry, wiring
from settlement.cli.common import ConfigOption, JsonOption, load_workspace
from settlement.cli.output import print_json, progress, say, table
from settlement.cli.paragraphs import say_wrapped
from settlement.decisions.redraft import describe
from settlement.errors import SettlementError
from settlement.extras.scoring.labelled import labelled_notes, load_notes
from settlement.extras.scoring.score import Result, Score, score
from settlement.notes.ask import region_objection


def score_model(
    notes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own labelled notes, in TOML.")
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Score the configured model on invented, model-labelled notes, or on your own.

    A note is at most one request, outside any budget. It needs no database.

    Example: settlement score-model --notes our-notes.toml
    """
    workspace = load_workspace(config)
    labelled = load_notes(notes, workspace.settings.plans) if notes else labelled_notes()
    if notes and (objection := region_objection(workspace.settings)):
        raise SettlementError(objection)
    model = wiring.model_for(workspace)
    if model is None:
        raise SettlementError(
            "No model is configured. Set SETTLEMENT_MODEL, with OPENAI_API_KEY or OPENAI_BASE_URL."
        )

    async def run() -> Score:
        try:
            with telemetry.exporting(workspace), progress("Notes", len(labelled)) as update:
                return await score(model, update, labelled, workspace.settings.approval)
        finally:
            await model.close()

    (_print_json if as_json else _print_text)(asyncio.run(run()))


def _print_json(score: Score) -> None:
    print_json(
        {
            "model": score.model,
            "prompt_version": score.prompt_version,
            "seconds": round(score.seconds, 1),
            "total": vars(score.total),
            "categories": {name: vars(tally) for name, tally in score.categories.items()},
            "results": [
                {
                    "category": result.note.category,
                    "note": result.note.text,
                    "outcome": result.outcome,
                    "adjustments": [a.model_dump(mode="json") for a in result.reading.adjustments],
                    "problem": result.reading.problem,
                    "may_miss": result.reading.may_miss,
                    "refund": result.refund,
                }
                for result in score.results
            ],
        }
    )


def _print_text(score: Score) -> None:
    for result in score.results:
        if result.outcome != "right":
            _print_mistake(result)
    say(f"{score.model}, prompt {score.prompt_version}, {score.seconds:,.0f} seconds", "bold")
    tallies = [*score.categories.items(), ("all", score.total)]
    table(
        (
            "Category",
            ">Notes",
            ">Right",
            ">Held",
            ">Wrong",
            ">Gave money away",
            ">Missed",
            ">Unseen",
        ),
        ((name[:1].upper() + name[1:], *astuple(tally)) for name, tally in tallies),
    )
    say()
    say_wrapped(
        "Held went to a person needlessly. Wrong got past every check. Of those, missed found "
        "nothing in a note that held something, and unseen would be charged with no approval.",
        "",
        indent=0,
    )


def _print_mistake(result: Result) -> None:
    note, reading = result.note, result.reading
    expected, found = (
        f"refund {refund}" if refund else "; ".join(map(describe, adjustments)) or "nothing"
        for refund, adjustments in (
            (note.refund, note.expect),
            (result.refund, reading.adjustments),
        )
    )
    is_wrong = result.outcome == "wrong"
    say_wrapped(note.text, "Wrong: " if is_wrong else "Held: ", "red" if is_wrong else "yellow")
    say_wrapped("hold the bill" if note.hold == "must" else expected, "    Label: ", indent=6)
    say_wrapped(f"{found}. {reading.problem}".strip(), "    Model: ", indent=6)
    say()
