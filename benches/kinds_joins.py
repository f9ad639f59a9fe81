"""Sixteen kinds of work other than copying joined rows from text to text, picked for being hard on joind."""

from pathlib import Path

import polars as pl
from polars import col

from workload import Join, Reader, computed, descending, on

USERS = {"dataset": "users", "on": "user_id"}
PRODUCTS = {"dataset": "products", "on": "product"}
SECOND_HOP = {"dataset": "edges", "as": "b", "on": on("a.dst", "src")}
PRICE = "CASE WHEN status = 'refunded' THEN -cents ELSE cents END"
PATTERN = r"^(late|broken) \w+ #\d*77$"


def scan_export(path: Path) -> pl.LazyFrame:
    frame = pl.scan_csv(path, separator=";", decimal_comma=True)
    return frame.with_columns(col("day").str.to_date("%d.%m.%Y"))


def two_hops(edges: pl.LazyFrame) -> pl.LazyFrame:
    return edges.join(edges, left_on="dst", right_on="src")


def monthly(ledger: pl.LazyFrame, products: pl.LazyFrame) -> pl.LazyFrame:
    price = pl.when(col("status") == "refunded").then(-col("cents")).otherwise("cents")
    groups = ledger.join(products, on="product").group_by(col("booked").dt.truncate("1mo"), "brand")
    return groups.agg(net=price.sum(), heaviest=col("weight").max())


