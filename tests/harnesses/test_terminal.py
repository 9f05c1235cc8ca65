"""Help, the live display and the closing block, at 80 columns."""

import os
import re
import shlex
import subprocess
import sys
import time

import pytest
import typer
from typer.testing import CliRunner

from faqserve.cli.main import app
from faqserve_client._views import terminal
from faqserve_client.cli import app as client_app
from tests.harnesses.chat_mock import chat_mock
from tests.harnesses.conftest import json_lines
from tests.servers import environment, run_command

WITHOUT_HARNESSES = """
import runpy, sys
from importlib import metadata

sys.modules.update(lm_eval=None, inspect_ai=None)
version = metadata.version
metadata.version = lambda name: version(name.replace("inspect", "absent").replace("lm", "absent"))
runpy.run_module("faqserve", run_name="__main__")
"""


def commands_of(command, words=()):
    yield words, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands_of(inner, (*words, name))


@pytest.mark.parametrize("program", [app, client_app], ids=["faqserve", "faqserve-client"])
def test_help_is_whole_at_80_columns_and_a_runners_opens_with_an_example_and_the_stop_rules(program):
    for words, command in commands_of(typer.main.get_command(program)):
        text = CliRunner().invoke(program, [*words, "--help"], env={"COLUMNS": "80"}).output
        assert max(map(len, text.splitlines())) <= 80 and "…" not in text.replace("1, 2, …", ""), words
        flags = [one for one in command.params if one.param_type_name == "option" and not one.hidden]
        for flag in flags:
            assert any(re.search(rf"(?<![\w-]){name}(?![\w-])", text) for name in flag.opts), (
                words,
                flag.opts,
            )
        names = [name for flag in flags for name in flag.opts]
        assert len(set(names)) == len(names), words
        if "--waves" in names and "--history" in names:
            assert re.search(r"^(\w.*):$", text, re.M)[1] == "When to stop", words
            assert "Example:" in text and "{command}" not in text, words


def shown_on(output):
    """The lines that stay on a terminal that has been sent this output, and each state of its display."""
    lines, displays = [""], []
    for up, text in re.findall(
        r"(?:\r(?:\x1b\[(\d+)A)?\x1b\[J|^)((?:(?!\r(?:\x1b\[\d+A)?\x1b\[J).)*)", output, re.S
    ):
        erased = 1 + int(up or 0)
        displays.append("\n".join(lines[-erased:]))
        lines[-erased:] = text.split("\r\n")
    return lines, displays


@pytest.fixture
def words(tmp_path):
    questions = ({"id": f"q{n}", "text": f"{n} plus one?", "answer": n + 1} for n in range(600))
    (tmp_path / "sums.jsonl").write_bytes(json_lines(questions))
    with chat_mock() as mock:
        mock.interfere = lambda body: time.sleep(0.05)
        flags = (
            "--questions sums.jsonl --model p70 --temperature 0 --history none --concurrency 8 --price 2 8"
        )
        yield [
            "run",
            "endpoint",
            "--base-url",
            mock.url,
            *flags.split(),
            "--width",
            "0.12",
            "--draw-seed",
            "0",
        ]


def test_a_terminal_gets_one_live_display_and_one_short_block(words, tmp_path):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    env, output = environment(COLUMNS="80", TERM="xterm"), b""
    with subprocess.Popen(
        [sys.executable, "-m", "faqserve", *words], cwd=tmp_path, env=env, stdout=theirs, stderr=theirs
    ):
        os.close(theirs)
        with pytest.raises(OSError, match="Input/output error"), os.fdopen(ours, "rb", buffering=0) as screen:
            while True:
                output += screen.read(4096)
    lines, displays = shown_on(output.decode())
    wanted = r"session \w+\n\d+ calls, .*anytime interval.*cost .*\d+ in flight.*about \d+ s and [\d.]+ left"
    assert any(re.fullmatch(wanted, display, re.S) for display in displays), displays
    assert max(len(line) for display in displays for line in display.splitlines()) < 80
    start = next(number for number, line in enumerate(lines) if "(width reached)" in line)
    block = "\n".join(lines[start:])
    assert start <= 3 and len(lines) - start <= 20 and max(map(len, lines[start:])) < 80, "\n".join(lines)
    assert "\n".join(lines).count("lies between") == 1 and "in flight" not in "\n".join(lines)
    assert re.search(r"The score is about.*% of a full run.*a full run would cost.*Next: ", block, re.S)


def test_a_log_gets_plain_lines_and_the_rest_needs_no_server(words, tmp_path):
    done = run_command(*words, cwd=tmp_path)
    assert "\x1b" not in done.stderr and "\r" not in done.stderr and "width reached" not in done.stderr
    id = re.search(r"^Session +(\w+)", done.stdout, re.M)[1]
    whole = run_command("session", "show", id, "--data", "faqserve-data", cwd=tmp_path).stdout
    assert "not about other prompts" in whole and "not about other prompts" not in done.stdout
    assert "sums." in run_command("bank", "list", "--data", "faqserve-data", cwd=tmp_path).stdout


@pytest.mark.parametrize("place", [["--data", "my runs"], ["--database", "sqlite:///runs.db"]])
def test_the_next_step_runs_as_it_is_printed(words, tmp_path, place):
    done = run_command(*words, "--threshold", "0.99", *place, cwd=tmp_path)
    _, *command = shlex.split(re.search(r"^Next: .*`(faqserve .*)`", done.stdout, re.M)[1])
    assert done.returncode == 1 and command[-2:] == place
    assert "plus one?" in run_command(*command, cwd=tmp_path).stdout


def test_a_command_is_not_broken_across_lines(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    command = f"`faqserve session export {'0' * 25} --part questions`."
    assert terminal._wrapped(f"Next: See the questions, with {command}").splitlines()[1] == command


@pytest.mark.parametrize(
    ("words", "package"),
    [(["lm-eval", "--tasks", "arc_easy"], "lm-eval"), (["inspect", "eval", "task.py"], "inspect-ai")],
)
def test_a_missing_harness_is_named_with_its_pip_command(words, package, tmp_path):
    (tmp_path / "without.py").write_text(WITHOUT_HARNESSES)
    flags = ["--model", "m", "--width", "0.1", "--history", "none", "--data", "kept"]
    done = subprocess.run(
        [sys.executable, "without.py", "run", *words, *flags],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and f"pip install '{package}" in done.stderr, done.stderr
