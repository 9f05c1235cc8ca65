"""The `prune` command."""

from typing import Annotated

from faqserve_client._clients.blocking import Client
from faqserve_client._replies import kept
from faqserve_client._runner.flags import JsonOption, connect, flags_of, option
from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import print_result


@flags_of(connect)
def prune(
    client: Client,
    keep: Annotated[int, option("How many of the newest runs to keep on each bank.", min=1)],
    dry_run: Annotated[bool, option("Say how many would go, and delete nothing.", "--dry-run")] = False,
    as_json: JsonOption = False,
) -> None:
    """Delete old runs of nightly gates, with their replies. The last pass and the first run stay."""
    pruned = client.request("POST", "/v1/series/prune", params={"keep": keep, "dry_run": dry_run})
    if not dry_run:
        kept.forget(pruned["sessions"])
    print_result(
        as_json, pruned, f"{'would delete' if dry_run else 'deleted'} {counted(pruned['runs'], 'run')}"
    )
