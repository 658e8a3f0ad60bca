"""Back up and restore the local database, in pg_dump's custom format."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from settlement.database.local.accounts import clean_environment, server_account
from settlement.database.local.binaries import ANY_MAJOR, find_binaries
from settlement.database.local.files import explaining_disk_errors, flush, rename_durably
from settlement.database.local.folder import Folder
from settlement.database.local.lifecycle import alone_with, has_database, local_postgres
from settlement.errors import SettlementError

# The header ends with two versions, the server's and pg_dump's, each a length and then the text.
DUMP_HEADER = re.compile(rb"PGDMP.*?\0\0\0(\d\d)(?:\.\d|beta|rc|devel)", re.DOTALL)


def backup(workspace: Path, target: Path) -> None:
    """Write a consistent snapshot to a new file. Billing may carry on meanwhile."""
    if not has_database(workspace):
        raise SettlementError(
            f"There is no local database in {workspace} to back up. Check the workspace; "
            "a database named by SETTLEMENT_DATABASE_URL is backed up with its own tools."
        )
    with explaining_disk_errors(f"Cannot write the backup {target}", "Choose another place."):
        _refuse_to_overwrite(target)
        with (
            tempfile.TemporaryDirectory(dir=target.parent, prefix=".unfinished-backup-") as scratch,
            local_postgres(workspace) as server,
        ):
            draft = Path(scratch, "draft")
            draft.touch(mode=0o600)
            pg_dump = server.bin_directory / "pg_dump"
            if complaint := _run(pg_dump, "--format=custom", f"--file={draft}", server.url):
                raise SettlementError(
                    f"Could not back up to {target}: {complaint}\nPut that right and try again."
                )
            flush(draft)
            _publish(draft, target)


def restore(workspace: Path, source: Path) -> Path | None:
    """Replace the database with a backup, and return where the replaced data is kept, if any.

    The backup is loaded into a new cluster beside the old one. So it meets no trigger, needs
    nothing of data that may be damaged, and changes nothing until it has wholly succeeded.
    """
    majors = range(max(_major_that_wrote(source), ANY_MAJOR.start), ANY_MAJOR.stop)
    folder = Folder(workspace)
    with folder.explaining_errors():
        folder.create()
        with alone_with(folder, to="restore") as postmaster:
            folder.put_finished_data_in_place()
            account = server_account(folder.path)
            binaries = find_binaries(majors, account)
            try:
                postmaster.initialise(folder.unfinished_data, binaries, account)
                postmaster.start(folder.unfinished_data, binaries, account)
                _load(source, binaries, postmaster.url)
                postmaster.stop()
                rename_durably(folder.unfinished_data, folder.finished_data)
            finally:
                postmaster.stop(immediate=True)
                shutil.rmtree(folder.unfinished_data, ignore_errors=True)
            replaced = folder.put_finished_data_in_place()
            folder.note_whereabouts()
            return replaced


def _refuse_to_overwrite(target: Path) -> None:
    if os.path.lexists(target):
        raise SettlementError(f"{target} already exists. Give the backup a new file name.")


def _publish(draft: Path, target: Path) -> None:
    try:
        # Unlike a rename, a link fails if the name was taken while we were writing.
        os.link(draft, target)
    except OSError:
        # Memory sticks and some network drives have no links.
        _refuse_to_overwrite(target)
        draft.rename(target)
    flush(target.parent)


def _major_that_wrote(source: Path) -> int:
    with (
        explaining_disk_errors(f"Cannot read the backup {source}", "Check the file's name."),
        source.open("rb") as file,
    ):
        header = DUMP_HEADER.match(file.read(256))
    if header is None:
        raise SettlementError(
            f"{source} is not a backup. Give a file written by Settlement's backup command "
            "or by pg_dump --format=custom."
        )
    return int(header[1])


def _load(source: Path, bin_directory: Path, url: str) -> None:
    options = ["--single-transaction", "--no-owner", "--no-privileges", f"--dbname={url}"]
    if complaint := _run(bin_directory / "pg_restore", *options, source.absolute()):
        raise SettlementError(
            f"Could not restore {source}: {complaint}\n"
            "Nothing was changed. If the file is damaged, try another backup."
        )


def _run(*command: str | Path) -> str | None:
    """Run a client program. If it fails, return its first line: later ones may quote the data."""
    result = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
        env=clean_environment(),
    )
    if result.returncode == 0:
        return None
    return result.stderr.strip().partition("\n")[0] or f"exit status {result.returncode}"
