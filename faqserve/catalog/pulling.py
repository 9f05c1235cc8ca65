"""From an entry's name to a bank."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from faqserve.catalog.recipes import Entry, find
from faqserve.progress import Progress, portion, silent

if TYPE_CHECKING:
    from faqserve.banks.bank import Bank


def pull(entry: str | Entry, progress: Progress | None = None) -> "Bank":
    """Fetch a public history as a bank, from the cache or else from its source. Pass it to `fit` as `donor`.

    `entry` is its name in the catalogue, such as "gsm8k".

    Raises `OfflineError` if the source cannot be reached, and `PullError` if a file is not as pinned.
    """
    from faqserve.catalog.downloads import download

    # By name, so that no caller can have another address fetched.
    recipe, progress = find(entry.name if isinstance(entry, Entry) else entry), progress or silent
    contents = download(recipe, portion(progress, 0.0, 0.9))
    progress(0.9, f"reading {recipe.name}")
    bank: Bank = resolve_name(recipe.reader)(contents)
    rows = tuple(replace(row, info={"catalog": recipe.name}) for row in bank.rows)
    return replace(bank, rows=rows, settings={"catalog": recipe.mark})
