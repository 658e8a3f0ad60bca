import argparse
import sys
from pathlib import Path

from providers.sandbox.journal import SandboxError
from providers.sandbox.server import run

parser = argparse.ArgumentParser(
    prog="python -m providers.sandbox",
    description="Stand in for Stripe, a mail relay and a model, on loopback.",
)
parser.add_argument("--dir", type=Path, required=True, help="where to keep the records")
parser.add_argument("--port", type=int, default=0, help="for Stripe and the model (any free one)")
parser.add_argument("--smtp-port", type=int, default=0, help="for mail (any free one)")
parser.add_argument("--parent", type=int, help="stop when this parent process has gone")
arguments = parser.parse_args()
try:
    run(arguments.dir, arguments.port, arguments.smtp_port, arguments.parent)
except SandboxError as error:
    sys.exit(str(error))
