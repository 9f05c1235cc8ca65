"""What the runners that work in waves add to a run's options."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from faqserve_client._clients.blocking import Client
from faqserve_client._runner.flags import option
from faqserve_client._runner.options import RunOptions
from faqserve_client._waves.scorer import refuse_to_start_again

Folder = Annotated[Path, option("Keeps each wave's files, by which a run is resumed.", metavar="FOLDER")]
_USUAL_WAVES = 3
_WAVES_TO_LEARN_PRICES = 2


def in_waves(options: RunOptions, folder: Path, runs: Collection[str], has_a_bound: bool) -> RunOptions:
    """Return the options with the usual number of waves for a new run, unless they have one.

    Raises `InputError` if one of `runs` is unfinished in `folder`.

    Args:
        runs: Each identifies one of the command's scorers.
        has_a_bound: Whether the most that one question can take under a cap is known.
    """
    if options.resumed:
        return options
    if folder.is_dir():
        with Client(options.url, options.token) as client:
            refuse_to_start_again(client, folder, runs)
    is_capped = options.max_cost is not None or options.max_tokens_total is not None
    usual = _USUAL_WAVES + _WAVES_TO_LEARN_PRICES * (is_capped and not has_a_bound)
    return replace(options, waves=options.waves or usual)
