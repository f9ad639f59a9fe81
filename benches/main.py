"""Runs the benchmarks that are named, or all but the cluster's, and prints Markdown tables."""

import argparse
from functools import partial
from pathlib import Path

import cluster
import command
import comparison
import fuzzy
import growth
import kinds_tables
import load
import lookups
import memory
import orders
import ordinary
import ordinary_tables
import peaks
import searches
import speed
import tables
import tasks
import tpc
import turns
import views
from kinds_joins import KINDS

SUITES = [
    "speed",
    "ordinary",
    "kinds",
    "orders",
    "tpch",
    "tpcds",
    "growth",
    "cores",
    "command",
    "lookups",
    "views",
    "searches",
    "tasks",
    "fuzzy",
    "memory",
    "peaks",
    "load",
    "turns",
]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("suites", nargs="*", default=SUITES, help=f"{', '.join(SUITES)} or cluster")
    parser.add_argument("--work", type=Path, required=True, help="where the tables and results go")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", default="", help="a regular expression that picks lines of the tables")
    parser.add_argument("--peers", default="polars,duckdb,chdb,datafusion", help="a path names another joind")
    parser.add_argument(
        "--time-limit", type=int, default=60, help="the seconds that a run of growth or a TPC query may take"
    )
    parser.add_argument("--steps", action="store_true", help="print the steps of each TPC query")
    parser.add_argument("--chart", type=Path, help="where to draw the cold times")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    folder = partial(tables.make, options.work, options.rows)
    peers = [peer for peer in options.peers.split(",") if peer]
    scale = options.rows / 10_000_000
    if "speed" in options.suites:
        speed.run(folder(), options.runs, options.only, peers, options.chart)
    if "ordinary" in options.suites:
        ordinary.run(ordinary_tables.make(options.work, scale), options.runs, options.only, peers)
    if "kinds" in options.suites:
        ways = ["cold", "warm", "command"]
        comparison.run(kinds_tables.make(options.work, scale), KINDS, options.runs, options.only, peers, ways)
    if "orders" in options.suites:
        orders.run(orders.make(options.work, scale), options.runs, options.only, peers)
    queries = tpc.Options(options.runs, options.only, peers, options.time_limit, options.steps)
    if "tpch" in options.suites:
        tpc.tpch(options.work, scale, queries)
    if "tpcds" in options.suites:
        tpc.tpcds(options.work, scale, queries)
    if "growth" in options.suites:
        growth.run(options.work, scale, options.runs, options.only, peers, options.time_limit)
    if "cores" in options.suites:
        ordinary.cores(ordinary_tables.make(options.work, scale), options.runs, options.only)
    if "command" in options.suites:
        command.run(ordinary_tables.make(options.work, scale), options.runs, options.only)
    if "lookups" in options.suites:
        lookups.run(options.work, options.runs)
    if "views" in options.suites:
        views.run(options.work, scale)
    if "searches" in options.suites:
        searches.run(folder(), options.runs, options.only)
    if "tasks" in options.suites:
        tasks.run(tasks.make(options.work, options.rows), options.runs, options.only, peers)
    if "fuzzy" in options.suites:
        fuzzy.run(options.work, options.only)
    if "memory" in options.suites:
        memory.run(folder(), options.rows, options.only)
    if "peaks" in options.suites:
        peaks.run(folder(), options.only)
    if "load" in options.suites:
        load.run(folder())
    if "turns" in options.suites:
        turns.run(folder())
    if "cluster" in options.suites:
        cluster.run(folder(), scale, options.runs, options.only)


if __name__ == "__main__":
    main()
