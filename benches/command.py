"""`joind join` beside Polars, from files to a file."""

import os
import re
from functools import partial
from pathlib import Path
from statistics import median

from comparison import peer_seconds
from measures import Results, command_seconds, join_command, take_turns
from ordinary_joins import JOINS
from report import header, ratio, row
from server import timed

START_RUNS = 50


def run(folder: Path, runs: int, only: str) -> None:
    binary = os.environ["JOIND_BIN"]
    header("work", "joind join", "Polars", "lead")
    for name, join in ((name, join) for name, join in JOINS.items() if re.search(only, name)):
        out = folder / f"out.{join.output}"
        measures = {
            "joind": partial(command_seconds, binary, join.job(), join.paths(folder), out),
            "polars": partial(peer_seconds, "polars", name, folder, out),
        }
        own, peer = take_turns(runs, measures, Results(name, out)).values()
        row(name, own, peer, ratio(peer / own))
    examples = [Path(__file__).parent.parent / "examples/data" / file for file in ("users.csv", "addresses.csv")]
    start = median(timed(partial(join_command, binary, *examples, "--on", "id")) for _ in range(START_RUNS))
    print(f"\nA join of two tiny files takes {start * 1e3:.1f} ms from start to exit.")
