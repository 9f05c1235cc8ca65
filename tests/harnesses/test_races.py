"""`faqserve-client race`, with endpoints and with the real lm-eval."""

import json
import random
import re
import weakref
from collections import Counter

import pytest

import faqserve
from faqserve_client import InputError
from faqserve_client._llm.chat import ChatError
from faqserve_client.harnesses.lm_eval import LmEvalEntrant, LmEvalModel, LmEvalTask, models
from tests.harnesses.chat_mock import chat_mock, completion, number_in
from tests.harnesses.conftest import json_lines, require, row_scores, scores_of
from tests.harnesses.lm_eval_tasks import full_run, scripted
from tests.harnesses.test_lm_eval import SMALL_MODEL
from tests.harnesses.test_lm_eval import folder as folder


@pytest.fixture(scope="module")
def heats(client):
    questions = [{"id": f"q{n}", "text": f"{n} plus one?", "answer": n + 1} for n in range(100)]
    client.add_bank("heats", questions=("q.jsonl", json_lines(questions)))
    return "heats"


@pytest.fixture
def mock():
    with chat_mock() as running:
        yield running


@pytest.fixture
def race(command, heats, mock):
    def race(*flags, entrants=()):
        named = [word for name in entrants for word in ("--entrant", name)]
        given = ["--bank", heats, "--base-url", mock.url, "--temperature", 0, "--draw-seed", 0]
        return command("race", "endpoint", *given, *named, *flags)

    return race


def test_a_budget_that_runs_out_is_undecided_and_an_extension_decides(race, mock, tmp_path):
    field = ["p20", "p70", "p80"]
    first = race("--budget", 60, "--summary", tmp_path / "s.md", entrants=field)
    assert first.exit_code == 3 and len(mock.seen) <= 60
    assert "likeliest best" in first.stdout and "contender" in first.stdout
    assert "Undecided" in (tmp_path / "s.md").read_text()
    study = re.search(r"--extend (\w+)", first.stdout)[1]
    with pytest.raises(InputError, match="began with other settings"):
        race("--extend", study, "--budget", 300, "--system", "Be brief.", entrants=field)

    last = race("--extend", study, "--budget", 300, "--json", entrants=field)

    result = json.loads(last.stdout)["result"]
    assert (last.exit_code, result["best"], result["decided"]) == (0, "p80", True)
    asked = Counter((request["model"], number_in(request)) for request in mock.seen)
    assert set(asked.values()) == {1} and len(asked) == result["calls"] < 300


def test_a_race_in_one_wave_under_a_cap_knows_what_a_call_can_take(race):
    flags = ["--waves", 1, "--max-tokens-total", 10**6, "--parameter", "max_tokens=8", "--json"]
    report = json.loads(race(*flags, entrants=["p20", "p80"]).stdout)
    assert (report["result"]["best"], report["result"]["calls"]) == ("p80", 200)
    assert report["settings"]["max_call_tokens"] and report["settings"]["load_calls"] is None


def test_prompts_for_one_model_answer_side_by_side(race, tmp_path):
    (tmp_path / "e.jsonl").write_bytes(
        json_lines([{"name": "plain"}, {"name": "brief", "system": "Be brief."}])
    )
    report = json.loads(race("--model", "p50", "--entrants", tmp_path / "e.jsonl", "--json").stdout)
    assert report["settings"]["load_calls"] == 0 and report["result"]["decided"]


def test_the_lowest_can_win_and_each_entrant_has_its_price(race, tmp_path):
    lines = [{"name": "dear", "model": "p10", "price": [100, 100]}]
    (tmp_path / "e.jsonl").write_bytes(json_lines(lines))
    flags = ["--entrants", tmp_path / "e.jsonl", "--lower-is-better", "--price", 1, 1, "--json"]
    result = json.loads(race(*flags, entrants=["p90"]).stdout)["result"]
    labels = {name: own["labels"] for name, own in result["models"].items()}
    assert result["best"] == "dear" and result["cost"] == pytest.approx(
        9e-6 * (100 * labels["dear"] + labels["p90"])
    )


