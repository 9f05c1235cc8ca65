"""A log format is one file in `faqserve/banks/logs/formats/`, and no other edit."""

import json
import os
import subprocess
import sys

TOY = """
from faqserve.banks.logs.runs import LogFormat, LoggedRun
from faqserve_client.formats.questions import Question


def read(paths, choice, warnings):
    for path in paths:
        lines = [line.split() for line in path.read_text().splitlines()[1:]]
        scores = {id: float(score) for id, score in lines}
        questions, settings = list(map(Question, scores)), {"harness": "toy"}
        yield LoggedRun(str(path), path.stem, None, {}, settings, questions, scores, len(scores), False)


FORMAT = LogFormat("toy", "Toy", lambda name, head: head.startswith(b"TOY"), read, (".toy",), filter="round")
"""
PROGRAM = """
import json, sys
from faqserve.banks.logs import formats

formats.__path__.append(sys.argv[1])

from typer.testing import CliRunner
from faqserve import InputError, read_bank
from faqserve.cli.main import app
from faqserve.tables.sources import Upload

said = {}
for name, words in json.loads(sys.argv[2]).items():
    done = CliRunner().invoke(app, words)
    said[name] = str(done.exception or done.stdout)
try:
    read_bank(Upload("a.toy", b"TOY\\nx 1"))
except InputError as error:
    said["upload"] = str(error)
print(json.dumps(said))
"""


def test_one_new_file_adds_a_format(tmp_path):
    for folder in ("added", "logs", "empty"):
        (tmp_path / folder).mkdir()
    (tmp_path / "added/toy.py").write_text(TOY)
    (tmp_path / "logs/a.toy").write_text("TOY\nx 1\ny 0\n")
    (tmp_path / "logs/b.toy").write_text("TOY\nx 1\ny 1\n")
    commands = {
        "read": ["bank", "inspect", str(tmp_path / "logs"), "--json"],
        "empty": ["bank", "inspect", str(tmp_path / "empty")],
        "help": ["bank", "add", "--help"],
    }
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, tmp_path / "added", json.dumps(commands)],
        capture_output=True,
        check=True,
        env=os.environ | {"COLUMNS": "200"},
    )
    said = json.loads(done.stdout)
    assert {model["name"]: model["mean"] for model in json.loads(said["read"])["models"]} == {
        "a": 0.5,
        "b": 1,
    }
    assert "no log of Harbor, HELM, Inspect" in said["empty"] and " or Toy" in said["empty"]
    assert "Toy's round" in said["help"]
    assert "never uploaded" in said["upload"]
