"""TPC-H's queries 3, 5 and 10 with its validation parameters, each as a job and as SQL.

Joins run in the order written. So each job starts from `lineitem`, which is never held, and joins it with a query that
has already thinned out the orders.
"""

TABLES = ["lineitem", "orders", "customer", "supplier", "nation", "region"]
REVENUE = "sum(l_extendedprice * (1 - l_discount))"
REVENUE_COLUMN = {"expr": REVENUE, "as": "revenue"}
MOST_REVENUE = {"column": "revenue", "desc": True}


def on(left: str, right: str) -> list[dict[str, str]]:
    return [{"left": left, "right": right}]


def ordered_within(start: str, end: str) -> str:
    return f"o_orderdate >= DATE '{start}' AND o_orderdate < DATE '{end}'"


Q3_ORDERS = {
    "from": {"dataset": "orders", "where": "o_orderdate < DATE '1995-03-15'"},
    "joins": [
        {
            "dataset": "customer",
            "where": "c_mktsegment = 'BUILDING'",
            "type": "semi",
            "on": on("o_custkey", "c_custkey"),
        }
    ],
}
Q3 = {
    "from": "lineitem",
    "joins": [{"query": Q3_ORDERS, "as": "o", "on": on("l_orderkey", "o_orderkey")}],
    "where": "l_shipdate > DATE '1995-03-15'",
    "group_by": ["l_orderkey", "o_orderdate", "o_shippriority"],
    "select": ["l_orderkey", REVENUE_COLUMN, "o_orderdate", "o_shippriority"],
    "order_by": [MOST_REVENUE, "o_orderdate"],
    "limit": 10,
}
Q3_SQL = f"""SELECT l_orderkey, {REVENUE} AS revenue, o_orderdate, o_shippriority
    FROM customer JOIN orders ON c_custkey = o_custkey JOIN lineitem ON l_orderkey = o_orderkey
    WHERE c_mktsegment = 'BUILDING' AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
    GROUP BY ALL ORDER BY revenue DESC, o_orderdate LIMIT 10"""

Q5_CUSTOMERS = {
    "from": "customer",
    "joins": [
        {"dataset": "nation", "on": on("c_nationkey", "n_nationkey")},
        {"dataset": "region", "where": "r_name = 'ASIA'", "on": on("n_regionkey", "r_regionkey")},
    ],
}
Q5_ORDERS = {
    "from": {"dataset": "orders", "where": ordered_within("1994-01-01", "1995-01-01")},
    "joins": [{"query": Q5_CUSTOMERS, "as": "c", "on": on("o_custkey", "c_custkey")}],
}
Q5 = {
    "from": "lineitem",
    "joins": [
        {"query": Q5_ORDERS, "as": "o", "on": on("l_orderkey", "o_orderkey")},
        {"dataset": "supplier", "on": on("l_suppkey", "s_suppkey"), "condition": "c_nationkey = s_nationkey"},
    ],
    "group_by": ["n_name"],
    "select": ["n_name", REVENUE_COLUMN],
    "order_by": [MOST_REVENUE],
}
Q5_SQL = f"""SELECT n_name, {REVENUE} AS revenue
    FROM customer JOIN orders ON c_custkey = o_custkey JOIN lineitem ON l_orderkey = o_orderkey
        JOIN supplier ON l_suppkey = s_suppkey AND c_nationkey = s_nationkey
        JOIN nation ON s_nationkey = n_nationkey JOIN region ON n_regionkey = r_regionkey
    WHERE r_name = 'ASIA' AND {ordered_within("1994-01-01", "1995-01-01")}
    GROUP BY ALL ORDER BY revenue DESC"""

Q10_LOSSES = {
    "from": "lineitem",
    "joins": [
        {"dataset": "orders", "where": ordered_within("1993-10-01", "1994-01-01"), "on": on("l_orderkey", "o_orderkey")}
    ],
    "where": "l_returnflag = 'R'",
    "group_by": ["o_custkey"],
    "select": ["o_custkey", REVENUE_COLUMN],
}
Q10 = {
    "from": "customer",
    "joins": [
        {"query": Q10_LOSSES, "as": "lost", "on": on("c_custkey", "o_custkey")},
        {"dataset": "nation", "on": on("c_nationkey", "n_nationkey")},
    ],
    "select": ["c_custkey", "c_name", "revenue", "c_acctbal", "n_name", "c_address", "c_phone", "c_comment"],
    "order_by": [MOST_REVENUE],
    "limit": 20,
}
Q10_SQL = f"""SELECT c_custkey, c_name, {REVENUE} AS revenue, c_acctbal, n_name, c_address, c_phone, c_comment
    FROM customer JOIN orders ON c_custkey = o_custkey JOIN lineitem ON l_orderkey = o_orderkey
        JOIN nation ON c_nationkey = n_nationkey
    WHERE {ordered_within("1993-10-01", "1994-01-01")} AND l_returnflag = 'R'
    GROUP BY ALL ORDER BY revenue DESC LIMIT 20"""

QUERIES: dict[str, tuple[object, str]] = {"Q3": (Q3, Q3_SQL), "Q5": (Q5, Q5_SQL), "Q10": (Q10, Q10_SQL)}