KINDS = {
    "few-keys": Join(
        ["ledger.parquet", "wanted.csv"],
        {"joins": [{"dataset": "wanted", "on": "id"}]},
        "FROM ledger JOIN wanted USING (id)",
        lambda ledger, wanted: ledger.join(wanted, on="id"),
    ),
    "two-hops": Join(
        ["edges.csv"],
        {
            "from": {"dataset": "edges", "as": "a"},
            "joins": [SECOND_HOP],
            "group_by": ["a.src"],
            "select": ["a.src", *computed(paths="count(*)")],
        },
        "SELECT a.src, count(*) FROM edges a JOIN edges b ON a.dst = b.src GROUP BY ALL",
        lambda edges: two_hops(edges).group_by("src").len(),
    ),
    "few-columns": Join(
        ["survey.parquet", "users.csv"],
        {"joins": [USERS], "select": ["user_id", "q7", "q70", "city"]},
        "SELECT user_id, q7, q70, city FROM survey JOIN users USING (user_id)",
        lambda survey, users: survey.join(users, on="user_id").select("user_id", "q7", "q70", "city"),
    ),
    "european": Join(
        ["export.csv", "users.csv"],
        {"joins": [USERS]},
        "FROM export JOIN users USING (user_id)",
        lambda export, users: export.join(users, on="user_id"),
        readers={"export.csv": Reader("delim = ';', decimal_separator = ',', dateformat = '%d.%m.%Y'", scan_export)},
    ),
    "count-distinct": Join(
        ["sales.csv", "users.csv"],
        {
            "joins": [USERS],
            "group_by": ["shop"],
            "select": ["shop", *computed(total="sum(amount)", products="count(DISTINCT product)")],
        },
        "SELECT shop, sum(amount), count(DISTINCT product) FROM sales JOIN users USING (user_id) GROUP BY ALL",
        lambda sales, users: (
            sales.join(users, on="user_id").group_by("shop").agg(col("amount").sum(), col("product").n_unique())
        ),
    ),
    "uuid-parquet": Join(
        ["payments.parquet", "settlements.parquet"],
        {"joins": [{"dataset": "settlements", "on": "id"}]},
        "FROM payments JOIN settlements USING (id)",
        lambda payments, settlements: payments.join(settlements, on="id"),
        output="parquet",
    ),
    "top-100": Join(
        ["ledger.parquet", "users.csv"],
        {"joins": [USERS], "order_by": [descending("cents"), "id"], "limit": 100},
        "FROM ledger JOIN users USING (user_id) ORDER BY cents DESC, id LIMIT 100",
        lambda ledger, users: ledger.join(users, on="user_id").sort("cents", "id", descending=[True, False]).head(100),
        is_sorted=True,
    ),
    "small-left": Join(
        ["scattered.csv", "ledger.parquet"],
        {"joins": [{"dataset": "ledger", "type": "left", "on": "id"}], "select": ["id", "cents", "note"]},
        "SELECT id, cents, note FROM scattered LEFT JOIN ledger USING (id)",
        lambda scattered, ledger: scattered.join(ledger, on="id", how="left").select("id", "cents", "note"),
    ),
    "latest": Join(
        ["users.csv", "ledger.parquet"],
        {
            "joins": [{"dataset": "ledger", "on": "user_id", "multiple": "first", "order_by": [descending("id")]}],
            "select": ["email", "id", "cents"],
        },
        "SELECT email, id, cents FROM users JOIN "
        "(SELECT user_id, max(id) AS id, arg_max(cents, id) AS cents FROM ledger GROUP BY ALL) USING (user_id)",
        lambda users, ledger: users.join(
            ledger.group_by("user_id").agg(col("id").max(), col("cents").max_by("id")), on="user_id"
        ).select("email", "id", "cents"),
    ),
    "monthly": Join(
        ["ledger.parquet", "products.csv"],
        {
            "joins": [PRODUCTS],
            "group_by": [*computed(month="date_trunc('month', booked)"), "brand"],
            "select": ["month", "brand", *computed(net=f"sum({PRICE})", heaviest="max(weight)")],
        },
        f"SELECT date_trunc('month', booked), brand, sum({PRICE}), max(weight) "
        "FROM ledger JOIN products USING (product) GROUP BY ALL",
        monthly,
    ),
    "pattern": Join(
        ["ledger.parquet", "users.csv"],
        {"joins": [USERS], "where": f"regexp_like(note, '{PATTERN}')", "select": ["id", "email", "note"]},
        f"SELECT id, email, note FROM ledger JOIN users USING (user_id) WHERE regexp_matches(note, '{PATTERN}')",
        lambda ledger, users: (
            ledger.filter(col("note").str.contains(PATTERN)).join(users, on="user_id").select("id", "email", "note")
        ),
    ),
    "text-keys": Join(
        ["ledger.parquet"],
        {
            "group_by": computed(word="upper(split_part(note, ' ', 1))"),
            "select": ["word", *computed(last="max(note)", chars="sum(length(note))")],
        },
        "SELECT upper(split_part(note, ' ', 1)), max(note), sum(length(note)) FROM ledger GROUP BY ALL",
        lambda ledger: ledger.group_by(word=col("note").str.split(" ").list.first().str.to_uppercase()).agg(
            last=col("note").max(), chars=col("note").str.len_chars().sum()
        ),
    ),
    "distinct": Join(
        ["ledger.parquet", "users.csv"],
        {"joins": [USERS], "select": ["city", "status", "product"], "distinct": True},
        "SELECT DISTINCT city, status, product FROM ledger JOIN users USING (user_id)",
        lambda ledger, users: ledger.join(users, on="user_id").select("city", "status", "product").unique(),
    ),
    "lapsed": Join(
        ["users.csv", "ledger.parquet"],
        {"joins": [{"dataset": "ledger", "type": "anti", "on": "user_id", "where": "booked >= DATE '2025-12-01'"}]},
        "FROM users ANTI JOIN (FROM ledger WHERE booked >= DATE '2025-12-01') USING (user_id)",
        lambda users, ledger: users.join(
            ledger.filter(col("booked") >= pl.datetime(2025, 12, 1)), on="user_id", how="anti"
        ),
    ),
    "triangles": Join(
        ["edges.csv"],
        {
            "from": {"dataset": "edges", "as": "a", "where": "src < dst"},
            "joins": [
                SECOND_HOP | {"where": "src < dst"},
                {"dataset": "edges", "as": "c", "on": on("b.dst", "src") + on("a.src", "dst")},
            ],
            "group_by": [],
            "select": computed(triangles="count(*)"),
        },
        "SELECT count(*) FROM edges a JOIN edges b ON a.dst = b.src JOIN edges c ON b.dst = c.src AND a.src = c.dst "
        "WHERE a.src < a.dst AND b.src < b.dst",
        lambda edges: (
            two_hops(edges.filter(col("src") < col("dst")))
            .join(edges, left_on=["dst_right", "src"], right_on=["src", "dst"])
            .select(pl.len())
        ),
    ),
    "lists": Join(
        ["baskets.parquet", "products.csv"],
        {
            "from": {"dataset": "baskets", "unnest": {"column": "items", "as": "product"}},
            "joins": [PRODUCTS],
            "group_by": ["basket"],
            "select": ["basket", *computed(total="sum(weight)")],
        },
        "SELECT basket, sum(weight) FROM (SELECT basket, unnest(items) AS product FROM baskets) "
        "JOIN products USING (product) GROUP BY ALL",
        lambda baskets, products: (
            baskets.explode("items")
            .join(products, left_on="items", right_on="product")
            .group_by("basket")
            .agg(col("weight").sum())
        ),
    ),
}
