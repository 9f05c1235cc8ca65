"""The files of one lighteval run: its results, and a Parquet file of details for each task."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from faqserve.banks.logs.checks import check_name
from faqserve.banks.logs.runs import LogFile
from faqserve.tables import limits
from faqserve.tables.sources import reading
from faqserve_client.formats.sniffing import TIME

_AVERAGE = ":_average"
_QUESTION = ("id", "query", "example", "choices", "sampling_methods")
"""The fields that describe a question. In early releases they are columns, and later they are in `doc`."""


@dataclass(frozen=True)
class Task:
    """An entry of the results: `TASK|SHOTS`, with `SUITE|` before it in earlier releases."""

    key: str
    name: str
    shots: int

    @property
    def family(self) -> str:
        """The benchmark that it is a subtask of, such as `mmlu` for `mmlu:anatomy`."""
        return self.name.partition(":")[0]


@dataclass(frozen=True)
class Results(LogFile):
    """The results file of one lighteval run, through which its details are found."""

    fields: Mapping[str, Any]

    @property
    def config(self) -> Mapping[str, Any]:
        """The run's settings. In early releases the model's are among them, and later in `model_config`."""
        general = self.fields["config_general"]
        return {**(general.get("model_config") or {}), **general}

    @property
    def model(self) -> str:
        """The model's name."""
        return check_name(self.source, self.config.get("model_name"))

    @property
    def stamp(self) -> str:
        """The time in the names of the run's files."""
        return found[0] if (found := TIME.search(self.path.name)) else ""

    @property
    def time(self) -> str | None:
        """When the run was made, in ISO 8601."""
        day, _, clock = self.stamp.partition("T")
        return datetime.fromisoformat(f"{day}T{clock.replace('-', ':')}").isoformat() if day else None

    @cached_property
    def tasks(self) -> list[Task]:
        """The tasks with questions of their own, without the averages over them."""
        parts = {key: key.split("|") for key in self.fields["results"] if "|" in key and _AVERAGE not in key}
        return [Task(key, check_name(self.source, of[-2]), int(of[-1])) for key, of in parts.items()]

    @property
    def top_tasks(self) -> list[str]:
        """The families that lighteval averages, and the tasks that are in none of them."""
        families = [task.family for task in self.tasks]
        return [task.family if families.count(task.family) > 1 else task.name for task in self.tasks]

    def reported(self, task: Task) -> dict[str, Any]:
        """A task's figure for each metric."""
        figures = self.fields["results"][task.key]
        return {metric: figure for metric, figure in figures.items() if not metric.endswith("_stderr")}

    def details_file(self, task: Task) -> Path | None:
        """The file of a task's details, or None if there is none.

        lighteval writes `results/MODEL/` and `details/MODEL/TIME/`. On the Hub, both are in one folder.
        """
        folder = self.path.resolve().parent
        folders = [folder, folder / self.stamp]
        for above in (folder, *folder.parents):
            if above.name == "results":
                folders.append(above.parent / "details" / folder.relative_to(above) / self.stamp)
            folders.append(above / "details" / self.model.strip("/") / self.stamp)
        name = f"details_{task.key}_{self.stamp}.parquet"
        return next((each / name for each in folders if (each / name).is_file()), None)


def read_details(path: Path) -> list[tuple[dict[str, Any], Mapping[str, Any]]]:
    """Read each question's fields and its scores. The replies, which make the file large, are left unread."""
    import pyarrow.parquet as pq

    with reading(str(path), "Parquet file"), path.open("rb") as stream:
        file = pq.ParquetFile(stream)
        limits.check_limit(str(path), file.metadata.num_rows, limits.MAX_NAMES, "questions")
        wanted = [*_QUESTION, *(f"doc.{field}" for field in _QUESTION), "metric", "metrics"]
        found = []
        for row in file.read(wanted, use_threads=False).to_pylist():
            scores = row["metric"] if "metric" in row else row["metrics"]
            # Some releases write every column as Python's text for it.
            found.append(
                (row.get("doc") or row, ast.literal_eval(scores) if isinstance(scores, str) else scores)
            )
        return found
