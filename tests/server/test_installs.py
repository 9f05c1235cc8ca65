"""Each way of installing works in a clean environment, outside the checkout. These need a package index."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(1500)

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def install(folder, requirement) -> Path:
    run(sys.executable, "-m", "venv", "env", cwd=folder)
    programs = folder / "env" / "bin"
    run(programs / "pip", "install", "--no-compile", requirement, cwd=folder)
    return programs


def wheel_of(project, folder) -> Path:
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "wheels", project, cwd=folder)
    return next(folder.glob("wheels/*.whl"))


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_the_demo_runs_from(source, tmp_path):
    programs = install(tmp_path, wheel_of(ROOT, tmp_path) if source == "wheel" else f"git+{ROOT.as_uri()}")
    outcome = json.loads(run(programs / "faqserve", "demo", "--exit", "--json", cwd=tmp_path))
    assert outcome["result"]["stop_reason"] == "width"
    assert "session" in run(programs / "faqserve-client", "--help", cwd=tmp_path)


def test_the_client_installs_alone(tmp_path):
    programs = install(tmp_path, wheel_of(ROOT / "clients", tmp_path))
    assert "session" in run(programs / "faqserve-client", "--help", cwd=tmp_path)
    installed = {
        package["name"]
        for package in json.loads(run(programs / "pip", "list", "--format=json", cwd=tmp_path))
    }
    assert "faqserve-client" in installed and not installed & {"faqserve", "numpy", "fastapi"}


@pytest.mark.slow
def test_the_images_build_steps_work_without_a_container(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    lines = (ROOT / "deploy" / "Dockerfile").read_text().splitlines()
    for line in lines:
        for name in line.split()[1:-1] if line.startswith("COPY") and "--from" not in line else ():
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copyfile)(ROOT / name, source / name)
    [arguments] = [shlex.split(line)[2:] for line in lines if "/pip install" in line]
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    programs = tmp_path / "env" / "bin"
    run(programs / "pip", *arguments, "--no-compile", cwd=source)
    shutil.rmtree(source)
    assert "True score" in run(programs / "faqserve", "demo", "--exit", cwd=tmp_path)
    assert "Dask" in run(programs / "dask", "worker", "--help", cwd=tmp_path)
