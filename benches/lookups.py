"""Lookups and imports beside the PostgreSQL that .ci/with-postgres starts."""

import os
import re
import subprocess
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from server import Server, timed

CLIENTS = 8
SECONDS = 5
CUSTOMERS = 2_000_000
IMPORTED_ROWS = 5_000_000
# wrk's script. Each request asks for keys of its own, which take the place of the @ in the body.
REQUESTS = """
wrk.method = "POST"
function init(args)
  local body, keys, rows = args[1], tonumber(args[2]), tonumber(args[3])
  prepared, sent = {}, 0
  for n = 1, 20000 do
    local asked = {}
    for row = 1, rows do asked[row] = '{"id":' .. math.random(keys) .. '}' end
    prepared[n] = wrk.format(nil, nil, nil, (body:gsub("@", table.concat(asked, ","))))
  end
end
function request()
  sent = sent + 1
  return prepared[sent % #prepared + 1]
end
function done(summary, latency)
  assert(summary.errors.status == 0 and summary.errors.timeout == 0)
  print("figures", summary.requests / summary.duration * 1e6, latency:percentile(50), latency:percentile(99))
end
"""


@dataclass(frozen=True)
class Figures:
    per_second: float
    median_micros: float
    p99_micros: float

    def cells(self) -> str:
        return f"{self.per_second:,.0f} | {self.median_micros / 1e3:.2f} | {self.p99_micros / 1e3:.2f}"


def printed(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def psql(statement: str) -> None:
    printed("psql", "-qX", "-v", "ON_ERROR_STOP=1", os.environ["JOIND_TEST_POSTGRES"], "-c", statement)


def make_customers(name: str, rows: int) -> None:
    psql(
        f"CREATE UNLOGGED TABLE {name} AS SELECT n::bigint AS id, 'Customer ' || n AS name, 'City ' || n % 1000 AS city, "
        f"(n % 100000 / 100.0)::numeric(12, 2) AS balance, DATE '2020-01-01' + n % 2000 AS since "
        f"FROM generate_series(1, {rows}) n"
    )


def post_figures(server: Server, path: str, body: str, keys: int, rows: int) -> Figures:
    script = server.folder / "lookups.lua"
    script.write_text(REQUESTS)
    server.call("POST", path, body.replace("@", '{"id":1}').encode())
    load = ["-t1", f"-c{CLIENTS}", f"-d{SECONDS}", "-s", script]
    output = printed("wrk", *load, server.url + path, "--", body, keys, rows)
    return Figures(*map(float, output.partition("figures")[2].split()))


def joind_figures(server: Server, dataset: str, keys: int, rows: int) -> Figures:
    body = '{"from":{"rows":[@]},"joins":[{"dataset":"' + dataset + '","type":"left","on":"id"}]}'
    return post_figures(server, "/v1/join", body, keys, rows)


def view_figures(server: Server, rows: int) -> Figures:
    join = {"dataset": "customers", "type": "left", "on": "id"}
    job = {"from": {"rows": [{"id": 1}], "as": "asked"}, "joins": [join]}
    server.call("PUT", "/v1/views/by_rows", {"job": job})
    return post_figures(server, "/v1/views/by_rows/call", '{"inputs":{"asked":{"rows":[@]}}}', CUSTOMERS, rows)


def parameter_figures(server: Server) -> Figures:
    server.call("PUT", "/v1/views/by_id", {"job": {"sql": "SELECT * FROM customers WHERE id = $id"}})
    return post_figures(server, "/v1/views/by_id/call", '{"params":@}', CUSTOMERS, 1)


def postgres_figures(folder: Path, rows: int) -> Figures:
    """The keys of a request lie far apart, and are made on the server, which spares it from parsing them."""
    keys = f"SELECT (:first + n * 7919) % {CUSTOMERS} + 1 AS id FROM generate_series(1::bigint, {rows}) n"
    asked = keys if rows > 1 else "SELECT :first::bigint AS id"
    script = folder / "lookups.sql"
    script.write_text(
        f"\\set first random(1, {CUSTOMERS})\nSELECT * FROM ({asked}) a LEFT JOIN customers USING (id);\n"
    )
    load = ["-n", "-Mprepared", f"-c{CLIENTS}", f"-T{SECONDS}", "-f", script, "--log", f"--log-prefix={folder}/latency"]
    output = printed("pgbench", *load, os.environ["JOIND_TEST_POSTGRES"])
    (log,) = folder.glob("latency.*")
    micros = [int(line.split()[2]) for line in log.read_text().splitlines()]
    log.unlink()
    return Figures(float(re.findall(r"tps = ([\d.]+)", output)[0]), median(micros), quantiles(micros, n=100)[98])


def beside_jobs(server: Server) -> Figures:
    is_done = threading.Event()

    def work() -> None:
        spec = {"from": "customers", "joins": [{"dataset": "customers", "as": "c", "on": "name"}], "order_by": ["city"]}
        while not is_done.is_set():
            server.call("DELETE", f"/v1/jobs/{server.run(spec)['id']}")

    workers = [threading.Thread(target=work) for _ in range(2)]
    for worker in workers:
        worker.start()
    figures = joind_figures(server, "customers", CUSTOMERS, 1)
    is_done.set()
    for worker in workers:
        worker.join()
    return figures


def import_table(server: Server, table: str) -> None:
    server.run({"from": {"connection": "crm", "table": table}, "save_as": table, "output": {"format": "none"}})


def lookups(folder: Path) -> None:
    make_customers("customers", CUSTOMERS)
    make_customers("few", 20)
    psql("ALTER TABLE customers ADD PRIMARY KEY (id)")
    psql("VACUUM ANALYZE customers")
    print("| lookup | a second | median, ms | p99, ms |\n|" + " --- |" * 4)
    with Server(folder, keeps_indexes=True) as server:
        server.add_connection("crm", os.environ["JOIND_TEST_POSTGRES"])
        for table in ("customers", "few"):
            import_table(server, table)
        for rows in (1, 100):
            print(f"| {rows} of 2 million, joind | {joind_figures(server, 'customers', CUSTOMERS, rows).cells()} |")
            print(f"| {rows} of 2 million, joind through a view | {view_figures(server, rows).cells()} |")
            print(f"| {rows} of 2 million, PostgreSQL | {postgres_figures(folder, rows).cells()} |", flush=True)
        print(f"| 1 of 2 million, joind through a view with id = $id | {parameter_figures(server).cells()} |")
        print(f"| 1 of 20, joind | {joind_figures(server, 'few', 20, 1).cells()} |")
        print(f"| 1 of 2 million, joind beside two jobs | {beside_jobs(server).cells()} |")


def imports(folder: Path, runs: int) -> None:
    make_customers("many", IMPORTED_ROWS)
    psql("VACUUM many")
    own, copies = [], []
    with Server(folder) as server:
        server.add_connection("crm", os.environ["JOIND_TEST_POSTGRES"])
        for _ in range(runs):
            copies.append(timed(partial(psql, f"\\copy many TO '{folder}/many.csv' CSV")))
            (folder / "many.csv").unlink()
            own.append(timed(partial(import_table, server, "many")))
            assert server.call("GET", "/v1/datasets/many")["rows"] == IMPORTED_ROWS
            server.call("DELETE", "/v1/datasets/many")
        print(f"\nAn import takes {median(own):.2f} s in {server.peak()} MiB, and psql's copy {median(copies):.2f} s.")


def run(folder: Path, runs: int) -> None:
    lookups(folder)
    imports(folder, runs)
