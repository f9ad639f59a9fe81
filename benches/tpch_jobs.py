"""TPC-H's queries 3, 5, 9 and 10 with its validation parameters, as SQL and as flat jobs in several orders of joins.

A job has all its filters in its one `where`, so that the order of its joins is the only choice that its author made.
"""

from dataclasses import dataclass
from itertools import pairwise

from workload import computed, descending

# Each table by the prefix of its columns.
TABLES = {
    "l": "lineitem",
    "o": "orders",
    "c": "customer",
    "s": "supplier",
    "p": "part",
    "ps": "partsupp",
    "n": "nation",
    "r": "region",
}
REVENUE = "l_extendedprice * (1 - l_discount)"


def prefix(column: str) -> str:
    return column.partition("_")[0]


@dataclass(frozen=True)
class Query:
    orders: list[str]
    """Each names the tables by their prefixes. None needs a cross join, or joins many rows to many."""
    keys: list[list[str]]
    """The columns of each list are all equal."""
    where: str
    select: dict[str, str]
    """Expressions by their names. All but the sums are the keys of the groups."""
    order_by: list[str]
    limit: int | None = None

    def job(self, order: str) -> dict[str, object]:
        first, *others = tables = order.split()
        joins = [{"dataset": TABLES[table], "on": self.on(tables[:n], table)} for n, table in enumerate(others, 1)]
        keys = {name: expression for name, expression in self.select.items() if not expression.startswith("sum(")}
        return {
            "from": TABLES[first],
            "joins": joins,
            "where": self.where,
            "group_by": [name if name == key else {"expr": key, "as": name} for name, key in keys.items()],
            "select": [name if name in keys else computed(**{name: e})[0] for name, e in self.select.items()],
            "order_by": [descending(key.split()[0]) if key.endswith(" DESC") else key for key in self.order_by],
        } | ({"limit": self.limit} if self.limit else {})

    def on(self, joined: list[str], table: str) -> list[dict[str, str]]:
        pairs = []
        for columns in self.keys:
            left = [column for column in columns if prefix(column) in joined]
            pairs += [{"left": left[0], "right": column} for column in columns if left and prefix(column) == table]
        return pairs

    def sql(self) -> str:
        select = ", ".join(f"{expression} AS {name}" for name, expression in self.select.items())
        tables = ", ".join(TABLES[table] for table in self.orders[0].split())
        equalities = " AND ".join(f"{left} = {right}" for columns in self.keys for left, right in pairwise(columns))
        ending = f"ORDER BY {', '.join(self.order_by)}" + (f" LIMIT {self.limit}" if self.limit else "")
        return f"SELECT {select} FROM {tables} WHERE {equalities} AND {self.where} GROUP BY ALL {ending}"


def plain(*columns: str) -> dict[str, str]:
    return {column: column for column in columns}


def ordered_within(start: str, end: str) -> str:
    return f"o_orderdate >= DATE '{start}' AND o_orderdate < DATE '{end}'"


CUSTKEY, ORDERKEY = ["c_custkey", "o_custkey"], ["l_orderkey", "o_orderkey"]
QUERIES = {
    # Only four orders of its three tables need no cross join.
    "Q3": Query(
        ["c o l", "o c l", "o l c", "l o c"],
        [CUSTKEY, ORDERKEY],
        "c_mktsegment = 'BUILDING' AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'",
        plain("l_orderkey") | {"revenue": f"sum({REVENUE})"} | plain("o_orderdate", "o_shippriority"),
        ["revenue DESC", "o_orderdate"],
        limit=10,
    ),
    "Q5": Query(
        ["c o l s n r", "l o c s n r", "l s n r o c", "o l s c n r", "r n c o l s", "s l o c n r"],
        [
            CUSTKEY,
            ORDERKEY,
            ["l_suppkey", "s_suppkey"],
            ["c_nationkey", "s_nationkey", "n_nationkey"],
            ["n_regionkey", "r_regionkey"],
        ],
        f"r_name = 'ASIA' AND {ordered_within('1994-01-01', '1995-01-01')}",
        plain("n_name") | {"revenue": f"sum({REVENUE})"},
        ["revenue DESC"],
    ),
    "Q9": Query(
        ["p l s ps o n", "l p ps s n o", "l o ps s n p", "o l s n ps p", "n s ps l o p", "ps p s n l o"],
        [
            ["s_suppkey", "l_suppkey", "ps_suppkey"],
            ["p_partkey", "l_partkey", "ps_partkey"],
            ORDERKEY,
            ["s_nationkey", "n_nationkey"],
        ],
        "p_name LIKE '%green%'",
        plain("n_name")
        | {"o_year": "EXTRACT(year FROM o_orderdate)", "profit": f"sum({REVENUE} - ps_supplycost * l_quantity)"},
        ["n_name", "o_year DESC"],
    ),
    "Q10": Query(
        ["c o l n", "n c o l", "o c n l", "o l c n", "l o c n", "c n o l"],
        [CUSTKEY, ORDERKEY, ["c_nationkey", "n_nationkey"]],
        f"{ordered_within('1993-10-01', '1994-01-01')} AND l_returnflag = 'R'",
        plain("c_custkey", "c_name")
        | {"revenue": f"sum({REVENUE})"}
        | plain("c_acctbal", "n_name", "c_address", "c_phone", "c_comment"),
        ["revenue DESC"],
        limit=20,
    ),
}
