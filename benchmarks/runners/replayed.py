"""Calls and time of the three runners, beside the plain harnesses, on a real GSM8K row at a mock endpoint.

Each runner is timed on its first day, with an empty data folder and a history to match and fit. On a later
day, another model's run has made the bank. The endpoint runner's plain harness is a bare httpx loop.
"""

import argparse
import json
import shutil
from pathlib import Path
from statistics import fmean

from benchmarks.adaptive.banks import row
from benchmarks.runners.commands import HARNESSES
from benchmarks.runners.endpoint import Behaviour, replaying
from benchmarks.runners.workplace import gsm8k, random_sample_size


class Bench:
    def __init__(self, place, endpoint, rows, arguments):
        self.place, self.endpoint, self.rows, self.arguments = place, endpoint, rows, arguments

    def measure(self, behaviour, command):
        self.endpoint.reset(behaviour)
        timed, counts = self.place.run(*command), self.endpoint.counts()
        times = {"calling": counts["last"] - counts["first"], "first": counts["first"] - timed.began}
        return counts | times | {"total": timed.ended - timed.began, "output": timed.output}

    def ours(self, name, behaviour, in_flight, first_day=False, stop=True):
        data = self.place.folder / "data"
        shutil.rmtree(data, ignore_errors=True)
        if not first_day:
            shutil.copytree(self.place.folder / f"earlier-{name}", data)
        flags = ["--data", data, "--history", "history.faqbank", "--json"]
        # With no stop rule, a seed keeps the run from asking everything before it has a session.
        flags += ["--width", self.arguments.width] if stop else ["--draw-seed", behaviour.seed]
        found = self.measure(behaviour, [*HARNESSES[name](self.endpoint.url, in_flight).ours, *flags])
        report = json.loads(found["output"])
        quoted, truth = report["result"]["quoted"], fmean(behaviour.right)
        covers = quoted["low"] - 1e-9 <= truth <= quoted["high"] + 1e-9
        return found | {"covers": covers, "reported": report["usage"]["requests"]}

    def plain(self, name, behaviour, in_flight, count):
        return self.measure(behaviour, [*HARNESSES[name](self.endpoint.url, in_flight).plain, count])

    def warm_up(self, name):
        """Fills the harness's caches, and leaves the data folder of a run of the last held-out row."""
        behaviour = Behaviour(self.rows[-1], 0.0)
        self.plain(name, behaviour, 8, 8)
        self.ours(name, behaviour, 32, first_day=True)
        (self.place.folder / "data").rename(self.place.folder / f"earlier-{name}")

    def behaviours(self, **more):
        """Each repeat replays another held-out row, with other times."""
        for seed in range(self.arguments.repeats):
            yield Behaviour(self.rows[seed % (len(self.rows) - 1)], self.arguments.median, seed, **more)

    def sample_size(self, behaviour):
        return random_sample_size(fmean(behaviour.right), len(behaviour.right), self.arguments.width)


def mean(runs, name):
    return fmean(run[name] for run in runs)


def on_the_clock(bench):
    row(
        *("Harness", "In flight", "Run", "Calls paid", "Calls reported", "Most at once", "Calling, s"),
        *("Over the sample's", "Over the full run's", "First call, s", "Total, s", "Covered"),
    )
    for name in bench.arguments.harnesses:
        for in_flight in bench.arguments.in_flight:
            runs = {kind: [] for kind in ("plain, full", "plain, sample", "ours, first day", "ours, later")}
            for behaviour in bench.behaviours():
                runs["plain, full"].append(bench.plain(name, behaviour, in_flight, len(behaviour.right)))
                runs["plain, sample"].append(
                    bench.plain(name, behaviour, in_flight, bench.sample_size(behaviour))
                )
                runs["ours, first day"].append(bench.ours(name, behaviour, in_flight, first_day=True))
                runs["ours, later"].append(bench.ours(name, behaviour, in_flight))
            for kind, own in runs.items():
                calling, ours = mean(own, "calling"), kind.startswith("ours")
                row(
                    *(name, in_flight or "its own", kind, round(mean(own, "calls"))),
                    round(mean(own, "reported")) if ours else "",
                    *(max(run["peak"] for run in own), calling),
                    *(calling / mean(runs[other], "calling") for other in ("plain, sample", "plain, full")),
                    *(mean(own, "first"), mean(own, "total")),
                    f"{sum(run['covers'] for run in own)} of {len(own)}" if ours else "",
                )


def at_an_instant_endpoint(bench):
    """Every question is asked, so that the rate is that of a long run."""
    row("In flight", "Run", "Calls a second", "Over the bare loop's")
    for in_flight in bench.arguments.in_flight:
        behaviours = [Behaviour(each.right, 0.0) for each in bench.behaviours()]
        rates = {}
        for name in dict.fromkeys(["endpoint", *bench.arguments.harnesses]):
            plain = [bench.plain(name, each, in_flight, len(each.right)) for each in behaviours]
            ours = [bench.ours(name, each, in_flight, stop=False) for each in behaviours]
            for kind, own in ((f"plain {name}", plain), (f"faqserve run {name}", ours)):
                rates[kind] = mean(own, "calls") / mean(own, "calling")
                shown = kind.replace("plain endpoint", "bare loop")
                row(in_flight or "its own", shown, round(rates[kind]), rates[kind] / rates["plain endpoint"])


def finding_the_concurrency(bench):
    """The endpoint runner is told no number. The bare loop gets the endpoint's, and a sample's size."""
    row("Endpoint", "Calls paid", "Refused", "Most at once", "Calling, s", "Over the bare loop's")
    for slots, refuses in ((4, False), (32, False), (32, True), (256, False)):
        behaviours = list(bench.behaviours(slots=slots, refuses=refuses))
        plain = [bench.plain("endpoint", each, slots, bench.sample_size(each)) for each in behaviours]
        ours = [bench.ours("endpoint", each, None) for each in behaviours]
        row(
            f"{slots} slots, then {'429' if refuses else 'a queue'}",
            *(round(mean(ours, "calls")), round(mean(ours, "refused")), max(run["peak"] for run in ours)),
            *(mean(ours, "calling"), mean(ours, "calling") / mean(plain, "calling")),
        )


PARTS = {"clock": on_the_clock, "instant": at_an_instant_endpoint, "finding": finding_the_concurrency}


def main():
    def listed(kind):
        return lambda text: [kind(part) for part in text.split(",")]

    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="the folder with first-day/")
    options.add_argument("--parts", type=listed(str), default=list(PARTS))
    options.add_argument("--harnesses", type=listed(str), default=list(HARNESSES))
    options.add_argument(
        "--in-flight", type=listed(int), default=[32, 256], help="0 leaves it to the harness"
    )
    options.add_argument("--median", type=float, default=2.0, help="a call's median seconds")
    options.add_argument("--width", type=float, default=0.05)
    options.add_argument("--repeats", type=int, default=1)
    arguments = options.parse_args()
    with gsm8k(arguments.data) as (place, questions, rows), replaying(questions) as endpoint:
        bench = Bench(place, endpoint, rows, arguments)
        for name in dict.fromkeys([*arguments.harnesses, *["endpoint"] * (arguments.parts != ["clock"])]):
            bench.warm_up(name)
        for part in arguments.parts:
            PARTS[part](bench)
            print()


if __name__ == "__main__":
    main()
