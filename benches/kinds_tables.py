"""The tables of the other kinds of work. At scale 1 the large ones have 1 to 4 million rows."""

from pathlib import Path

import numpy as np
import polars as pl

from ordinary_tables import START, YEAR_SECONDS, amounts, days, made_once, pick, save, uuids

STATUSES = ["paid", "open", "refunded"]
CITIES = ["Oslo", "Zürich", "Lund, Skåne", "Riga", "São Paulo"]
WORDS = ["parcel", "late", "invoice", "refund", "thanks", "broken", "address", "changed", "please", "call", "again"]


def save_parquet(folder: Path, name: str, /, **columns: object) -> None:
    """The row groups are as long as DuckDB makes them."""
    pl.DataFrame(columns).write_parquet(folder / f"{name}.parquet", compression="snappy", row_group_size=122_880)


def numbered(prefix: str, numbers: np.ndarray) -> pl.Series:
    return prefix + pl.Series(numbers).cast(str)


def user_ids(rng: np.random.Generator, rows: int, count: int) -> np.ndarray:
    """So many picks among the users, who are a twentieth of `rows`."""
    return rng.integers(0, rows // 20, count) * 7


def write_users(folder: Path, rng: np.random.Generator, rows: int) -> None:
    count = rows // 20
    ids = rng.permutation(count) * 7
    columns = {
        "user_id": ids,
        "email": numbered("user", ids) + "@example.com",
        "city": pick(rng, CITIES, count),
        "shop": rng.integers(0, 500, count),
    }
    save(folder, "users", **columns)


def write_ledger(folder: Path, rng: np.random.Generator, rows: int) -> None:
    """It is in the order of its ids and times. The wanted ids lie within a hundredth of it."""
    ids = np.cumsum(rng.integers(1, 4, rows))
    columns = {
        "id": ids,
        "user_id": user_ids(rng, rows, rows),
        "booked": START + np.sort(rng.integers(0, YEAR_SECONDS, rows)).astype("timedelta64[s]"),
        "product": rng.integers(0, 2000, rows),
        "cents": rng.integers(1, 100_000, rows),
        "status": pick(rng, STATUSES, rows),
        "note": pick(rng, WORDS, rows) + " " + pick(rng, WORDS, rows) + numbered(" #", rng.integers(0, 10**6, rows)),
    }
    save_parquet(folder, "ledger", **columns)
    near = ids[rows // 2 :][: rows // 100]
    save(folder, "wanted", id=rng.choice(near, min(1000, len(near)), replace=False))
    save(folder, "scattered", id=rng.integers(0, ids[-1], 1000))
    products = np.arange(2000)
    save(folder, "products", product=products, brand=numbered("brand ", products % 40), weight=products % 97)


def write_graph(folder: Path, rng: np.random.Generator, rows: int) -> None:
    """A node has ten edges on average. They lead at most a hundred nodes away, so there are triangles."""
    edges, nodes = rows // 2, rows // 20
    sources = rng.integers(0, nodes, edges)
    save(folder, "edges", src=sources, dst=(sources + rng.integers(-100, 100, edges)) % nodes)


def write_survey(folder: Path, rng: np.random.Generator, rows: int) -> None:
    count = rows // 4
    answers = {f"q{n}": rng.integers(0, 10_000, count, np.int32) for n in range(100)}
    save_parquet(folder, "survey", user_id=user_ids(rng, rows, count), **answers)


def write_sales(folder: Path, rng: np.random.Generator, rows: int) -> None:
    """Sales as plain CSV, and as a German program exports them."""
    sales = {"sale_id": np.arange(rows), "user_id": user_ids(rng, rows, rows), "amount": amounts(rng, rows)}
    save(folder, "sales", **sales, product=rng.integers(0, 2000, rows), day=days(rng, rows))
    texts = pick(rng, ["Miete; Januar", "Gebühr", 'Rechnung "Nord"', "Gutschrift"], rows)
    pl.DataFrame({**sales, "day": days(rng, rows, "%d.%m.%Y"), "text": texts}).write_csv(
        folder / "export.csv", separator=";", decimal_comma=True, float_precision=2, quote_style="always"
    )


def write_payments(folder: Path, rng: np.random.Generator, rows: int) -> None:
    ids = uuids(rng, rows + rows // 10)
    save_parquet(folder, "payments", id=ids[:rows], amount=amounts(rng, rows), paid_on=days(rng, rows).str.to_date())
    save_parquet(folder, "settlements", id=ids[-rows:].shuffle(1), state=pick(rng, STATUSES, rows))


def write_baskets(folder: Path, rng: np.random.Generator, rows: int) -> None:
    """Each has a list of about four products."""
    count = rows // 4
    items = pl.DataFrame({"basket": np.sort(rng.integers(0, count, rows)), "items": rng.integers(0, 2000, rows)})
    save_parquet(folder, "baskets", **items.group_by("basket", maintain_order=True).agg("items").to_dict())


def make(work: Path, scale: float) -> Path:
    def write_all(folder: Path) -> None:
        rng = np.random.default_rng(1)
        for write in (
            write_users,
            write_ledger,
            write_graph,
            write_survey,
            write_sales,
            write_payments,
            write_baskets,
        ):
            write(folder, rng, int(4_000_000 * scale))

    return made_once(work / f"kinds-{scale}", write_all)
