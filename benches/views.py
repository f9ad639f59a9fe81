"""What a small write costs: itself, the refresh of a view that follows it, and the next lookup."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import polars as pl

from server import Server, timed

ORDERS = 5_000_000
CUSTOMERS = 2_000_000
FEW_ROWS = 10_000
MANY_ROWS = 10_000_000
WRITES = 21
REFRESHES = 3


def customers(first: int, count: int) -> pl.DataFrame:
    key = pl.int_range(first, first + count)
    return pl.select(id=key, name=pl.format("Customer {}", key), balance=key % 100_000)


def orders(first: int, count: int, customer_count: int) -> pl.DataFrame:
    key = pl.int_range(first, first + count)
    return pl.select(order=key, id=key * 7919 % customer_count, total=key % 1000)


def upload(server: Server, name: str, table: pl.DataFrame) -> None:
    file = server.folder / f"{name}.csv"
    table.write_csv(file)
    server.upload(name)
    file.unlink()


def writer(server: Server, path: str, table: pl.DataFrame) -> Callable[[], object]:
    return partial(server.call, "POST", f"/v1/datasets/{path}", table.write_csv().encode())


def index_builds(server: Server) -> int:
    return int(server.call("GET", "/metrics").partition(b"\njoind_index_builds_total ")[2].split()[0])


def show(what: str, seconds: float, beside: str, other_seconds: float) -> None:
    cells = f"{seconds * 1e3:,.1f} | {beside} | {other_seconds * 1e3:,.1f} | {seconds / other_seconds:.3f}"
    print(f"| {what} | {cells} |", flush=True)


def refreshes(server: Server, order_count: int, customer_count: int) -> None:
    """Each time is from the answer to the write until the view is fresh."""

    def until_fresh() -> None:
        assert not server.call("GET", "/v1/views/joined?wait=60")["stale"]

    upload(server, "orders", orders(0, order_count, customer_count))
    upload(server, "buyers", customers(0, customer_count))
    job = {
        "from": "orders",
        "joins": [{"dataset": "buyers", "on": "id"}],
        "save_as": {"name": "joined", "mode": "replace"},
        "output": {"format": "none"},
    }
    server.call("PUT", "/v1/views/joined", {"job": job, "refresh": "on_write"})
    until_fresh()
    added = order_count // 100
    whole, incremental = [], []
    for n in range(REFRESHES):
        # A write to any input but the first takes a whole run.
        writer(server, "buyers/rows", customers(customer_count + n, 1))()
        whole.append(timed(until_fresh))
        writer(server, "orders/rows", orders(order_count + n * added, added, customer_count))()
        incremental.append(timed(until_fresh))
    assert server.call("GET", "/v1/datasets/joined")["rows"] == order_count + REFRESHES * added
    show("a refresh after an append of 1%", median(incremental), "a whole run", median(whole))


def writes_by_key(server: Server, many_rows: int) -> None:
    """The first write to each table builds its index, which the median leaves out."""
    sizes = {"few": FEW_ROWS, "many": many_rows}
    times: dict[str, list[float]] = {name: [] for name in sizes}
    for name, rows in sizes.items():
        upload(server, name, customers(0, rows))
    for n in range(WRITES):
        for name, rows in sizes.items():
            times[name].append(timed(writer(server, f"{name}/rows?by=id", customers(n * 7919 % rows, 1))))
    what = f"a write by key of one row into {many_rows:,}"
    show(what, median(times["many"]), f"into {FEW_ROWS:,}", median(times["few"]))


def lookups_after_writes(server: Server, rows: int) -> None:
    upload(server, "customers", customers(0, rows))
    server.call("PUT", "/v1/views/customer", {"job": {"sql": "SELECT * FROM customers WHERE id = $id"}})

    def look_up(key: int) -> None:
        assert len(server.call("POST", "/v1/views/customer/call", {"params": {"id": key}})) == 1

    first = timed(partial(look_up, 1))
    for what, path, start in [("an append", "rows", rows), ("a write by key", "rows?by=id", 0)]:
        times = []
        for key in range(start, start + WRITES):
            writer(server, f"customers/{path}", customers(key, 1))()
            builds = index_builds(server)
            times.append(timed(partial(look_up, key)))
            assert index_builds(server) == builds, "the index was rebuilt"
        show(f"the next lookup after {what}, on {rows:,} rows", median(times), "the first lookup", first)


def run(folder: Path, scale: float) -> None:
    print("| work | ms | beside | ms | ratio |\n|" + " --- |" * 5)
    with Server(folder, keeps_indexes=True) as server:
        refreshes(server, int(ORDERS * scale), int(ORDERS * scale) // 50)
        writes_by_key(server, int(MANY_ROWS * scale))
        lookups_after_writes(server, int(CUSTOMERS * scale))
