"""The callback in a real Trainer, with TensorBoard and with two ranks."""

import subprocess
import sys
from pathlib import Path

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
