"""What the catalogue holds. It ships addresses and hashes, never data, and needs no heavy library."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from faqserve.catalog.subtasks import GROUPS, SUBTASKS
from faqserve.errors import UnknownEntryError


@dataclass(frozen=True)
class Pin:
    """One file of a source, exactly as it must arrive."""

    path: str
    size: int
    sha256: str


@cache
def _pins() -> Mapping[str, tuple[Pin, ...]]:
    listed = json.loads(files("faqserve.catalog").joinpath("pins.json").read_bytes())
    return {name: tuple(Pin(path, *facts) for path, facts in pins.items()) for name, pins in listed.items()}


@dataclass(frozen=True)
class Entry:
    """One public history."""

    name: str
    title: str
    tasks: tuple[str, ...]
    """The tasks, groups and subtasks that it covers, by their names in lm-eval and Inspect."""
    models: int
    questions: int
    match: Literal["position", "id", "text"]
    """How its questions are found in a task."""
    source: str
    """The repository on GitHub, as OWNER/REPO."""
    commit: str
    licence: str
    citation: str
    reader: str = field(repr=False)
    """`module:name` of a function from the files' contents, by path, to a `Bank`."""
    aliases: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Other tasks that have the same questions, in the same order, as one of its subtasks."""

    @property
    def files(self) -> tuple[Pin, ...]:
        """The files that must be fetched, with their sizes and hashes."""
        return _pins()[self.name]

    @property
    def bytes(self) -> int:
        """The size of the download."""
        return sum(pin.size for pin in self.files)

    @property
    def bank(self) -> str:
        """The bank that a server pulls it to, unless another is named."""
        return f"public.{self.name}"

    @property
    def notice(self) -> str:
        """What a user is told before anything is fetched."""
        return f"{self.name} from github.com/{self.source} ({self.bytes / 1e6:.1f} MB, {self.licence})"

    @property
    def mark(self) -> dict[str, Any]:
        """What a pulled bank has under `catalog` in its settings."""
        shown = {name: getattr(self, name) for name in ("source", "commit", "licence", "citation", "match")}
        return {"entry": self.name, **shown, "aliases": dict(self.aliases)}

    def to_dict(self) -> dict[str, Any]:
        """The entry as the catalogue lists it."""
        shown = ("models", "questions", "bytes", "licence", "source", "commit", "citation", "match")
        named = {"name": self.name, "title": self.title, "tasks": list(self.tasks)}
        return named | {name: getattr(self, name) for name in shown}


_ZERO_EVAL: dict[str, Any] = {
    "source": "WildEval/ZeroEval",
    "commit": "8c1485edf12c6efb5f69135a562927c5ad484059",
    "licence": "Apache-2.0",
    "citation": "Lin, ZeroEval: A Unified Framework for Evaluating Language Models, 2024",
}
_PSYCHOMETRICS: dict[str, Any] = {
    "source": "dariakryvosheieva/agent-psychometrics",
    "commit": "62851ff8e54d39e51ab968e370cedbf9016a21bd",
    "licence": "MIT",
    "citation": "Ge, Kryvosheieva, Fried, Girit and Hariharan, Agent psychometrics: Task-level performance "
    "prediction in agentic coding benchmarks, 2026, arXiv 2604.00594",
}
_OPENHANDS: dict[str, Any] = {
    "source": "OpenHands/openhands-index-results",
    "commit": "3015ac612e7196f428e6e8a3948965d32d9a3331",
    "licence": "MIT",
    "citation": "OpenHands, The OpenHands Index, 2026",
    "reader": "faqserve.catalog.outcomes:read_openhands",
}
_PRICE_REVERSAL: dict[str, Any] = {
    "source": "lchen001/pricing-reversal",
    "commit": "69f5f1a0e89ee5bdd6599d46a1bf74a55b22f27d",
    "licence": "MIT",
    "citation": "Chen, Zhang, He, Stoica, Zaharia and Zou, The Price Reversal Phenomenon: When Cheaper "
    "Reasoning Models End Up Costing More, 2026, arXiv 2603.23971",
}
_M3IRT: dict[str, Any] = {
    "source": "CyberAgentAILab/M3IRT",
    "commit": "962f57ed48df0ab6b63f4aa23fc028be0a13a4f0",
    "licence": "MIT",
    "citation": "Uebayashi and others, Evaluating Cross-Modal Reasoning Ability and Problem Characteristics "
    "with Multimodal Item Response Theory, ICLR 2026",
    "reader": "faqserve.catalog.outcomes:read_m3irt",
}
_MMMU_FIELDS = (
    *("art_and_design", "business", "health_and_medicine"),
    *("humanities_and_social_science", "science", "tech_and_engineering"),
)
_GPQA_DIAMOND = tuple(
    f"gpqa_diamond{prompt}"
    for prompt in ("", "_zeroshot", "_n_shot", "_cot_zeroshot", "_cot_n_shot", "_generative_n_shot")
)
_GSM8K = tuple(
    f"{data}{prompt}"
    for data in ("gsm8k", "gsm8k_platinum")
    for prompt in ("", "_cot", "_cot_llama", "_cot_self_consistency", "_cot_zeroshot")
)
_SUBJECTS = (
    *("biology", "business", "chemistry", "computer_science", "economics", "engineering", "health"),
    *("history", "law", "math", "other", "philosophy", "physics", "psychology"),
)
_MMLU_PRO = tuple(
    name
    for group in ("mmlu_pro", "mmlu_pro_llama")
    for name in (group, *(f"{group}_{subject}" for subject in _SUBJECTS))
)

# Of two entries that cover a task, the earlier predicts it better.
_ENTRIES = (
    Entry(
        name="leaderboard",
        title="Open LLM Leaderboard: BBH, GPQA, IFEval, MATH, MuSR and MMLU-Pro, as fitted factors",
        tasks=(*GROUPS, "ifeval", *SUBTASKS),
        models=2211,
        questions=sum(SUBTASKS.values()),
        match="position",
        source="skbwu/efficiently-evaluating-llms",
        commit="cb931006fcebe82c34445a2a0c6d7831314b77c7",
        licence="Apache-2.0",
        citation="Wu, Nair and Candès, Efficient Evaluation of LLM Performance with Statistical Guarantees, "
        "2026, arXiv 2601.20251",
        reader="faqserve.catalog.arrays:read_leaderboard",
        aliases={"ifeval": "leaderboard_ifeval"},
    ),
    Entry(
        name="arc-challenge",
        title="ARC-Challenge, from the Open LLM Leaderboard",
        tasks=("arc_challenge", "arc_challenge_chat"),
        models=212,
        questions=1172,
        match="position",
        source="socialfoundations/benchmark-prediction",
        commit="2e98c82ea45bed58f54c9e8894ca42e776bf32a9",
        licence="MIT",
        citation="Zhang and Hardt, BenchPred: Benchmark Prediction with Fewer Data",
        reader="faqserve.catalog.arrays:read_arc_challenge",
        aliases={"arc_challenge_chat": "arc_challenge"},
    ),
    Entry(
        name="swebench-verified",
        title="SWE-bench Verified",
        tasks=("swe_bench", "swe_bench_verified_mini", "swebench-verified", "swe-bench-verified"),
        models=134,
        questions=500,
        match="id",
        reader="faqserve.catalog.outcomes:read_agents",
        **_PSYCHOMETRICS,
    ),
    Entry(
        name="terminal-bench",
        title="Terminal-Bench 2, as each agent's share of successful trials",
        tasks=("terminal_bench_2", "terminal-bench", "terminal-bench-2", "terminal-bench-2-1"),
        models=83,
        questions=88,
        match="id",
        reader="faqserve.catalog.outcomes:read_agents",
        **_PSYCHOMETRICS,
    ),
    Entry(
        name="gsm8k",
        title="GSM8K, answered with reasoning",
        tasks=_GSM8K,
        models=15,
        questions=1319,
        match="text",
        reader="faqserve.catalog.replies:read_gsm8k",
        **_ZERO_EVAL,
    ),
    Entry(
        name="cruxeval",
        title="CRUXEval's output prediction, answered with reasoning",
        tasks=("cruxeval_output", "cruxeval_output_08", "cruxeval_output_cot"),
        models=17,
        questions=800,
        match="text",
        reader="faqserve.catalog.replies:read_cruxeval",
        **_ZERO_EVAL,
    ),
    Entry(
        name="mmlu-pro",
        title="MMLU-Pro, answered with reasoning",
        tasks=(*_MMLU_PRO, "leaderboard_mmlu_pro"),
        models=11,
        questions=12_032,
        match="text",
        source="TIGER-AI-Lab/MMLU-Pro",
        commit="f418b116db00b065c2aea046518d8fcf74d39872",
        licence="Apache-2.0",
        citation="Wang and others, MMLU-Pro: A More Robust and Challenging Multi-Task Language Understanding "
        "Benchmark, 2024, arXiv 2406.01574",
        reader="faqserve.catalog.replies:read_mmlu_pro",
    ),
    Entry(
        name="swebench-pro",
        title="SWE-bench Pro, its public set",
        tasks=("swe_bench_pro",),
        models=14,
        questions=730,
        match="id",
        reader="faqserve.catalog.outcomes:read_swebench_pro",
        **_PSYCHOMETRICS,
    ),
    Entry(
        name="swt-bench",
        title="SWT-bench Verified",
        tasks=("swt_bench",),
        models=39,
        questions=433,
        match="id",
        **_OPENHANDS,
    ),
    Entry(
        name="gaia",
        title="GAIA's validation set",
        tasks=("gaia", "gaia_level1", "gaia_level2", "gaia_level3"),
        models=43,
        questions=165,
        match="id",
        **_OPENHANDS,
    ),
    Entry(
        name="livecodebench",
        title="LiveCodeBench's code generation up to April 2025, as each model's pass@1",
        tasks=("livecodebench",),
        models=16,
        questions=1055,
        match="id",
        source="LiveCodeBench/livecodebench.github.io",
        commit="83b6481b4890c4951730f53bdde815b25e0f7f3a",
        licence="CC-BY-SA-4.0",
        citation="Jain and others, LiveCodeBench: Holistic and Contamination Free Evaluation of Large "
        "Language Models for Code, 2024, arXiv 2403.07974",
        reader="faqserve.catalog.outcomes:read_livecodebench",
    ),
    Entry(
        name="gpqa-diamond",
        title="GPQA Diamond, answered with reasoning",
        tasks=_GPQA_DIAMOND,
        models=7,
        questions=198,
        match="position",
        reader="faqserve.catalog.outcomes:read_gpqa_diamond",
        **_PRICE_REVERSAL,
    ),
    Entry(
        name="simpleqa",
        title="SimpleQA",
        tasks=("simpleqa",),
        models=5,
        questions=4326,
        match="text",
        reader="faqserve.catalog.outcomes:read_simpleqa",
        **_PRICE_REVERSAL,
    ),
    Entry(
        name="mmmu",
        title="The multiple-choice questions of MMMU's validation set",
        tasks=("mmmu_val", "mmmu_multiple_choice", *(f"mmmu_val_{field}" for field in _MMMU_FIELDS)),
        models=24,
        questions=847,
        match="id",
        **_M3IRT,
    ),
    Entry(
        name="mathvista",
        title="MathVista's testmini set",
        tasks=("mathvista",),
        models=24,
        questions=1000,
        match="id",
        **_M3IRT,
    ),
)


def entries(tasks: str | Iterable[str] = ()) -> list[Entry]:
    """The catalogue or, given tasks, the entries that cover one of them: those that cover most come first.

    >>> [entry.name for entry in entries("leaderboard_mmlu_pro")]
    ['leaderboard', 'mmlu-pro']
    """
    # Inspect puts a task's package or file before its name.
    named = [tasks] if isinstance(tasks, str) else tasks
    wanted = {task.rpartition("/")[2].rpartition("@")[2] for task in named}
    covering = [entry for entry in _ENTRIES if not wanted or wanted.intersection(entry.tasks)]
    return sorted(covering, key=lambda entry: -len(wanted.intersection(entry.tasks)))


def find(name: str) -> Entry:
    """The entry with this name. Raises `UnknownEntryError` if there is none."""
    for entry in _ENTRIES:
        if entry.name == name:
            return entry
    choices = ", ".join(entry.name for entry in entries(name) or _ENTRIES)
    raise UnknownEntryError(f"the catalogue has no entry {name!r}: choose from {choices}")
