"""Tables as people have them: with dates, quotes, real keys, and columns that a join does not need."""

import gzip
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

TPCH_TABLES = ["lineitem", "orders", "customer"]
START = np.datetime64("2025-01-01T00:00:00", "us")
YEAR_SECONDS = 365 * 86_400


def pick(rng: np.random.Generator, words: list[str], rows: int) -> pl.Series:
    return pl.Series(words).gather(rng.integers(0, len(words), rows))


def amounts(rng: np.random.Generator, rows: int) -> np.ndarray:
    return rng.integers(1, 100_000, rows) / 100


def moments(microseconds: np.ndarray, pattern: str) -> pl.Series:
    return pl.Series(START + microseconds.astype("timedelta64[us]")).dt.strftime(pattern)


def days(rng: np.random.Generator, rows: int, pattern: str = "%Y-%m-%d") -> pl.Series:
    return moments(np.arange(365) * 86_400 * 10**6, pattern).gather(rng.integers(0, YEAR_SECONDS, rows) // 86_400)


def save(folder: Path, name: str, /, **columns: object) -> None:
    pl.DataFrame(columns).write_csv(folder / f"{name}.csv", float_precision=2)


def uuids(rng: np.random.Generator, count: int) -> pl.Series:
    digits = pl.Series(np.frombuffer(rng.bytes(16 * count).hex().encode(), "S32")).cast(str)
    groups = [pl.first().str.slice(start, length) for start, length in ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12))]
    return digits.to_frame().select(pl.concat_str(groups, separator="-")).to_series()


def made_once(folder: Path, write: Callable[[Path], None]) -> Path:
    """Has `write` fill the folder, unless an earlier run did so to the end."""
    if not (folder / "done").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        write(folder)
        (folder / "done").touch()
    return folder


def write_tpch(folder: Path, scale: float) -> None:
    for form in ("csv", "parquet"):
        tables = f"--tables={','.join(TPCH_TABLES)}"
        command = [Path(sys.executable).with_name("tpchgen-cli"), form, f"-s{scale}", tables, f"--output-dir={folder}"]
        subprocess.run(list(map(str, command)), check=True)


def write_addresses(folder: Path, rng: np.random.Generator, rows: int) -> None:
    """IPv4 addresses, and ranges that cover about nine tenths of them and do not overlap."""
    ranges = rows // 10
    ends = np.sort(rng.choice(2**32, ranges + 1, replace=False))
    lengths = np.diff(ends) * 9 // 10
    countries = pick(rng, ["NO", "BR", "JP", "US", "DE", "KE", "IN"], ranges)
    save(folder, "ranges", first_ip=ends[:-1], last_ip=ends[:-1] + lengths, country=countries)
    paths = pick(rng, ["/", "/cart", "/search", "/help/returns"], rows)
    save(folder, "hits", hit=np.arange(rows), ip=rng.integers(0, 2**32, rows), path=paths)


def write_shop(folder: Path, rng: np.random.Generator, rows: int) -> None:
    """Users, with their events as JSON lines, and their sales as CSV, plain and gzipped."""
    users = rows // 20
    ids = rng.choice(10**9, users + users // 10, replace=False)
    names = "User " + pl.Series(ids[:users]).cast(str)
    cities = pick(rng, ["Oslo", "Zürich", "Lund, Skåne", "Riga", "São Paulo"], users)
    save(folder, "users", user_id=ids[:users], name=names, city=cities, since=days(rng, users))
    events = {
        "event_id": np.arange(rows),
        "user_id": rng.choice(ids, rows),
        "kind": pick(rng, ["view", "click", "add to cart", "purchase"], rows),
        "at": moments(rng.integers(0, YEAR_SECONDS, rows) * 10**6, "%Y-%m-%dT%H:%M:%S"),
        "value": amounts(rng, rows),
    }
    pl.DataFrame(events).write_ndjson(folder / "events.jsonl")
    statuses = pick(rng, ["paid", "open", "refunded"], rows)
    sales = {"day": days(rng, rows), "amount": amounts(rng, rows), "status": statuses}
    save(folder, "sales", sale_id=np.arange(rows), user_id=rng.choice(ids, rows), **sales)
    with (folder / "sales.csv").open("rb") as plain, gzip.open(folder / "sales.csv.gz", "wb", 6) as packed:
        shutil.copyfileobj(plain, packed)


def write_emails(folder: Path, rng: np.random.Generator, rows: int) -> None:
    """Half of the members have unsubscribed."""
    count = rows * 3 // 2
    domains = pick(rng, ["@example.com", "@mail.example.org", "@example.net"], count)
    emails = (
        pick(rng, ["ada.", "lin.", "noor_", "kwame"], count) + pl.Series(rng.permutation(count)).cast(str) + domains
    )
    save(folder, "members", email=emails[:rows], joined=days(rng, rows), points=rng.integers(0, 5000, rows))
    save(folder, "unsubscribed", email=emails[-rows:].shuffle(1), left_on=days(rng, rows))


def write_uuids(folder: Path, rng: np.random.Generator, rows: int) -> None:
    ids = uuids(rng, rows + rows // 10)
    save(folder, "payments", id=ids[:rows], amount=amounts(rng, rows), paid_on=days(rng, rows))
    states = pick(rng, ["settled", "pending", "returned"], rows)
    save(folder, "settlements", id=ids[-rows:].shuffle(1), state=states, fee=amounts(rng, rows))


def write_market(folder: Path, rng: np.random.Generator, rows: int) -> None:
    """A day's trades and quotes of 500 symbols, in the order of their times, which all differ."""
    for name, price in (("trades", "price"), ("quotes", "bid")):
        times = moments(np.cumsum(rng.integers(1, 2 * 86_400 * 10**6 // rows, rows)), "%Y-%m-%d %H:%M:%S%.6f")
        symbols = pick(rng, [f"S{n}" for n in range(500)], rows)
        save(folder, name, symbol=symbols, **{f"{name[:-1]}d_at": times, price: amounts(rng, rows)})


def make(work: Path, scale: float) -> Path:
    """Makes the tables, unless they are there, and returns their folder. At scale 1 most have 4 million rows."""

    def write_all(folder: Path) -> None:
        write_tpch(folder, scale)
        rng = np.random.default_rng(1)
        for write in (write_addresses, write_shop, write_emails, write_uuids, write_market):
            write(folder, rng, int(4_000_000 * scale))

    return made_once(work / f"ordinary-{scale}", write_all)
