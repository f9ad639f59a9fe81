"""`joind join` beside Polars, from files to a file."""

import json
import os
import re
import subprocess
from functools import partial
from pathlib import Path
from statistics import median

from ordinary import peer_seconds
from ordinary_joins import JOINS
from server import timed
from speed import fingerprint

START_RUNS = 50


def command_seconds(*arguments: object) -> float:
    command = [os.environ["JOIND_BIN"], "join", *map(str, arguments)]
    return timed(partial(subprocess.run, command, check=True, capture_output=True))


def run(folder: Path, runs: int, only: str) -> None:
    print("| work | joind join | Polars | lead |\n|" + " --- |" * 4)
    spec = folder / "spec.json"
    for name, join in ((name, join) for name, join in JOINS.items() if re.search(only, name)):
        out = folder / f"out.{join.output}"
        spec.write_text(json.dumps(join.job()))
        own, peer = [], []
        for run in range(runs):
            out.unlink(missing_ok=True)
            os.sync()
            own.append(command_seconds(*(folder / file for file in join.files), "--spec", spec, "-o", out))
            result = fingerprint(out) if run == 0 else None
            peer.append(peer_seconds("polars", name, folder, out))
            assert run > 0 or result == fingerprint(out), f"the results of {name} differ"
        print(f"| {name} | {median(own):.2f} | {median(peer):.2f} | {median(peer) / median(own):.2f}× |", flush=True)
    examples = [Path(__file__).parent.parent / "examples/data" / file for file in ("users.csv", "addresses.csv")]
    start = median(command_seconds(*examples, "--on", "id") for _ in range(START_RUNS))
    print(f"\nA join of two tiny files takes {start * 1e3:.1f} ms from start to exit.")
