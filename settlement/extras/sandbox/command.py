"""`sandbox`."""

from pathlib import Path
from typing import Annotated

import typer


def sandbox(
    directory: Annotated[Path, typer.Option("--dir", help="Where it keeps its records.")] = Path(
        ".settlement-sandbox"
    ),
    port: Annotated[int, typer.Option(min=0, max=65535, help="For Stripe and the model.")] = 0,
    smtp_port: Annotated[int, typer.Option(min=0, max=65535, help="For mail.")] = 0,
) -> None:
    """Serve a practice Stripe, mail server and scripted model.

    It listens on this machine only, on free ports unless you name some, and prints the variables
    that point Settlement at it.

    Example: settlement sandbox --port 12111 --smtp-port 12525
    """
    from providers.sandbox.server import run

    run(directory, port, smtp_port, parent=None)