def test_an_entrant_that_fails_stops_the_race_with_its_scores_kept(race, mock):
    mock.interfere = lambda body: (404, {}, {"error": "no such model"}) if body["model"] == "p90" else None
    with pytest.raises(ChatError) as stopped:
        race(entrants=["p10", "p90"])
    assert f"--study {stopped.value.study_id}" in " ".join(stopped.value.__notes__)
    mock.interfere = lambda body: None
    result = json.loads(race("--study", stopped.value.study_id, "--json", entrants=["p10", "p90"]).stdout)[
        "result"
    ]
    assert result["best"] == "p90"
    assert sum(request["model"] == "p10" for request in mock.seen) == result["models"]["p10"]["labels"]


def test_models_that_sample_get_fresh_seeds(race, mock):
    done = race("--temperature", 1, "--parameter", "seed=7", "--json", entrants=["p10", "p90"])
    report = json.loads(done.stdout)
    assert report["settings"]["sampled"] and report["result"]["best"] == "p90"
    assert len({request["seed"] for request in mock.seen}) == len(mock.seen)


def test_all_faults_come_in_one_message(race, mock, tmp_path):
    (tmp_path / "e.jsonl").write_text(
        '{"name": "a", "sytem": "x"}\nnot JSON\n{"name": "p50", "price": [1]}\n'
    )
    with pytest.raises(InputError) as refused:
        race("--entrants", tmp_path / "e.jsonl", "--budget", 1, entrants=["p50", "p50"])
    for fault in (
        "line 1: an entrant has no 'sytem'",
        "line 2: each line must be a JSON object",
        'line 3: "price" takes',
        "'p50' is named 2 times",
        "a race takes 2 to 200 entrants, not 1",
        "a budget of 1 is too small",
    ):
        assert fault in str(refused.value)
    assert not mock.seen


