"""The benchmark's tables, as db-benchmark lays them out, and the joins between them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

SLICE = 5_000_000


@dataclass(frozen=True)
class Query:
    left: str
    joins: list[tuple[str, list[str]]]
    kind: str = "inner"

    @property
    def tables(self) -> list[str]:
        return [self.left, *(name for name, _ in self.joins)]

    def spec(self, **more: object) -> dict[str, object]:
        joins = [{"dataset": name, "type": self.kind, "on": on} for name, on in self.joins]
        return {"from": self.left, "joins": joins, "keep_order": False, **more}


QUERIES = {
    "q1": Query("x", [("small", ["id1"])]),
    "q2": Query("x", [("medium", ["id2"])]),
    "q3": Query("x", [("medium", ["id2"])], "left"),
    "q4": Query("x", [("medium", ["id5"])]),
    "q5": Query("x", [("big", ["id3"])]),
    "wide": Query("wide", [("lookup", ["region", "code"])]),
    "star": Query("x", [("dim1", ["id1"]), ("dim2", ["id2"]), ("dim3", ["id3"])]),
}


def keys(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys of the left and the right side, of which nine tenths are shared."""
    own = count // 10
    pool = rng.permutation(count + own).astype(np.int32) + 1
    return pool[:count], pool[own:]


def write(path: Path, rng: np.random.Generator, rows: int, pools: list[np.ndarray], value: str) -> None:
    ids = [rng.permutation(np.resize(pool, rows)) for pool in pools]
    with path.open("wb") as file:
        for start in range(0, rows, SLICE):
            frame = pl.DataFrame({f"id{n + 1}": column[start : start + SLICE] for n, column in enumerate(ids)})
            texts = [pl.format("id{}", f"id{n + 1}").alias(f"id{n + 4}") for n in range(len(ids))]
            numbers = pl.Series(value, (rng.random(frame.height) * 100).round(6))
            frame.with_columns(*texts, numbers).write_csv(file, include_header=start == 0, float_precision=6)


def write_wide(folder: Path, rng: np.random.Generator, rows: int) -> None:
    """50 columns. A third of the text cells need quotes, and some are not ASCII."""
    words = pl.Series(
        ["Oslo", "Zürich", "Lund, Skåne", "Riga", "São Paulo", 'the "old" mill', "Graz", "Cork", "Rue 9, Lyon"]
    )

    def key(picks: np.ndarray) -> dict[str, pl.Series]:
        return {"region": "Süd-" + pl.Series(picks % 50).cast(str), "code": "C" + pl.Series(picks // 50).cast(str)}

    columns = key(rng.integers(0, rows // 10, rows))
    for n in range(16):
        columns[f"text{n}"] = words.gather(rng.integers(0, len(words), rows))
        columns[f"count{n}"] = pl.Series(rng.integers(0, 100_000, rows))
        columns[f"amount{n}"] = pl.Series((rng.random(rows) * 1000).round(2))
    pl.DataFrame(columns).write_csv(folder / "wide.csv", float_precision=2)
    known = rng.permutation(rows // 10)[: rows * 9 // 100]
    pl.DataFrame(key(known) | {"label": words.gather(known % len(words)), "rank": known}).write_csv(
        folder / "lookup.csv"
    )


def make(work: Path, rows: int, only_q5: bool = False) -> Path:
    """Makes the tables for this many rows, unless they are there, and returns their folder."""
    folder = work / str(rows)
    if (folder / "done").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(1)
    counts = [max(rows // 10**6, 10), max(rows // 10**3, 10), rows]
    left, right = map(list, zip(*(keys(rng, count) for count in counts), strict=True))
    write(folder / "x.csv", rng, rows, left, "v1")
    write(folder / "big.csv", rng, rows, right, "v2")
    if not only_q5:
        write(folder / "small.csv", rng, counts[0], right[:1], "v2")
        write(folder / "medium.csv", rng, counts[1], right[:2], "v2")
        write_wide(folder, rng, rows // 10)
        for n, pool in enumerate([right[0], right[1], right[2][: rows // 2]], 1):
            frame = pl.DataFrame({f"id{n}": pool})
            frame.with_columns(pl.format("name {}", f"id{n}").alias(f"name{n}")).write_csv(folder / f"dim{n}.csv")
        x = pl.read_csv(folder / "x.csv")
        hot = int(right[2][0])
        x = x.with_columns(id3=pl.when(pl.col("id3") != hot).then("id3").otherwise(0))
        x.with_columns(id3=pl.when(pl.int_range(rows) % 2 == 0).then(hot).otherwise("id3")).write_csv(
            folder / "skewed.csv"
        )
    (folder / "done").touch()
    return folder
