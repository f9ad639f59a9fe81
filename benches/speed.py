"""joind beside its peers, from file to file."""

import os
import re
from pathlib import Path
from statistics import geometric_mean, median

import polars as pl

import floors
import peers
from measures import cold_seconds, fingerprint, job_seconds
from report import header, ratio, row
from server import Server, curl, timed
from tables import QUERIES

FIVE = ["q1", "q2", "q3", "q4", "q5"]
LINES = [("cold", q) for q in QUERIES] + [("warm", q) for q in FIVE] + [("parquet", "q2"), ("parquet", "q5")]
SOURCES = {"cold": "csv", "warm": "own", "parquet": "parquet"}


def joind(mode: str, name: str, folder: Path, out: Path, runs: int, binary: str | None = None) -> tuple[float, int]:
    query, times = QUERIES[name], []
    with Server(folder, binary=binary) as server:
        for table in query.tables if mode != "cold" else []:
            server.upload(table, "parquet" if mode == "parquet" else "csv")
        for run in range(runs):
            out.unlink(missing_ok=True)
            if mode == "cold":
                inputs = {table: folder / f"{table}.csv" for table in query.tables}
                times.append(cold_seconds(server, query.spec(), inputs, out))
            else:
                times.append(
                    job_seconds(server, query.spec(output={"format": out.suffix[1:]}), out if run == runs - 1 else None)
                )
        return median(times), server.peak()


def peer_line(peer: str, mode: str, name: str, folder: Path, out: Path, runs: int, best: float) -> tuple[float, int]:
    """A peer whose first run takes half as long again as the best peer so far is not run again."""
    if "/" in peer:
        return joind(mode, name, folder, out, runs, binary=peer)
    results: list[tuple[float, int]] = []
    while len(results) < runs and not (results and results[0][0] > best * 1.5):
        out.unlink(missing_ok=True)
        os.sync()
        results.append(peers.measure(peer, name, folder, SOURCES[mode], out))
    return median(seconds for seconds, _ in results), max(peak for _, peak in results)


def extras(folder: Path, runs: int) -> None:
    with Server(folder) as server:
        os.sync()
        rate = (folder / "x.csv").stat().st_size / 1e6 / median(timed(lambda: server.upload("x")) for _ in range(runs))
        disk = (folder / "x.csv").stat().st_size / 1e6 / floors.synced_copy(folder / "x.csv")
        print(f"\nUpload: {rate:.0f} MB/s; the disk's synced rate: {disk:.0f} MB/s.")
        for table in ("small", "medium", "big"):
            server.upload(table)
        for name in FIVE:
            options = [{}, {"keep_order": True}] + [{"report": True}] * (name in ("q2", "q5"))
            plain, *others = (
                median(job_seconds(server, QUERIES[name].spec(**o)) for _ in range(runs)) for o in options
            )
            print(name, *(f"{next(iter(o))} {t / plain:.2f}×" for o, t in zip(options[1:], others, strict=True)))
        for table in ("a", "b"):
            (folder / f"{table}.csv").write_text(f"id,{table}\n" + "".join(f"{n},{table}{n}\n" for n in range(1000)))
        call = [f"-Fa=@{folder}/a.csv", f"-Fb=@{folder}/b.csv", "-Fon=id", "-o", os.devnull, "-w%{time_total}"]
        print(
            f"Two files of 1,000 rows in one call: {median(float(curl(*call, f'{server.url}/v1/join')) for _ in range(50)) * 1e3:.1f} ms."
        )


def draw(cold: dict[str, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    axes = figure.subplots()
    colours = ["#0b6bcb", "#c9a227", "#7f8c8d", "#b5651d", "#a9b7c0"]
    for n, (who, colour) in enumerate(zip(next(iter(cold.values())), colours, strict=False)):
        axes.bar(
            [q + (n - 2) * 0.17 for q in range(len(cold))],
            [line[who] for line in cold.values()],
            0.16,
            label=who,
            color=colour,
        )
    axes.set(
        xticks=range(len(cold)),
        xticklabels=list(cold),
        ylabel="seconds (less is better)",
        title="CSV files to a CSV file",
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=2, loc="upper left")
    figure.savefig(path, dpi=110)


def run(folder: Path, runs: int, only: str, names: list[str], chart: Path | None) -> None:
    for table in ("x", "small", "medium", "big"):
        if not (folder / f"{table}.parquet").exists():
            pl.scan_csv(folder / f"{table}.csv").sink_parquet(folder / f"{table}.parquet", compression="snappy")
    header("work", "joind", *names, "lead", "floor", "receiving", "over it")
    times: dict[str, dict[str, dict[str, float]]] = {mode: {} for mode in SOURCES}
    leads = {}
    for mode, name in (line for line in LINES if re.search(only, " ".join(line))):
        out = folder / ("out.parquet" if mode == "parquet" else "out.csv")
        line = {"joind": joind(mode, name, folder, out, runs)}
        expected, best = fingerprint(out) if names else None, float("inf")
        inputs = [folder / f"{table}.csv" for table in QUERIES[name].tables]
        least = floors.loopback(inputs, out) if mode == "cold" else floors.synced_copy(out)
        for peer in names:
            line[peer] = peer_line(peer, mode, name, folder, out, runs, best)
            assert fingerprint(out) == expected, f"{peer} and joind disagree on {mode} {name}"
            best = min(best, line[peer][0])
        out.unlink()
        times[mode][name], leads[mode, name] = (
            {who: seconds for who, (seconds, _) in line.items()},
            best / line["joind"][0],
        )
        cells = [f"{seconds:.2f} ({peak})" for seconds, peak in line.values()]
        received: list[object] = ["", ""]
        if mode == "cold":
            receiving = min(floors.loopback(inputs) for _ in range(runs))
            received = [receiving, floors.over_receiving(line["joind"][0], receiving, best)]
        row(f"{mode} {name}", *cells, ratio(leads[mode, name]), least, *received)
    for mode in (mode for mode in ("cold", "warm") if names and all((mode, q) in leads for q in FIVE)):
        print(f"\nGeometric mean of the {mode} leads, q1 to q5: {geometric_mean(leads[mode, q] for q in FIVE):.2f}×")
    if chart:
        draw(times["cold"], chart)
    if re.search(only, "extras"):
        extras(folder, runs)
