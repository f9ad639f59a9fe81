"""The server's peak memory under work that is wide, has large cells, or comes all at once."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from server import Server, curl

MIB = 1 << 20

# It gives the server some work, and says how that ended.
Work = Callable[[Server], str]


def put(server: Server, name: str, lines: list[str]) -> None:
    server.call("PUT", f"/v1/datasets/{name}", "\n".join(lines).encode())


def job(server: Server, spec: dict[str, object]) -> str:
    ended = server.wait_for(spec)
    return str(ended["error"]["code"] if ended["error"] else ended["status"])


def status_of(*arguments: object) -> str:
    return curl("--no-fail", "-o", "/dev/null", "-w", "%{http_code}", *arguments)


def at_once(clients: int, *arguments: object) -> str:
    with ThreadPoolExecutor(clients) as pool:
        statuses = Counter(pool.map(lambda _: status_of(*arguments), range(clients)))
    return ", ".join(f"{count} × {status}" for status, count in sorted(statuses.items()))


def wide_parquet(server: Server) -> str:
    columns = range(10_000)
    rows = [",".join(f"v{row * column % 997}" for column in columns) for row in range(500)]
    put(server, "t", [",".join(f"c{column}" for column in columns), *rows])
    return job(server, {"from": "t", "output": {"format": "parquet"}})


def patterns(server: Server) -> str:
    put(server, "texts", ["id,text", *(f"{n},order {n} of customer{n}" for n in range(20))])
    put(server, "rules", ["rule,pattern", *(rf"{n},^\w+ {n} \w+ \w+$" for n in range(4000))])
    return job(server, {"from": "texts", "joins": [{"dataset": "rules", "condition": "regexp_like(text, pattern)"}]})


def pages(server: Server) -> str:
    put(server, "t", ["id,text", *(f"{n},{'x' * 1500}" for n in range(10_000))])
    return at_once(50, f"{server.url}/v1/datasets/t/rows?limit=10000")


def report(server: Server) -> str:
    put(server, "a", ["text,amount", *(f"same,{n}.25" for n in range(3_000_000))])
    put(server, "b", ["text,amount", *(f"same,{n}.75" for n in range(3_000_000))])
    return job(server, {"from": "a", "joins": [{"dataset": "b", "on": ["text", "amount"]}], "report": True})


def upload_parquet(server: Server, write: Callable[[Path], object]) -> str:
    path = server.folder / "peak.parquet"
    write(path)
    status = status_of("-T", path, f"{server.url}/v1/datasets/t")
    path.unlink()
    return status


def large_cells(rows: int, distinct: int) -> Work:
    def write(path: Path) -> None:
        cells = [f"{row % distinct:08}".ljust(MIB, "x") for row in range(rows)]
        pq.write_table(pa.table({"cell": cells}), path, compression="zstd")

    return lambda server: upload_parquet(server, write)


def duckdb_parquet(server: Server) -> str:
    rows = "SELECT i AS id, repeat(md5(i::text), 25) AS text FROM range(500000) t(i)"
    return upload_parquet(server, lambda path: duckdb.execute(f"COPY ({rows}) TO ?", [str(path)]))


def on_large_cells(**options: object) -> Work:
    def work(server: Server) -> str:
        cells = (hashlib.md5(bytes(n)).hexdigest().ljust(15 * MIB, "x") for n in range(12))
        put(server, "t", ["id,cell", *(f"{n},{cell}" for n, cell in enumerate(cells))])
        return job(server, {"from": "t", **options})

    return work


def one_call_joins(clients: int, server: Server) -> str:
    path = server.folder / "peak.csv"
    path.write_text("id,text\n" + "".join(f"{n},{'x' * 80}\n" for n in range(100_000)))
    spec = json.dumps({"from": "a", "joins": [{"dataset": "b", "on": "id"}]})
    form = ["--form-string", f"spec={spec}", f"-Fa=@{path}", f"-Fb=@{path}"]
    statuses = at_once(clients, *form, f"{server.url}/v1/join")
    path.unlink()
    return statuses


CASES: list[tuple[str, int, Work]] = [
    ("10,000 columns of 500 rows to Parquet", 256, wide_parquet),
    ("`regexp_like` with a column of 4,000 patterns", 256, patterns),
    ("50 pages of 10,000 rows at once", 64, pages),
    ("a report on a text and a decimal key, 3 million rows of one text", 64, report),
    ("uploading Parquet with 600 equal cells of 1 MiB", 64, large_cells(600, 1)),
    ("uploading Parquet with 600 different cells of 1 MiB, in one page", 64, large_cells(600, 600)),
    ("`order_by` on 15 MiB cells", 64, on_large_cells(order_by=["cell"])),
    ("`distinct` on 15 MiB cells", 64, on_large_cells(distinct=True)),
    ("uploading DuckDB's default Parquet with 800-byte text", 64, duckdb_parquet),
    ("50 one-call joins of two 9 MB files at once", 64, partial(one_call_joins, 50)),
    ("200 one-call joins of two 9 MB files at once", 64, partial(one_call_joins, 200)),
]


def run(folder: Path, only: str) -> None:
    print("\n| work | limit | bound | peak | outcome |\n|" + " --- |" * 5)
    for title, limit, work in (case for case in CASES if re.search(only, case[0])):
        with Server(folder, "--memory-limit", f"{limit}MiB", "--busy-timeout", "5m") as server:
            outcome = work(server)
            print(f"| {title} | {limit} | {limit + max(limit // 2, 128)} | {server.peak()} | {outcome} |", flush=True)
