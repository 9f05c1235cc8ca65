"""The JSON file of `promptfoo eval --output`, with a result for each test, prompt and provider."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from faqserve_client.formats.cells import as_text
from faqserve_client.formats.identity import digest, storable
from faqserve_client.formats.redaction import without_named_keys
from faqserve_client.formats.results.files import (
    Load,
    ResultsError,
    earliest,
    name,
    number,
    token_total,
    total,
    truth,
    understanding,
)
from faqserve_client.formats.results.trials import Run, Trial

_ERROR = 2
"""The `failureReason` of a test that got no verdict. That of a failed assertion is 1."""
_IDS = ("question_id", "id")


def read(paths: Sequence[Path], load: Load) -> Iterator[Run]:
    """Yield a run for each column of each file's table, which is one prompt with one provider."""
    for path in paths:
        fields = load(path)
        with understanding(path, "promptfoo"):
            runs = list(_runs(path, fields["results"]))
        yield from runs


def _runs(path: Path, summary: Mapping[str, Any]) -> Iterator[Run]:
    results, prompts = summary["results"], summary.get("prompts")
    trials = list(map(_trial, results, _ids(results)))
    _check(path, trials, summary["stats"])
    columns: dict[tuple[str, float | str], list[Trial]] = defaultdict(list)
    for result, trial in zip(results, trials, strict=True):
        place, provider = result.get("promptIdx"), result["provider"]
        # A test may have a provider of its own, and stays in its column.
        model = prompts[place]["provider"] if prompts else provider.get("label") or provider["id"]
        # Before version 3 of the file, only its label tells a prompt.
        columns[name(model), str(result["prompt"].get("label")) if place is None else place].append(trial)
    of_model, seen = Counter(model for model, _ in columns), Counter[str]()
    for (model, _), members in sorted(columns.items()):
        seen[model] += 1
        passed = sum(trial.scores.get("success", 0) for trial in members)
        note = f"promptfoo's pass rate counts errors too, which gives {passed / len(members):.4f}"
        yield Run(
            source=str(path),
            harness="promptfoo",
            model=model,
            trials=members,
            headline="success",
            time=earliest(summary.get("timestamp")),
            facts={"prompt": str(seen[model])} if of_model[model] > 1 else {},
            size=len({trial.question for trial in trials}),
            checked=True,
            notes=[note] if any(trial.failure for trial in members) else [],
        )


def _variables(result: Mapping[str, Any]) -> dict[str, Any]:
    """The test's variables, without those that promptfoo makes anew in each run."""
    given = (result.get("testCase") or result).get("vars") or {}
    return {key: value for key, value in given.items() if key != "sessionId" and not key.startswith("_")}


def _ids(results: Sequence[Mapping[str, Any]]) -> list[str]:
    """A test's own id, or else a hash of its content. `testIdx` shifts with filters and repeats."""
    stated, hashed = [], []
    for result in results:
        test, variables = result.get("testCase") or {}, _variables(result)
        ids = (place.get(key) for place in (test.get("metadata") or {}, variables) for key in _IDS)
        stated.append(next((storable(str(id)).strip() for id in ids if type(id) in (str, int)), ""))
        checks = [[each.get("type"), each.get("value")] for each in test.get("assert") or ()]
        content = [test.get("description"), variables, checks]
        hashed.append(f"test/{digest(content, 16) if any(content) else result.get('testIdx', 0)}")
    # A variable `id` may as well be a customer's, which several tests share.
    names_tests = all(stated) and len(set(stated)) == len(set(zip(stated, hashed, strict=True)))
    return stated if names_tests else hashed


def _trial(result: Mapping[str, Any], id: str) -> Trial:
    success = truth(result["success"])
    # A failed assertion sets `error` too, and early releases give no reason.
    ungraded = result.get("error") and not result.get("gradingResult")
    errored = not success and (result["failureReason"] == _ERROR if "failureReason" in result else ungraded)
    values = without_named_keys({key: value for key, value in _variables(result).items() if key not in _IDS})
    text = "\n".join(map(as_text, values.values())) or (result.get("testCase") or {}).get("description")
    usage = (result.get("response") or {}).get("tokenUsage") or {}
    return Trial(
        id,
        {} if errored else {"success": success, "score": number(result["score"])},
        "error" if errored else None,
        total(result.get("cost")),
        token_total(usage.get("total")),
        as_text(text) or None,
    )


def _check(path: Path, trials: Sequence[Trial], stats: Mapping[str, Any]) -> None:
    passed, theirs = sum(trial.scores.get("success", 0) for trial in trials), number(stats["successes"])
    counted = theirs + number(stats["failures"]) + number(stats.get("errors", 0))
    if (passed, len(trials)) != (theirs, counted):
        cause = f"promptfoo reports {theirs:,.0f} of {counted:,.0f} tests as passed"
        raise ResultsError(path, f"{cause}, but the file holds {passed:,.0f} of {len(trials):,}")
