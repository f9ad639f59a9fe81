"""How the time of joins without a key grows. Four times the rows make sixteen times the pairs."""

import random
import re
from pathlib import Path
from statistics import median

from measures import job_seconds
from server import Server

SIZES = (250_000, 1_000_000)
PREFIX = "https://shop.example/catalog/department/aisle/shelf/"
JOINS: dict[str, dict[str, object]] = {
    "abs": {"condition": "abs(l.at - r.at) <= 5"},
    "difference": {"condition": "l.at - r.at BETWEEN -3 AND 7"},
    "or": {"condition": "l.at = r.at OR l.url = r.url"},
    "first": {"condition": "l.at >= r.at", "multiple": "first"},
    "last": {"condition": "l.at < r.at", "multiple": "last"},
    "nested pair": {"condition": "l.at BETWEEN r.opens AND r.closes", "multiple": "pair"},
    "text range": {"condition": "l.url BETWEEN r.url AND r.last_url"},
}


def table(rows: int, seed: int) -> str:
    """Values are ten apart on average, and each row's interval from `opens` to `closes` lies within the next larger."""
    draw = random.Random(seed)
    middle = 5 * rows
    lines = ["at,opens,closes,url,last_url"]
    for _ in range(rows):
        at, reach, page = draw.randrange(2 * middle), draw.randrange(middle), draw.randrange(2 * middle)
        lines.append(f"{at},{middle - reach},{middle + reach},{PREFIX}{page:09},{PREFIX}{page + 10:09}")
    return "\n".join(lines) + "\n"


def run(folder: Path, runs: int, only: str) -> None:
    print("\n| condition |", *(f"{rows:,} rows a side |" for rows in SIZES), "growth |\n|" + " --- |" * 4)
    with Server(folder) as server:
        for rows in SIZES:
            for seed, side in enumerate("lr"):
                (folder / f"{side}{rows}.csv").write_text(table(rows, seed))
                server.upload(f"{side}{rows}", "csv")

        def seconds(join: dict[str, object], rows: int) -> float:
            right = {"dataset": f"r{rows}", "as": "r", **join}
            job = {"from": {"dataset": f"l{rows}", "as": "l"}, "joins": [right], "select": ["l.at", "r.at"]}
            return median(job_seconds(server, job) for _ in range(runs))

        for name, join in ((name, join) for name, join in JOINS.items() if re.search(only, name)):
            small, large = (seconds(join, rows) for rows in SIZES)
            print(f"| {name} | {small:.2f} | {large:.2f} | {large / small:.1f}× |", flush=True)
