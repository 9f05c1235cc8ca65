"""The callback in a real Trainer, with TensorBoard and with two ranks."""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from faqserve_client import InputError
from tests.harnesses.conftest import require
from tests.harnesses.test_lm_eval import folder as folder
from tests.servers import environment, free_port


@pytest.fixture
def training():
    require("tensorboard")
    from tests.harnesses import training

    return training


def sessions_on(client, bank):
    return list(client.items("/v1/sessions", bank=bank))[::-1]


def losses(trainer):
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def test_checkpoints_form_a_series_that_tensorboard_gets_and_a_resumed_run_joins(
    training, server, client, bank, folder, tmp_path, monkeypatch
):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    monkeypatch.setenv("TENSORBOARD_LOGGING_DIR", str(tmp_path / "board"))
    trainer, options = (
        training.trainer_in(tmp_path / "run", report_to=["tensorboard"]),
        {"url": server.url, "bank": bank},
    )
    training.watch(trainer, "pick", folder, budget=12, **options)
    trainer.train()
    series = sessions_on(client, bank)
    assert [one["model"] for one in series] == ["run@0", "run@2", "run@4"]
    assert [one["parent"] for one in series] == [None, series[0]["id"], series[1]["id"]]
    board = EventAccumulator(str(tmp_path / "board")).Reload()
    for end, field in ("", "estimate"), ("_low", "low"), ("_high", "high"):
        logged = {event.step: event.value for event in board.Scalars(f"eval/{bank}{end}")}
        assert logged == pytest.approx(
            {2 * n: one["result"]["quoted"][field] for n, one in enumerate(series)}
        )
    unwatched = training.trainer_in(tmp_path / "alone")
    unwatched.train()
    assert losses(trainer) == losses(unwatched) and len(losses(trainer)) == 4

    resumed = training.trainer_in(tmp_path / "run", steps=5)
    training.watch(resumed, "pick", folder, budget=12, **options)
    resumed.train(resume_from_checkpoint=str(tmp_path / "run" / "checkpoint-2"))
    again = sessions_on(client, bank)[3:]
    assert [(one["model"], one["parent"]) for one in again] == [
        ("run@4", series[1]["id"]),
        ("run@5", again[0]["id"]),
    ]


def test_a_suite_is_logged_by_task_and_outlives_a_deleted_parent(
    training, server, client, bank, folder, tmp_path
):
    trainer, banks = training.trainer_in(tmp_path, steps=2), f"pick={bank}-a,pick_few={bank}-b"
    callback = training.watch(
        trainer,
        "pick,pick_few",
        folder,
        every=1,
        at_start=False,
        url=server.url,
        bank=banks,
        budget=20,
        parent="gone",
    )
    trainer.train()
    first, second = (client.study(callback.reports[step].study_id) for step in (1, 2))
    assert {name: client.session(id).info["parent"] for name, id in second.sessions.items()} == first.sessions
    [logged] = [
        entry for entry in trainer.state.log_history if entry["step"] == 2 and "eval_overall" in entry
    ]
    assert logged["eval_overall_low"] == second.result.overall.low
    assert logged["eval_pick_few"] == second.result.tasks["pick_few"].estimate


def test_two_callbacks_keep_their_own_series_and_leave_the_tokenizer_alone(
    training, server, client, bank, folder, tmp_path
):
    from transformers import default_data_collator

    trainer, banks = training.trainer_in(tmp_path, steps=1), (f"{bank}-a", f"{bank}-b")
    trainer.processing_class.pad_token, trainer.data_collator = None, default_data_collator
    for own in banks:
        training.watch(trainer, "pick_few", folder, url=server.url, bank=own, budget=4)
    trainer.train()
    for own in banks:
        first, second = sessions_on(client, own)
        assert second["parent"] == first["id"]
    assert trainer.processing_class.pad_token is None


def test_training_goes_on_without_a_server(training, folder, tmp_path, caplog):
    trainer = training.trainer_in(tmp_path)
    callback = training.watch(trainer, "pick", folder, url=f"http://127.0.0.1:{free_port()}")
    assert trainer.train().global_step == 4 and not callback.reports
    assert caplog.text.count("was not evaluated") == 3
    for tasks, options in ("no_such_task", {}), ("pick", {"every": 0}), ("pick", {"widht": 1}):
        with pytest.raises(InputError):
            training.watch(trainer, tasks, folder, **options)


