"""Random aggregates and window functions, whose values do not depend on an order that SQL leaves open."""

from dataclasses import replace

from .expressions import SIMPLEST, Expressions, of_type
from .shrinking import marked
from .tables import BOOLEAN, DATE, DECIMAL, INTEGER, TEXT

SPREADS = ["stddev", "stddev_pop", "stddev_samp", "variance", "var_pop", "var_samp"]
RANKS = ["rank()", "dense_rank()"]
OFFSETS = {INTEGER: ["0", "1", "2"], DECIMAL: ["0.5", "1"], DATE: ["INTERVAL '1 day'", "INTERVAL '2 months'"]}
# PostgreSQL may compute each row's frame anew, so more rows than this get only short frames.
FEW_ROWS = 1_000


def rounded(sql):
    """For a quotient, a root or a float, whose last digits may differ."""
    return f"round(CAST({sql} AS numeric), 4)"


class Aggregates(Expressions):
    def filter(self, scope):
        """It may have no aggregate, even in a window function."""
        scope = replace(scope, own=tuple(column for column in scope.own if column.is_plain))
        return marked(f" FILTER (WHERE {self.of_rows(scope, BOOLEAN)})") if scope.own and self.chance(0.15) else ""

    def orderless_aggregate(self, scope, type, over=""):
        if type == INTEGER and self.chance(0.3):
            return f"count(*){self.filter(scope)}{over}"
        name, argument = self.pick("min", "max"), type
        if type == INTEGER and self.chance(0.5):
            name, argument = "count", self.type()
        elif type == DECIMAL and self.chance(0.85):
            name, argument = self.pick("sum", "sum", "avg", self.pick(*SPREADS)), self.pick(INTEGER, DECIMAL)
        elif type == BOOLEAN:
            name = self.pick("bool_and", "bool_or")
        distinct = marked("DISTINCT ") if not over and self.chance(0.2) else ""
        call = f"{name}({distinct}{self.of_rows(scope, argument)}){self.filter(scope)}{over}"
        return rounded(call) if name in ("avg", *SPREADS) else call

    def aggregate(self, scope, type):
        if self.chance(0.7):
            return self.orderless_aggregate(scope, type)
        value, fraction = self.of_rows(scope, type), self.pick("0", "0.25", "0.5", "0.9", "1")
        within = f"WITHIN GROUP (ORDER BY {value}{marked(self.direction())}){self.filter(scope)}"
        if type == DECIMAL and self.chance(0.6):
            return rounded(self.pick(f"percentile_cont({fraction}) {within}", f"median({value})"))
        if self.chance(0.2 if type == TEXT else 0.6):
            return f"{self.pick('mode()', f'percentile_disc({fraction})')} {within}"
        distinct = "DISTINCT " if self.chance(0.2) else ""
        order = self.ordering([value] if distinct else [self.of_rows(scope, self.type()), value])
        if type == TEXT and self.chance(0.8):
            return f"string_agg({distinct}{value}, ',' ORDER BY {order}){self.filter(scope)}"
        return f"(array_agg({distinct}{value} ORDER BY {order}){self.filter(scope)})[{self.pick(1, 2)}]"

    def partition(self, scope):
        keys = [column.sql for column in self.some(scope.own, 2)]
        return marked(f"PARTITION BY {', '.join(keys)} ") if self.chance(0.6) else ""

    def total_window(self, scope):
        """Only rows that are the same in all that the query reads are peers in it."""
        keys = [column.sql for column in self.rng.sample(scope.own, len(scope.own))]
        return f"{self.partition(scope)}ORDER BY {self.ordering(keys)}"

    def frame(self, scope, unit, offsets=("0", "1", "2", "3")):
        if self.chance(0.2) or (scope.rows > FEW_ROWS and unit != "ROWS"):
            return ""
        # In the order in which they may follow each other.
        bounds = ["UNBOUNDED PRECEDING", "{} PRECEDING", "CURRENT ROW", "{} FOLLOWING", "UNBOUNDED FOLLOWING"]
        allowed = [1, 2, 3] if scope.rows > FEW_ROWS else [0, 1, 2, 3, 4] if offsets else [0, 2, 4]
        start = self.pick(*(bound for bound in allowed if bound < 4))
        end = self.pick(*(bound for bound in allowed if bound >= max(start, 1)))
        first, last = (bounds[bound].format(self.pick(*offsets or [""])) for bound in (start, end))
        extent = first if end == 2 and self.chance(0.5) else f"BETWEEN {first} AND {last}"
        return marked(f" {unit} {extent}")

    def window_function(self, scope, type, total):
        """`total` is the query's one total window, or its name. Two could number equal rows in different ways."""
        call = self.by_peers(scope, type) if self.chance(0.5) else self.by_position(scope, type, total)
        return marked(call, SIMPLEST[type])

    def peers(self, scope):
        return f"{self.partition(scope)}ORDER BY {self.ordering(column.sql for column in self.some(scope.own, 2))}"

    def by_peers(self, scope, type):
        if type == INTEGER and self.chance(0.35):
            return f"{self.pick(*RANKS)} OVER ({self.peers(scope)})"
        if type == DECIMAL and self.chance(0.2):
            return rounded(f"{self.pick('percent_rank', 'cume_dist')}() OVER ({self.peers(scope)})")
        measured = [column for type in OFFSETS for column in of_type(scope.own, type)]
        if self.chance(0.2):
            window = self.partition(scope)
        elif measured and self.chance(0.5):
            key = self.pick(*measured)
            # A column of decimals may have only integers, whose offset PostgreSQL takes only as an integer.
            order = f"({key.sql} + 0.0)" if key.type == DECIMAL else key.sql
            frame = self.frame(scope, "RANGE", OFFSETS[key.type])
            window = f"{self.partition(scope)}ORDER BY {self.ordering([order])}{frame}"
        else:
            window = self.peers(scope) + self.pick(self.frame(scope, "GROUPS"), self.frame(scope, "RANGE", ()))
        return self.orderless_aggregate(scope, type, f" OVER ({window})")

    def by_position(self, scope, type, total):
        whole = total if total.isalnum() else f"({total})"
        if type == INTEGER and self.chance(0.3):
            return f"{self.pick('row_number()', 'row_number()', 'ntile(2)', 'ntile(5)')} OVER {whole}"
        value = self.of_rows(scope, type)
        if self.chance(0.3):
            rest = self.pick("", ", 2", ", 0", ", -1", f", 1, {self.leaf(scope, type)}")
            return f"{self.pick('lag', 'lead')}({value}{marked(rest)}) OVER {whole}"
        frame = self.pick(*[self.frame(scope, "ROWS")] * 3, self.frame(scope, "GROUPS"), self.frame(scope, "RANGE", ()))
        over = f" OVER ({total}{frame})"
        if type == TEXT and scope.rows <= FEW_ROWS and self.chance(0.3):
            return f"string_agg({value}, ','){over}"
        if self.chance(0.4):
            return self.pick(f"first_value({value})", f"last_value({value})", f"nth_value({value}, 2)") + over
        return self.orderless_aggregate(scope, type, over)
