"""`faqserve run` before the commands of the harnesses' READMEs, as their installed packages have them.

The harnesses and their tasks are real. The data sets are made up, and every kind of model is a stand-in.
"""

import functools
import json
import re
import shlex
import sys
from importlib import metadata, resources
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from faqserve.cli.main import app
from faqserve_client import InputError
from tests.harnesses import made_up
from tests.harnesses.conftest import require
from tests.harnesses.lm_eval_tasks import scripted
from tests.server.quick_server import QuickServer

WITH_MADE_UP_DATA = {"hellaswag", "lambada_openai", "arc_easy", "gsm8k", "gsm8k_cot", "mmlu_abstract_algebra"}


def commands_in(text, start):
    """With 1 in each blank that the reader is to fill in."""
    lines = re.sub(r"\{\w+\}", "1", text).replace("\\\n", " ").replace("uv run ", "").splitlines()
    return list(dict.fromkeys(tuple(shlex.split(line)) for line in lines if re.match(rf"\s*{start}", line)))


@pytest.fixture
def server(tmp_path_factory):
    """Of its own, since these commands name their banks after built-in tasks."""
    with QuickServer(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def run(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME", "FAQSERVE_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setattr("datasets.load_dataset", made_up.load_dataset)

    def run(*words):
        ours = ["--url", server.url, "--history", "none", "--no-add-to-history", "--budget", "4", "--json"]
        done = CliRunner().invoke(app, ["run", *words, *ours], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return run


@functools.cache
def task_manager():
    from lm_eval.tasks import TaskManager

    return TaskManager()


@pytest.fixture
def lm_eval(monkeypatch):
    """Gives the kind, the arguments and the batch size of each model that is loaded, and what W&B is told."""
    require("lm_eval")
    from lm_eval.api.model import LM

    seen = SimpleNamespace(models=[], logged=[])

    def get_model(kind):
        def load(arguments, more):
            seen.models.append((kind, arguments, more["batch_size"]))
            return scripted(reply=lambda request: "The answer is 3. #### 3")

        return type("Loader", (LM,), {"create_from_arg_obj": staticmethod(load)})

    monkeypatch.setattr("lm_eval.api.registry.get_model", get_model)
    # Indexing the built-in tasks takes many seconds.
    manager = task_manager()
    monkeypatch.setattr("lm_eval.tasks.TaskManager", lambda **_: manager)
    tracker = SimpleNamespace(__spec__=object(), finish=lambda: None)
    tracker.init, tracker.log = (
        lambda **given: seen.logged.append(given),
        lambda values, step: seen.logged.append(values),
    )
    monkeypatch.setitem(sys.modules, "wandb", tracker)
    return seen


def test_the_commands_of_lm_evals_readme(run, lm_eval):
    commands, ran = commands_in(metadata.metadata("lm_eval").get_payload(), "lm_eval +--"), 0
    for words in commands:
        tasks = words[words.index("--tasks") + 1].split(",")
        if not WITH_MADE_UP_DATA.issuperset(tasks):
            continue
        if "--hf_hub_log_args" in words:
            with pytest.raises(InputError, match="it would publish chosen samples as a full run"):
                run(*words)
            continue
        result = run(*words)["result"]
        assert list(result.get("tasks", tasks)) == tasks and result["labels"] == 4, words
        assert lm_eval.models[-1][0] == words[words.index("--model") + 1]
        ran += 1
    assert ran >= 18
    started, figures = lm_eval.logged
    assert started == {"project": "lm-eval-harness-integration"}
    assert (
        figures["hellaswag/low"] < figures["hellaswag/high"] == result["tasks"]["hellaswag"]["quoted"]["high"]
    )


def test_lm_evals_config_file_and_its_other_spellings(run, lm_eval, tmp_path):
    config = (
        "model: vllm\nmodel_args: {pretrained: a, dtype: half}\ntasks: [arc_easy, hellaswag]\nbatch_size: 4\n"
    )
    (tmp_path / "run.yaml").write_text(config + "use_cache: somewhere\nlog_samples: false\nlimit: 0.5\n")
    result = run("lm-eval", "run", "--config", "run.yaml", "--batch_size=2")["result"]
    assert lm_eval.models == [("vllm", {"pretrained": "a", "dtype": "half"}, 2)]
    sizes = [
        len(made_up.records("allenai/ai2_arc", "ARC-Easy")),
        len(made_up.records("Rowan/hellaswag", None, "validation")),
    ]
    assert [task["questions"] for task in result["tasks"].values()] == [(size + 1) // 2 for size in sizes]

    spaced = run(
        "lm-eval", "run", "-t", "arc_easy", "hellaswag", "-a", "pretrained=b", "dtype=half", "-L", "5"
    )
    assert (
        lm_eval.models[-1][1] == {"pretrained": "b", "dtype": "half"} and spaced["result"]["questions"] == 10
    )
    for text, message in (
        ("a: [1\napi_key: secret", r"line 2: this is not valid YAML$"),
        ("- a", "must map"),
    ):
        (tmp_path / "bad.yaml").write_text(text)
        with pytest.raises(InputError, match=message):
            run("lm_eval", "--config", "bad.yaml")


def test_lm_evals_pairs_are_merged_and_read_as_its_command_line_does(run, lm_eval):
    flags = ["--model_args", "pretrained=a,effort=none", "-a", '{"dtype": "half"}']
    flags += ["-a", "stop=['x','y']", r"end='\n'", "top_k=-1"]
    run("lm_eval", "--tasks", "arc_easy", *flags)
    wanted = {
        "pretrained": "a",
        "effort": "none",
        "dtype": "half",
        "stop": ["x", "y"],
        "end": "\n",
        "top_k": -1,
    }
    assert lm_eval.models[-1][1] == wanted and isinstance(lm_eval.models[-1][1]["top_k"], int)


@pytest.fixture
def inspect(monkeypatch):
    """Gives the generation settings of each call. The provider `openai` is Inspect's mock."""
    require("inspect_evals")
    from inspect_ai.model import ModelOutput, _model, get_model
    from inspect_ai.model._providers.mockllm import MockLLM

    get_model("mockllm/model")
    configs, find = [], _model.registry_find

    async def counted(self, input, tools, tool_choice, config):
        configs.append(config)
        return ModelOutput.from_content(self.model_name, "ANSWER: A")

    monkeypatch.setattr(MockLLM, "generate", counted)
    monkeypatch.setattr(_model, "registry_find", lambda _: find(lambda info: info.name.endswith("mockllm")))
    monkeypatch.setenv("INSPECT_EVAL_MODEL", "openai/gpt-5-nano")
    return configs


def test_the_commands_of_inspect_evals_readmes(run, inspect):
    texts = [
        metadata.metadata("inspect_evals").get_payload(),
        (resources.files("inspect_evals") / "gsm8k/README.md").read_text(),
    ]
    commands = [words for words in commands_in("\n".join(texts), "inspect eval") if "--help" not in words]
    for words in commands:
        inspect.clear()
        result = run(*words)["result"]
        assert result["labels"] == len(inspect) == 4, words
        if "--temperature" in words:
            assert inspect[0].temperature == float(words[words.index("--temperature") + 1])
    assert len(commands) >= 7
    first, shuffled = (
        run("inspect", "eval", "inspect_evals/gsm8k", *flags.split())["result"]
        for flags in ("--limit 10", "--limit 3 --sample-shuffle")
    )
    assert first["questions"] == 10 and shuffled["labels"] == 3 and shuffled["questions"] > 10


def test_any_other_flag_of_inspect_eval_is_read_by_inspect(run, inspect):
    from inspect_ai.log import read_eval_log

    flags = (
        "--reasoning-effort low --top-p=0.5 --model-role grader=mockllm/judge --message-limit 9 --tags a,b"
    )
    report = run("inspect", "eval", *flags.split(), "inspect_evals/arc_easy")
    assert {(config.reasoning_effort, config.top_p) for config in inspect} == {("low", 0.5)}
    header = read_eval_log(report["logs"][0], header_only=True).eval
    assert (header.model_roles["grader"].model, header.config.message_limit) == ("mockllm/judge", 9)
    assert {"a", "b"} <= set(header.tags)
    for words, message in [
        (["--no-such-flag"], "No such option"),
        (["--reasoning-effort", "huge"], "Invalid value"),
        (["--sample-id", "1"], "the session decides it"),
        (["--limit", "5-9"], "give a budget"),
        (["--detach"], "takes no --detach"),
    ]:
        with pytest.raises(InputError, match=message):
            run("inspect", "eval", "inspect_evals/arc_easy", *words)


def test_inspects_flags_override_its_files(run, inspect, tmp_path):
    from inspect_ai.log import read_eval_log

    (tmp_path / "generate.yaml").write_text("temperature: 0.9\nmax_tokens: 9\ntop_p: 0.5\n")
    (tmp_path / "model.yaml").write_text("a: 1\nb: 1\n")
    flags = "--temperature 0 --generate-config generate.yaml -M b=2 --model-config model.yaml"
    report = run("inspect", "eval", "inspect_evals/arc_easy", *flags.split())
    assert {(config.temperature, config.max_tokens, config.top_p) for config in inspect} == {(0, 9, 0.5)}
    assert read_eval_log(report["logs"][0], header_only=True).eval.model_args == {"a": 1, "b": 2}


def test_inspects_reducer_for_epochs_applies(run, tmp_path):
    require("inspect_ai")
    (tmp_path / "once.py").write_text(
        "from inspect_ai import Task, task\n"
        "from inspect_ai.dataset import Sample\n"
        "from inspect_ai.scorer import Score, mean, scorer\n"
        "@scorer(metrics=[mean()])\n"
        "def odd_epochs():\n"
        "    async def score(state, target):\n"
        "        return Score(value=state.epoch % 2)\n"
        "    return score\n"
        "@task\n"
        "def once():\n"
        "    return Task([Sample(f'Question {n}') for n in range(4)], solver=[], scorer=odd_epochs())\n"
    )
    command = ["inspect", "eval", "once.py", "--model", "mockllm/model", "--no-sampled", "--epochs", "2"]
    assert run(*command, "--tags", "a")["result"]["estimate"] == 0.5
    assert run(*command, "--epochs-reducer", "max")["result"]["estimate"] == 1
