"""The result files of Harbor, Terminal-Bench, SWE-bench and promptfoo, as scores, costs and failures.

The server's log formats and the runners both read them here, so a run and its history cannot disagree.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from faqserve_client.formats.results import harbor, promptfoo, swebench, terminal_bench
from faqserve_client.formats.results.files import Load, ResultsError, load_json
from faqserve_client.formats.results.trials import Outcome, Run, Trial
from faqserve_client.formats.sniffing import files_under, log_kind_at

__all__ = ["READERS", "Outcome", "ResultsError", "Run", "Trial", "read_results"]

READERS = {
    "harbor": harbor.read,
    "promptfoo": promptfoo.read,
    "swebench": swebench.read,
    "terminal-bench": terminal_bench.read,
}
"""By the `log_kind` of its files, the function that reads a harness's runs from them."""


def read_results(paths: Iterable[Path], load: Load = load_json) -> list[Run]:
    """Read the runs in these files and folders. Files of any other kind are passed over.

    Raises:
        ResultsError: A file is damaged, or its trials do not add up to the harness's own figures.
    """
    found: dict[str | None, list[Path]] = defaultdict(list)
    for given in paths:
        for path in files_under(given, (".json",)) if given.is_dir() else [given]:
            found[log_kind_at(path)].append(path)
    return [run for kind, read in READERS.items() for run in read(found[kind], load)]