@pytest.mark.slow
def test_a_hundred_prompts(race, mock, tmp_path):
    rates = {f"Prompt {n}.": 90 if n == 61 else 20 + n // 2 for n in range(100)}

    def by_prompt(body):
        number, prompt = number_in(body), body["messages"][0]["content"]
        return 200, {}, completion(f"Answer: {number + (number < rates[prompt])}")

    mock.interfere = by_prompt
    (tmp_path / "e.jsonl").write_bytes(json_lines({"name": text, "system": text} for text in rates))
    result = json.loads(race("--model", "p0", "--entrants", tmp_path / "e.jsonl", "--json").stdout)["result"]
    print(f"{result['calls']} calls of {result['questions']}")
    assert (result["best"], result["decided"]) == ("Prompt 61.", True)
    assert len(mock.seen) == result["calls"] < result["questions"] / 2


def test_lm_eval_holds_one_model_at_a_time_and_asks_each_its_own_prompts(
    server, client, bank, folder, tmp_path, monkeypatch
):
    loaded, alive = [], []

    def load(wanted):
        alive.append(sum(earlier() is not None for earlier in loaded))
        model = scripted(wanted.model_args["salt"])
        model.itself = model
        loaded.append(weakref.ref(model))
        return model

    monkeypatch.setattr(models, "_load", load)
    a, b = (LmEvalModel("dummy", {"salt": salt}) for salt in "ab")
    wordy = {"config": {"doc_to_text": "Q: {{question}}"}, "system_instruction": "Count."}
    entrants = {"a": a, "a, wordy": LmEvalEntrant(a, wordy), "b": b}
    task = LmEvalTask("pick", include_path=folder, metric="acc")

    report = task.select_best(entrants, url=server.url, bank=bank, tolerance=0, draw_seed=0)

    (changed := tmp_path / "changed").mkdir()
    (changed / "pick.yaml").write_text(
        (folder / "pick.yaml").read_text().replace("{{question", "Q: {{question")
    )
    runs = {
        "a": ("a", folder, {}),
        "b": ("b", folder, {}),
        "a, wordy": ("a", changed, {"system_instruction": "Count."}),
    }
    figures = {}
    for name, (salt, tasks, options) in runs.items():
        results = full_run(scripted(salt), "pick", tasks, tmp_path / name, **options)
        figures[name] = results["results"]["pick"]["acc,none"]
        scores = scores_of(client, client.study(report.study_id).sessions[name])
        assert scores.items() <= row_scores(faqserve.read_bank(tmp_path / name, metric="acc")).items()
    assert figures[report.result.best] == max(figures.values()) and report.exit_code == 0
    assert len(alive) >= 2 and not any(alive)


def write_continuations(folder, network, tokenizer):
    """Questions that the model itself gets right: its likeliest next word, against the next three."""
    import torch

    draw, docs = random.Random(0), []
    who = ("The doctor", "My sister", "A farmer", "The old king", "Our teacher", "The pilot", "A child")
    did = ("opened", "painted", "forgot", "sold", "carried", "found", "cleaned")
    what = ("the door", "a small boat", "his letter", "the garden", "her coat", "the map")
    for text in (f"{a} {b} {c}" for a in who for b in did for c in what):
        with torch.no_grad():
            ranked = network(**tokenizer(text, return_tensors="pt")).logits[0, -1].topk(40).indices
        words = [w[1:] for w in map(tokenizer.decode, ranked) if w[0] == " " and w[1:].isalpha()][:4]
        choices = draw.sample(words, 4)
        docs.append({"question": text, "choices": choices, "answer": choices.index(words[0])})
    (folder / "next_word.jsonl").write_bytes(json_lines(docs))
    files = {"data_files": {"test": str(folder / "next_word.jsonl")}, "cache_dir": str(folder / "cache")}
    config = {"task": "next_word", "dataset_path": "json", "dataset_kwargs": files, "test_split": "test"}
    config |= {"output_type": "multiple_choice", "metric_list": [{"metric": "acc"}]}
    config |= {"doc_to_text": "question", "doc_to_choice": "choices", "doc_to_target": "answer"}
    (folder / "next_word.yaml").write_text(json.dumps(config))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_race_among_copies_of_a_real_model_finds_the_one_that_full_runs_do(command, bank, folder, tmp_path):
    require("transformers")
    import torch
    from lm_eval.models.huggingface import HFLM
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer, figures = AutoTokenizer.from_pretrained(SMALL_MODEL), {}
    write_continuations(tmp_path, AutoModelForCausalLM.from_pretrained(SMALL_MODEL), tokenizer)
    for number, noise in enumerate((0.2, 0.1, 0.03, 0.3)):
        network, path = AutoModelForCausalLM.from_pretrained(SMALL_MODEL), str(tmp_path / f"noise-{noise}")
        torch.manual_seed(number)
        for weights in network.parameters():
            weights.data += noise * weights.data.std() * torch.randn_like(weights)
        for part in (network, tokenizer):
            part.save_pretrained(path)
        results = full_run(HFLM(path, device="cpu", batch_size=16), "next_word", tmp_path, tmp_path / "logs")
        figures[path] = results["results"]["next_word"]["acc,none"]
    flags = ["--tasks", "next_word", "--include_path", tmp_path, "--device", "cpu", "--batch_size", 16]
    flags += [word for path in figures for word in ("--entrant", path)]

    done = command("race", "lm-eval", *flags, "--bank", bank, "--draw-seed", 0, "--json")

    result = json.loads(done.stdout)["result"]
    print(f"full runs: {list(figures.values())}. The race: {result['calls']} calls of {result['questions']}")
    assert done.exit_code == 0 and result["best"] == max(figures, key=figures.get)
    assert result["calls"] < result["questions"]
