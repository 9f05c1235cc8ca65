"""`faqserve`, with the lm-eval model `replayed`, whose right and wrong answers are read from a file."""

import json
import os
import time
from pathlib import Path

from faqserve.cli.start import main

REPLY = "Let me work through this one step at a time, and then check it. " * 6


def replayed(right):
    """`right` has a list of zeros and ones for each task. A reply is about 400 characters long."""
    from lm_eval.api.model import LM

    class Replayed(LM):
        calls, first_call = 0, None

        def generate_until(self, requests):
            self.calls, self.first_call = self.calls + len(requests), self.first_call or time.time()
            return [f"{REPLY}Answer: {right[one.task_name][one.doc['number']]}" for one in requests]

        loglikelihood = loglikelihood_rolling = None

    return Replayed()


if __name__ == "__main__":
    from lm_eval.api.model import LM
    from lm_eval.api.registry import model_registry

    model = replayed(json.loads(Path("answers.json").read_text()))
    loader = type("Loader", (LM,), {"create_from_arg_obj": staticmethod(lambda *_: model)})
    model_registry.register("replayed")(loader)
    try:
        main()
    finally:
        Path(os.environ["NIGHT_LOG"]).write_text(json.dumps([model.calls, model.first_call]))
