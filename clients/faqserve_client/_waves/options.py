"""What the runners that work in waves add to a run's options."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated

from faqserve_client._clients.blocking import Client
from faqserve_client._runner.flags import option
from faqserve_client._runner.options import RunOptions
from faqserve_client._waves.scorer import refuse_to_start_again, refuse_without_its_jobs

Folder = Annotated[Path, option("Keeps each wave's files, by which a run is resumed.", metavar="FOLDER")]


def refuse_an_unfinished(options: RunOptions, folder: Path, runs: Collection[str]) -> None:
    """Refuse a new run while one of `runs`, which identify the command, is unfinished in `folder`.

    Also refuse to resume a run whose jobs are elsewhere.
    """
    if options.session or options.study:
        with Client(options.url, options.token) as client:
            refuse_without_its_jobs(client, folder, options.session, options.study)
    elif not options.resumed and folder.is_dir():
        with Client(options.url, options.token) as client:
            refuse_to_start_again(client, folder, runs)
