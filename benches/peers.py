"""Runs one join on one peer, in a process of its own, and prints its time and peak memory. Start-up is not timed."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from kinds_joins import KINDS
from ordinary_joins import JOINS
from server import status, timed
from tables import QUERIES, Query
from workload import Join

Work = Callable[[], object]


def sql(query: Query, folder: Path, source: Callable[[str], str]) -> str:
    columns, joins = ["t0.*"], ""
    for n, (name, on) in enumerate(query.joins, 1):
        with (folder / f"{name}.csv").open() as file:
            columns += [f"t{n}.{c} AS {c}_{name}" for c in file.readline().strip().split(",") if c not in on]
        joins += f" {query.kind} JOIN {source(name)} t{n} ON " + " AND ".join(f"t0.{k} = t{n}.{k}" for k in on)
    return f"SELECT {', '.join(columns)} FROM {source(query.left)} t0{joins}"


def polars(query: Query, folder: Path, source: str, out: Path) -> Work:
    import polars as pl

    def scan(name: str) -> pl.LazyFrame:
        if source == "own":
            if not (folder / f"{name}.arrow").exists():
                pl.scan_csv(folder / f"{name}.csv").sink_ipc(folder / f"{name}.arrow", compression="uncompressed")
            return pl.scan_ipc(folder / f"{name}.arrow")
        path = folder / f"{name}.{source}"
        return pl.scan_csv(path) if source == "csv" else pl.scan_parquet(path)

    for name in query.tables:
        scan(name)

    def work() -> None:
        frame = scan(query.left)
        for name, on in query.joins:
            frame = frame.join(scan(name), on=on, how="left" if query.kind == "left" else "inner", suffix=f"_{name}")
        if out.suffix == ".csv":
            frame.sink_csv(out, maintain_order=False, engine="streaming")
        else:
            frame.sink_parquet(out, compression="snappy", maintain_order=False, engine="streaming")

    return work


def duckdb(query: Query, folder: Path, source: str, out: Path) -> Work:
    import duckdb as engine

    base = engine.connect(str(folder / "duck.db") if source == "own" else ":memory:")
    base.execute(f"SET preserve_insertion_order = false; SET temp_directory = '{folder}/duck.tmp'")
    if limit := os.environ.get("PEER_MEMORY"):
        base.execute(f"SET memory_limit = '{limit}'")
    for name in query.tables if source == "own" else []:
        base.execute(f"CREATE TABLE IF NOT EXISTS {name} AS FROM '{folder}/{name}.csv'; CHECKPOINT")
    select = sql(query, folder, lambda name: name if source == "own" else f"'{folder}/{name}.{source}'")
    return lambda: base.execute(f"COPY ({select}) TO '{out}'")


def chdb(query: Query, folder: Path, source: str, out: Path) -> Work:
    from chdb.session import Session

    session = Session()
    session.query("SET join_use_nulls = 1, output_format_parquet_compression_method = 'snappy'")
    forms = {"csv": "CSVWithNames", "parquet": "Parquet", "own": "Native"}
    for name in query.tables:
        if source == "own" and not (folder / f"{name}.own").exists():
            session.query(
                f"INSERT INTO FUNCTION file('{folder}/{name}.own', Native) SELECT * FROM file('{folder}/{name}.csv')"
            )
    select = sql(query, folder, lambda name: f"file('{folder}/{name}.{source}', {forms[source]})")
    return lambda: session.query(f"INSERT INTO FUNCTION file('{out}', {forms[out.suffix[1:]]}) {select}")


def datafusion(query: Query, folder: Path, source: str, out: Path) -> Work:
    from datafusion import SessionConfig, SessionContext

    context = SessionContext(SessionConfig({"datafusion.execution.parquet.compression": "snappy"})).enable_url_table()
    select = sql(query, folder, lambda name: f"'{folder}/{name}.{'csv' if source == 'csv' else 'parquet'}'")
    return lambda: context.sql(f"COPY ({select}) TO '{out}'").collect()


def ordinary_polars(join: Join, folder: Path, out: Path) -> Work:
    import polars as pl

    scanners: dict[str, Callable[[Path], pl.LazyFrame]] = {".parquet": pl.scan_parquet, ".jsonl": pl.scan_ndjson}

    def scan(file: str) -> pl.LazyFrame:
        reader = join.readers.get(file)
        return (reader.polars if reader else scanners.get(Path(file).suffix, pl.scan_csv))(folder / file)

    def work() -> None:
        frame = join.polars(*map(scan, join.files))
        if out.suffix == ".csv":
            frame.sink_csv(out, maintain_order=join.is_sorted, engine="streaming")
        else:
            frame.sink_parquet(out, compression="snappy", maintain_order=join.is_sorted, engine="streaming")

    return work


def ordinary_duckdb(join: Join, folder: Path, out: Path) -> Work:
    import duckdb as engine

    base = engine.connect()
    base.execute(f"SET preserve_insertion_order = false; SET temp_directory = '{folder}/duck.tmp'")

    def scan(file: str) -> str:
        reader = join.readers.get(file)
        return f"read_csv('{folder}/{file}', {reader.duckdb_options})" if reader else f"'{folder}/{file}'"

    tables = ", ".join(f"{table} AS (FROM {scan(file)})" for table, file in join.tables.items())
    return lambda: base.execute(f"COPY (WITH {tables} {join.sql}) TO '{out}'")


def measure(peer: str, query: str, folder: Path, source: str, out: Path, memory: str = "") -> tuple[float, int]:
    """Seconds and peak MiB. `source` is csv, parquet, or own for the peer's own columnar files."""
    out.unlink(missing_ok=True)
    command = [sys.executable, __file__, peer, query, str(folder), source, str(out)]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=os.environ | {"PEER_MEMORY": memory})
    seconds, peak = json.loads(printed.stdout.splitlines()[-1])
    return seconds, peak


def prepare(peer: str, query: str, folder: Path, source: str, out: Path) -> Work:
    if join := (JOINS | KINDS).get(query):
        return {"polars": ordinary_polars, "duckdb": ordinary_duckdb}[peer](join, folder, out)
    peers = {"polars": polars, "duckdb": duckdb, "chdb": chdb, "datafusion": datafusion}
    return peers[peer](QUERIES[query], folder, source, out)


if __name__ == "__main__":
    prepared = prepare(sys.argv[1], sys.argv[2], Path(sys.argv[3]), sys.argv[4], Path(sys.argv[5]))
    print(json.dumps([timed(prepared), status(os.getpid(), "VmHWM")]))