def test_two_ranks_open_one_session_for_each_checkpoint(training, server, client, bank, folder, tmp_path):
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "WORLD_SIZE": "2",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    command = [sys.executable, "-m", "tests.harnesses.training", tmp_path, folder, server.url, bank]
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
        "cwd": Path(__file__).parents[2],
    }
    ranks = [
        subprocess.Popen(command, env=environment(RANK=n, LOCAL_RANK=n, **shared), **options) for n in "01"
    ]
    try:
        printed = [rank.communicate(timeout=240)[0] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert all("trained to step 4 among 2" in text for text in printed), printed
    assert [one["status"] for one in sessions_on(client, bank)] == ["finished"] * 3
    best = max(one["result"]["quoted"]["estimate"] for one in sessions_on(client, bank)[1:])
    assert all(f"the best: {best} at" in text for text in printed), printed


def with_lora(*saved):
    def adapt(model):
        import peft

        wanted = {"target_modules": ["c_attn", "q_proj"], "fan_in_fan_out": True, "lora_dropout": 0.1}
        return peft.get_peft_model(
            model, peft.LoraConfig(task_type="CAUSAL_LM", modules_to_save=[*saved], **wanted)
        )

    return adapt


def llama(_):
    """With tied embeddings, and a rotary embedding that grows with the longest text that it has seen."""
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    rope = {"max_position_embeddings": 8, "rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}
    config = transformers.LlamaConfig(vocab_size=384, tie_word_embeddings=True, **sizes, **rope)
    # lm-eval takes the longest prompt from here.
    config.n_positions = 256
    return transformers.LlamaForCausalLM(config)


def with_a_layer_in_eval_mode(model):
    model.train = lambda mode=True: type(model).train(model, mode) and model.transformer.drop.eval() and model
    return model


def everything_in(trainer):
    import torch

    model = trainer.model
    tensors = [*model.named_parameters(remove_duplicate=False), *model.named_buffers()]
    return {
        "tensors": {name: tensor.detach().numpy().tobytes() for name, tensor in tensors},
        "shared": len({tensor.data_ptr() for _, tensor in tensors}),
        "modes": [module.training for module in model.modules()],
        "generators": [random.random(), np.random.random(), torch.rand(1).item()],  # noqa: NPY002
        "losses": losses(trainer),
    }


SETUPS = {
    "tied embeddings": {"adapt": llama},
    "PEFT with embed_tokens": {"adapt": lambda model: with_lora("embed_tokens")(llama(model))},
    "PEFT with lm_head": {"adapt": with_lora("lm_head")},
    "a layer in eval mode": {"adapt": with_a_layer_in_eval_mode},
    "an optimizer with modes": {},
    "an optimizer with modes, and the Trainer's evaluation": {"eval_strategy": "steps", "eval_steps": 2},
}


@pytest.mark.parametrize("setup", SETUPS)
def test_training_is_the_same_bit_for_bit(training, server, bank, folder, tmp_path, setup):
    found, arguments = [], SETUPS[setup]
    if "optimizer" in setup:
        arguments = arguments | {
            "given": {"optimizer_cls_and_kwargs": (training.AveragingOptimizer, {"lr": 0.1})}
        }
    for watched in (False, True):
        trainer = training.trainer_in(tmp_path / str(watched), steps=3, **arguments)
        callback = watched and training.watch(trainer, "pick", folder, url=server.url, bank=bank, budget=6)
        trainer.train()
        found.append(everything_in(trainer))
    assert list(callback.reports) == [0, 2, 3]
    assert found[1] == found[0]


def test_an_optimizers_evaluation_weights_are_those_that_are_scored(training, server, bank, folder, tmp_path):
    optimizer = {"optimizer_cls_and_kwargs": (training.AveragingOptimizer, {"lr": 0.1})}
    trainer, seen = training.trainer_in(tmp_path, steps=1, given=optimizer), set()
    trainer.model.register_forward_pre_hook(
        lambda model, _: seen.add((model.training, trainer.optimizer.param_groups[0]["train_mode"]))
    )
    training.watch(trainer, "pick", folder, url=server.url, bank=bank, budget=2, at_start=False)
    trainer.train()
    assert seen == {(True, True), (False, False)}


@pytest.fixture
def scripted(training, folder, monkeypatch):
    """Watches a Trainer with a callback whose figure `eval_ours` follows a script. None is an outage."""
    from types import SimpleNamespace

    def watch(trainer, by_step, **options):
        def run(step, parent):
            if by_step[step] is None:
                raise ConnectionError("down")
            study = {"settings": {"tasks": {}}}
            return SimpleNamespace(
                info=study | {"id": f"study-{step}"}, study=study, result=None, figure=by_step[step]
            )

        monkeypatch.setattr(
            "faqserve_client.trainer._figures_of", lambda report: [("eval_ours", report.figure)]
        )
        callback = training.watch(trainer, "pick", folder, at_start=False, **options)
        callback._run = run
        return callback

    return watch


def checkpoints_in(folder):
    return sorted(int(one.name.partition("-")[2]) for one in folder.glob("checkpoint-*"))


EVERY_STEP = {"eval_strategy": "steps", "eval_steps": 1, "save_steps": 1}


@pytest.mark.parametrize("datasets", [1, 2])
@pytest.mark.parametrize("strategy", ["steps", "best"])
def test_a_figure_chooses_the_checkpoint_and_stops_early(training, scripted, tmp_path, strategy, datasets):
    from safetensors.torch import load_file
    from transformers import EarlyStoppingCallback

    choosing = {"metric_for_best_model": "ours", "load_best_model_at_end": True, "save_strategy": strategy}
    given = {"callbacks": [EarlyStoppingCallback(2)]}
    trainer = training.trainer_in(tmp_path, steps=9, given=given, **EVERY_STEP, **choosing)
    if datasets == 2:
        trainer.eval_dataset = dict.fromkeys("ab", trainer.eval_dataset)
    scripted(trainer, {1: 0.2, 2: 0.6, 3: None, 4: 0.5, 5: 0.4})
    assert trainer.train().global_step == 5
    assert (trainer.state.best_metric, trainer.state.best_global_step) == (0.6, 2)
    assert checkpoints_in(tmp_path) == ([1, 2] if strategy == "best" else [1, 2, 3, 4, 5])
    best = load_file(tmp_path / "checkpoint-2" / "model.safetensors")["transformer.wte.weight"]
    assert (trainer.model.transformer.wte.weight == best).all()
    assert "eval_ours" not in trainer.evaluate()


@pytest.mark.parametrize("suite", [False, True])
def test_where_lower_is_better_the_lowest_figure_wins(training, server, bank, folder, tmp_path, suite):
    from faqserve_client.harnesses.lm_eval import LmEvalTask
    from faqserve_client.trainer import EvaluationCallback

    name = "overall" if suite else bank
    trainer = training.trainer_in(tmp_path, metric_for_best_model=name, **EVERY_STEP)
    metrics = [{"metric": "acc", "aggregation": "mean", "higher_is_better": False}]
    task = LmEvalTask("pick", include_path=folder, num_fewshot=0, config={"metric_list": metrics})
    where = {"task_width": 0.01, "bank": f"pick={bank}"} if suite else {"bank": bank}
    trainer.add_callback(EvaluationCallback(trainer, task, at_start=False, url=server.url, budget=8, **where))
    trainer.train()
    figures = [entry[f"eval_{name}"] for entry in trainer.state.log_history if f"eval_{name}" in entry]
    assert trainer.args.greater_is_better is False and trainer.state.best_metric == min(figures)


def test_a_figure_chooses_the_checkpoint_of_a_trainer_that_never_evaluates(training, scripted, tmp_path):
    choosing = {"metric_for_best_model": "eval_ours", "save_strategy": "best", "load_best_model_at_end": True}
    trainer = training.trainer_in(tmp_path, given={"eval_dataset": None}, **choosing)
    scripted(trainer, {1: 0.2, 2: 0.1, 3: 0.6, 4: 0.5}, every=1)
    trainer.train()
    assert checkpoints_in(tmp_path) == [1, 3] and trainer.state.best_model_checkpoint.endswith("checkpoint-3")


def test_checkpoints_that_the_loss_chooses_hold_their_figures(training, scripted, tmp_path):
    trainer = training.trainer_in(
        tmp_path, steps=3, save_strategy="best", metric_for_best_model="loss", **EVERY_STEP
    )
    scripted(trainer, {1: 0.1, 2: 0.2, 3: 0.3})
    trainer.train()
    for step in (1, 2, 3):
        history = json.loads((tmp_path / f"checkpoint-{step}" / "trainer_state.json").read_text())[
            "log_history"
        ]
        assert [entry["eval_ours"] for entry in history if "eval_ours" in entry][-1] == step / 10


def test_the_step_of_an_early_stop_is_evaluated(training, scripted, tmp_path):
    from transformers import EarlyStoppingCallback

    choosing = {"metric_for_best_model": "loss", "greater_is_better": True, "eval_strategy": "epoch"}
    trainer = training.trainer_in(tmp_path, steps=99, **choosing)
    callback = scripted(trainer, {16: 0.5}, every=50)
    trainer.add_callback(EarlyStoppingCallback(1))
    assert trainer.train().global_step == 16 and list(callback.reports) == [16]


def test_a_long_prompt_leaves_no_trace_in_the_network(training):
    import torch
    import transformers

    from faqserve_client.harnesses.lm_eval.models import open_model

    network, short = llama(None), torch.arange(12)[None]
    before = network(short).logits
    with open_model(network, transformers.ByT5Tokenizer(), 1) as lm:
        lm.model(torch.arange(200)[None])
    assert torch.equal(network(short).logits, before)
