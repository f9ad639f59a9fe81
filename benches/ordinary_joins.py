"""Ten ordinary joins, each as a job, as DuckDB's SQL, and for Polars."""

from dataclasses import replace
from datetime import date

import polars as pl

from workload import Join

TPCH_COLUMNS = ["l_orderkey", "l_quantity", "l_extendedprice", "o_orderdate", "c_name", "c_mktsegment"]
TPCH_FILTER = "o_orderdate >= DATE '1995-01-01' AND o_orderdate < DATE '1996-01-01'"


def tpch(lineitem: pl.LazyFrame, orders: pl.LazyFrame, customer: pl.LazyFrame) -> pl.LazyFrame:
    joined = lineitem.join(orders, left_on="l_orderkey", right_on="o_orderkey")
    joined = joined.join(customer, left_on="o_custkey", right_on="c_custkey")
    # From CSV the dates stay text, which is the quickest for Polars.
    is_text = orders.collect_schema()["o_orderdate"] == pl.String
    start, end = (pl.lit(str(day) if is_text else day) for day in (date(1995, 1, 1), date(1996, 1, 1)))
    return joined.filter(pl.col("o_orderdate").is_between(start, end, closed="left")).select(TPCH_COLUMNS)


def ranges(hits: pl.LazyFrame, known: pl.LazyFrame) -> pl.LazyFrame:
    """Polars' own inequality join is far slower than a sort and an as-of join, which suit ranges that do not overlap."""
    nearest = hits.sort("ip").join_asof(known.sort("first_ip"), left_on="ip", right_on="first_ip")
    return nearest.filter(pl.col("ip") <= pl.col("last_ip"))


def as_of(trades: pl.LazyFrame, quotes: pl.LazyFrame) -> pl.LazyFrame:
    trades = trades.with_columns(pl.col("traded_at").str.to_datetime())
    quotes = quotes.with_columns(pl.col("quoted_at").str.to_datetime())
    return trades.join_asof(quotes, left_on="traded_at", right_on="quoted_at", by="symbol", check_sortedness=False)


def with_users(file: str) -> Join:
    return Join(
        [file, "users.csv"],
        {"joins": [{"dataset": "users", "on": "user_id"}]},
        f"FROM {file.partition('.')[0]} JOIN users USING (user_id)",
        lambda left, users: left.join(users, on="user_id"),
    )


TPCH = Join(
    ["lineitem.parquet", "orders.parquet", "customer.parquet"],
    {
        "joins": [
            {"dataset": "orders", "on": [{"left": "l_orderkey", "right": "o_orderkey"}]},
            {"dataset": "customer", "on": [{"left": "o_custkey", "right": "c_custkey"}]},
        ],
        "where": TPCH_FILTER,
        "select": TPCH_COLUMNS,
    },
    f"SELECT {', '.join(TPCH_COLUMNS)} FROM lineitem JOIN orders ON l_orderkey = o_orderkey "
    f"JOIN customer ON o_custkey = c_custkey WHERE {TPCH_FILTER}",
    tpch,
)
SALES = with_users("sales.csv")
JOINS = {
    "tpch-parquet": TPCH,
    "tpch-csv": replace(TPCH, files=["lineitem.csv", "orders.csv", "customer.csv"]),
    "ranges": Join(
        ["hits.csv", "ranges.csv"],
        {"joins": [{"dataset": "ranges", "condition": "ip BETWEEN first_ip AND last_ip"}]},
        "FROM hits JOIN ranges ON ip BETWEEN first_ip AND last_ip",
        ranges,
    ),
    "json": with_users("events.jsonl"),
    "to-parquet": replace(SALES, output="parquet"),
    "gzip": with_users("sales.csv.gz"),
    "anti": Join(
        ["members.csv", "unsubscribed.csv"],
        {"joins": [{"dataset": "unsubscribed", "type": "anti", "on": "email"}]},
        "FROM members ANTI JOIN unsubscribed USING (email)",
        lambda members, unsubscribed: members.join(unsubscribed, on="email", how="anti"),
    ),
    "uuid": Join(
        ["payments.csv", "settlements.csv"],
        {"joins": [{"dataset": "settlements", "on": "id"}]},
        "FROM payments JOIN settlements USING (id)",
        lambda payments, settlements: payments.join(settlements, on="id"),
    ),
    "order-by": Join(
        SALES.files,
        {**SALES.spec, "order_by": ["day", {"column": "amount", "desc": True}]},
        f"{SALES.sql} ORDER BY day, amount DESC",
        lambda sales, users: SALES.polars(sales, users).sort("day", "amount", descending=[False, True]),
        is_sorted=True,
    ),
    "as-of": Join(
        ["trades.csv", "quotes.csv"],
        {
            "joins": [
                {
                    "dataset": "quotes",
                    "type": "left",
                    "on": "symbol",
                    "asof": {"left": "traded_at", "right": "quoted_at"},
                }
            ]
        },
        "SELECT trades.*, quoted_at, bid FROM trades ASOF LEFT JOIN quotes "
        "ON trades.symbol = quotes.symbol AND traded_at >= quoted_at",
        as_of,
    ),
}
