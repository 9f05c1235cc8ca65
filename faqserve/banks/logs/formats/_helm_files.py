"""The folder of one HELM run: one model on one scenario."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from faqserve.banks.logs.checks import check_name, is_number
from faqserve.banks.logs.runs import LogFile
from faqserve.tables.strict_json import read_json
from faqserve_client.formats.identity import storable

SCORES_FILE = "per_instance_stats.json"
_OTHER_FILES = ("run_spec.json", "stats.json", "scenario.json", "scenario_state.json")

Part = tuple[str, str]
"""A split and a sub-split, each of which may be empty. HELM reports a mean for each part."""


def scores_file(path: Path) -> Path:
    """The file of scores, given any file of its run."""
    return path.with_name(SCORES_FILE) if path.name in _OTHER_FILES else path


def _part(name: Mapping[str, Any]) -> Part:
    return str(name.get("split") or ""), str(name.get("sub_split") or "")


@dataclass(frozen=True)
class HelmRun(LogFile):
    """One HELM run, known by its file of scores."""

    name: str
    """Such as mmlu:subject=law,method=multiple_choice_joint,model=openai_gpt2."""
    spec: Mapping[str, Any]
    """Empty if run_spec.json is missing."""

    @classmethod
    def open(cls, path: Path) -> "HelmRun":
        """Open the run whose file of scores is at this path."""
        beside = path.with_name("run_spec.json")
        spec = dict(read_json(beside)) if beside.is_file() else {}
        # Copies made for Windows have another sign in the place of the colon.
        folder = re.sub(r"^(\w+)-(?=\w+=)", r"\1:", path.resolve().parent.name)
        return cls(path, str(spec.get("name") or folder), spec)

    @property
    def arguments(self) -> dict[str, str]:
        """The arguments in the run's name."""
        pairs = (pair.partition("=") for pair in self.name.partition(":")[2].split(","))
        return {name: value for name, _, value in pairs if value}

    @property
    def adapter(self) -> Mapping[str, Any]:
        """How the run prompted its model. Empty if run_spec.json is missing."""
        return dict(self.spec.get("adapter_spec") or {})

    @property
    def model(self) -> str:
        """The model's name."""
        return check_name(self.source, self.adapter.get("model") or self.arguments.get("model") or self.name)

    @property
    def tasks(self) -> list[str]:
        """The names by which --task may choose it, the usual one first."""
        head = self.name.partition(":")[0] if self.spec or self.arguments else "helm"
        return [
            check_name(self.source, name) for name in (*(self.spec.get("groups") or ()), head, self.subtask)
        ]

    @property
    def subtask(self) -> str:
        """The scenario with its arguments. HELM numbers the instances within it."""
        if scenario := self.spec.get("scenario_spec"):
            name = scenario["class_name"].rpartition(".")[2].removesuffix("Scenario").lower()
            arguments = dict(scenario.get("args") or {})
        else:
            name = self.name.partition(":")[0] if self.arguments else "helm"
            arguments = {k: v for k, v in self.arguments.items() if not k.startswith(("model", "method"))}
        listed = ",".join(f"{key}={arguments[key]}" for key in sorted(arguments))
        return check_name(self.source, storable(f"{name}:{listed}" if listed else name))

    def stats(self) -> Iterator[tuple[str, Part, str, float]]:
        """Each metric's value on each instance in each trial. Perturbed copies of instances are left out."""
        for entry in read_json(self.path):
            for stat in () if entry.get("perturbation") else entry["stats"]:
                if not stat["name"].get("perturbation") and is_number(stat.get("mean")):
                    id = check_name(self.source, storable(entry["instance_id"]))
                    yield str(stat["name"]["name"]), _part(stat["name"]), id, float(stat["mean"])

    def scores(self, metric: str) -> dict[Part, dict[str, float]]:
        """A metric's scores by part and instance, as means over the trials."""
        trials: dict[Part, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for name, part, id, value in self.stats():
            if name == metric:
                trials[part][id].append(value)
        return {part: {id: fmean(v) for id, v in each.items()} for part, each in trials.items()}

    def reported(self) -> dict[tuple[str, Part], float] | None:
        """HELM's own figure for each metric and part, or None if stats.json is missing."""
        if not (path := self.path.with_name("stats.json")).is_file():
            return None
        return {
            (stat["name"]["name"], _part(stat["name"])): float(stat["mean"])
            for stat in read_json(path)
            if not stat["name"].get("perturbation") and is_number(stat.get("mean"))
        }

    def texts(self) -> dict[str, str]:
        """The instances' inputs. Published runs have them in instances.json."""
        if (path := self.path.with_name("instances.json")).is_file():
            instances = read_json(path)
        elif (path := self.path.with_name("scenario_state.json")).is_file():
            instances = [state["instance"] for state in read_json(path)["request_states"]]
        else:
            return {}
        return {
            each["id"]: storable(each["input"].get("text") or "").strip()
            for each in instances
            if not each.get("perturbation")
        }
