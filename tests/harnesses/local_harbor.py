"""An environment and an agent for real Harbor that need no container and no model. Harbor's Python runs them.

The agent is simulated. It reads `agent.json` in the current folder, and logs each trial to `paid.txt`.
"""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from harbor.agents.nop import NopAgent
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities


def log(name, line):
    with Path(name).open("a", encoding="utf-8") as file:
        file.write(f"{line}\n")


class Local(BaseEnvironment):
    """Runs a task's scripts on this machine, in the trial's own folder."""

    @staticmethod
    def type():
        return "local"

    @property
    def capabilities(self):
        return EnvironmentCapabilities(mounted=True)

    def is_path_mounted(self, *_):
        return True

    def _validate_definition(self):
        pass

    def _here(self, text):
        root = self.trial_paths.trial_dir.resolve()
        text = re.sub(r"(?<![\w/.])/(tests|solution)\b", rf"{root}/box/\1", str(text))
        return re.sub(r"(?<![\w/.])/logs\b", str(root), text)

    async def start(self, force_build):
        (self.trial_paths.trial_dir / "box").mkdir()
        log("boxes.txt", "start")

    async def stop(self, delete):
        await asyncio.sleep(0.01)
        shutil.rmtree(self.trial_paths.trial_dir / "box", ignore_errors=True)
        log("boxes.txt", "stop")

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._here(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._here(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        pass

    async def download_dir(self, source_dir, target_dir):
        pass

    async def exec(self, command, *_, **__):
        box = self.trial_paths.trial_dir / "box"
        done = subprocess.run(["bash", "-c", self._here(command)], cwd=box, capture_output=True, text=True)
        return ExecResult(stdout=done.stdout, stderr=done.stderr, return_code=done.returncode)


class Agent(NopAgent):
    """Solves the tasks that its plan lists, at 0.25 each.

    In the plan, `faults` has what befalls each task's next trials, and `fault_at` what befalls the nth trial.
    """

    running = 0

    @staticmethod
    def name():
        return "stand-in"

    async def run(self, instruction, environment, context):
        plan, task = json.loads(Path("agent.json").read_text()), instruction.split()[-1]
        fault = (plan.get("faults", {}).get(task) or [plan.get("always")]).pop(0)
        Path("agent.json").write_text(json.dumps(plan))
        context.cost_usd, context.n_input_tokens, context.n_output_tokens = 0.25, 1000, 100
        log("paid.txt", task)
        fault = plan.get("fault_at", {}).get(str(len(Path("paid.txt").read_text().split())), fault)
        Agent.running += 1
        log("running.txt", Agent.running)
        try:
            await asyncio.sleep(600 if fault == "hang" else plan.get("seconds", 0))
        finally:
            Agent.running -= 1
        if task in plan["solves"] and self.model_name != "weak":
            await environment.exec("touch done")
        if fault == "no cost":
            context.cost_usd = None
        elif fault:
            raise type(fault, (Exception,), {})(f"the provider refuses {plan.get('key')}")


if number := os.environ.get("KILL_AT_TRIAL"):
    from harbor.trial.trial import Trial

    scrub, ended = Trial._scrub_jobs_dir, set()

    def scrub_or_die(trial):
        """Harbor calls this once a trial's result is on disk, and before anyone is told."""
        ended.add(trial.config.trial_name)
        if len(ended) == int(number):
            os.kill(os.getpid(), signal.SIGKILL)
        scrub(trial)

    Trial._scrub_jobs_dir = scrub_or_die
