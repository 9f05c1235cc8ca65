"""A simulated model for trying `faqserve run command`: python stand_in.py MODEL IDS RESULTS.

It reads question ids from the file IDS, and writes a score for each to RESULTS. `v1` is the starter data's
newcomer. Any other name differs from it on 2 % of the questions, and `broken` also loses a fifth of its
right answers.
"""

import csv
import json
import sys
from pathlib import Path
from random import Random

model, ids, results = sys.argv[1:]
with (Path(__file__).parents[1] / "history" / "starter-newcomer.csv").open() as file:
    newcomer = next(csv.DictReader(file))


def score(id):
    is_right = newcomer[id] == "1" if id in newcomer else Random(id).random() < 0.7
    chance = Random(f"{model} {id}").random()
    if model != "v1" and chance < 0.02:
        return int(not is_right)
    return int(is_right and not (model == "broken" and chance > 0.8))


lines = (json.dumps({"id": id, "score": score(id)}) + "\n" for id in Path(ids).read_text().splitlines())
Path(results).write_text("".join(lines))
