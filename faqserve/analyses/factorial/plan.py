"""The plan of a factorial experiment: every combination of settings, prompts and replicates."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import xlsxwriter
from scipy import stats

from faqserve.errors import InputError, LimitError, SettingsError
from faqserve.tables import headers
from faqserve.tables.reading import TableSource, read_table
from faqserve.tables.spelling import key
from faqserve.tables.table import is_unnamed
from faqserve_client.formats.cells import as_text
from faqserve_client.formats.spreadsheets import LONGEST_CELL, csv_lines, write_text

MAX_RUNS = 1_000_000


@dataclass(frozen=True, eq=False)
class FactorialPlan:
    """The runs of an experiment: each combination of settings, on each prompt, so many times."""

    factors: dict[str, tuple[str, ...]]
    prompts: tuple[dict[str, str], ...] = field(repr=False)
    """Each has `prompt` (its id), `template`, and the other columns of the prompts' file."""
    replicates: int
    power: float | None
    """The chance to detect the stated effect, for the setting where that is hardest."""
    seed: int

    @property
    def runs(self) -> int:
        """How many runs there are."""
        return math.prod(map(len, self.factors.values())) * len(self.prompts) * self.replicates

    @property
    def columns(self) -> list[str]:
        """The header of the plan's table."""
        return ["run", *self.factors, "replicate", *self.prompts[0]]

    def rows(self) -> Iterator[list[str]]:
        """Give a row for each run.

        In random order, so that a provider's drift over the day is not mistaken for a setting.
        """
        shape = [*map(len, self.factors.values()), self.replicates, len(self.prompts)]
        order = np.random.default_rng(self.seed).permutation(self.runs)
        cells = zip(*np.unravel_index(order, shape), strict=True)
        for run, (*picks, replicate, prompt) in enumerate(cells, 1):
            settings = (levels[pick] for levels, pick in zip(self.factors.values(), picks, strict=True))
            yield [str(run), *settings, str(replicate + 1), *self.prompts[prompt].values()]

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the plan, as xlsx if the name ends so, and otherwise as CSV."""
        path = Path(path)
        workbook = path.suffix.lower() == ".xlsx"
        texts = chain(*map(dict.values, self.prompts), *self.factors.values())
        if workbook and max(map(len, texts)) > LONGEST_CELL:
            raise LimitError(f"a workbook's cell holds {LONGEST_CELL:,} characters: write CSV instead")
        try:
            if workbook:
                with path.open("wb") as file, xlsxwriter.Workbook(file) as book:
                    sheet = book.add_worksheet("plan")
                    sheet.freeze_panes(1, 0)
                    for row, cells in enumerate([self.columns, *self.rows()]):
                        for position, cell in enumerate(cells):
                            write_text(sheet, row, position, cell)
            else:
                with path.open("w", encoding="utf-8-sig", newline="") as text:
                    text.writelines(csv_lines(chain([self.columns], self.rows())))
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}") from None


def factorial_plan(
    factors: Mapping[str, Sequence[str | float]],
    prompts: TableSource,
    *,
    replicates: int | None = None,
    effect: float | None = None,
    sd: float = 1.0,
    power: float = 0.8,
    level: float = 0.95,
    seed: int = 0,
) -> FactorialPlan:
    """Cross every setting with every prompt.

    Args:
        factors: The levels of each setting.
        prompts: A table with a column `template` or `text`, and optionally ids and other columns.
        replicates: Runs of each combination. By default 1, or as many as `effect` needs.
        effect: The smallest difference between two levels of a setting that should be detected.
        sd: The standard deviation of a score between runs of one prompt and combination.
        power: The wanted chance to detect the effect.
        level: That of the analysis. Its correction for testing several terms is allowed for.
        seed: Seeds the order of the runs.
    """
    settings = {name: tuple(map(as_text, levels)) for name, levels in factors.items()}
    if not settings:
        raise SettingsError("a plan needs at least one factor")
    for name, levels in settings.items():
        if not levels or not all(levels) or len(set(levels)) < len(levels) or isinstance(factors[name], str):
            raise SettingsError(f"the factor {name!r} needs a list of distinct levels, none of them empty")
    if not (0 < power < 1 and 0.5 <= level <= 1 - 1e-9 and 0 < sd < math.inf and seed >= 0):
        raise SettingsError("power and level must lie below 1, with sd above 0 and a seed of at least 0")
    if (replicates is not None and replicates < 1) or (effect is not None and not 0 < effect < math.inf):
        raise SettingsError("replicates and the effect must be above 0")
    rows = _read_prompts(prompts)
    names = [key(name) for name in ("run", "replicate", *settings, *rows[0])]
    for name in {name for name in names if names.count(name) > 1}:
        raise SettingsError(f"the plan would have two columns named {name!r}: rename one")

    sizes = [len(levels) for levels in settings.values()]
    most = MAX_RUNS // (math.prod(sizes) * len(rows))
    reached = None
    if effect is not None and (replicates or 1) <= most:
        candidates = np.array([replicates]) if replicates else np.arange(1, most + 1)
        powers = _power(sizes, len(rows), candidates, min(effect / sd, 1e6), level)
        if replicates is None:
            replicates = int(np.argmax(powers >= power)) + 1 if (powers >= power).any() else most + 1
        reached = float(powers[min(replicates, len(powers)) - 1])
    if (replicates or 1) > most:
        raise LimitError(f"the plan needs more than {MAX_RUNS:,} runs, which is the limit")
    return FactorialPlan(settings, rows, replicates or 1, reached, seed)


def _power(
    sizes: Sequence[int], prompts: int, replicates: np.ndarray, effect: float, level: float
) -> np.ndarray:
    """Of the F test in the hardest case: two levels differ by the effect, and the others lie midway."""
    varied = [size for size in sizes if size > 1]
    if not varied:
        raise SettingsError("no factor has two levels, so there is no effect to detect")
    runs = math.prod(sizes) * prompts * replicates
    alpha = (1 - level) / (2 ** len(varied) - 1)
    powers = []
    for size in set(varied):
        # The analysis also tests across prompts, which has fewer degrees of freedom than the model.
        df = max(prompts - size + 1, 1)
        shift = np.minimum(runs / size * effect**2 / 2, 1e6)
        powers.append(stats.ncf.sf(stats.f.isf(alpha, size - 1, df), size - 1, df, shift))
    return np.asarray(np.min(powers, axis=0))


def _read_prompts(source: TableSource) -> tuple[dict[str, str], ...]:
    table = read_table(source)
    template = table.find("template", *headers.TEXT) or table.column("template")
    id_column = table.find("prompt_id", "id", "prompt", besides=[template])
    ids = table.distinct_names(id_column, "prompt") if id_column else [f"p{n + 1}" for n in range(len(table))]
    columns = {"prompt": ids, "template": table.texts(template)}
    others = table.columns_besides(template, id_column, *columns)
    columns |= {name: table.texts(name) for name in others if not is_unnamed(name)}
    for row, text in enumerate(columns["template"]):
        if not text.strip():
            raise table.error("the prompt is empty", row, template)
    return tuple(dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
