"""Random expressions of a given type, which cannot fail and keep clear of the departures in docs/expressions.md."""

import random
import re
from dataclasses import dataclass, replace

from .shrinking import marked, plain
from .tables import BOOLEAN, DATE, DECIMAL, INTEGER, KEY, TEXT, TYPES, VALUES

COMPARISONS = ["=", "<>", "<", "<=", ">", ">="]
SIMPLEST = {INTEGER: "1", DECIMAL: "1.5", TEXT: "'a'", DATE: "DATE '2024-02-29'", BOOLEAN: "true"}

# In a form, {T} is an expression of the type that is asked for, and {i} or {s} one of the type with that column name.
OPERANDS = {"i": INTEGER, "n": DECIMAL, "s": TEXT, "d": DATE, "b": BOOLEAN}
ANY_TYPE = [
    "coalesce({T}, {T})",
    "nullif({T}, {T})",
    "greatest({T}, {T})",
    "CASE WHEN {b} THEN {T} END",
    "CASE WHEN {b} THEN {T} ELSE {T} END",
    "CASE {i} WHEN 1 THEN {T} WHEN 2 THEN NULL ELSE {T} END",
]
FORMS = {
    INTEGER: [
        "({i} + {i})",
        "({i} - {i})",
        "({i} * 2)",
        "({i} / 2)",
        "({i} % 3)",
        "(6 / nullif({i}, 0))",
        "abs({i})",
        "length({s})",
        "({d} - {d})",
    ],
    DECIMAL: ["({n} + {n})", "({n} - {i})", "({n} * 2)", "round({n}, 1)", "({i} * 0.5)", "EXTRACT(month FROM {d})"],
    TEXT: ["({s} || {s})", "upper({s})", "left({s}, 1)", "concat({s}, {i})", "CAST({i} AS text)"],
    DATE: ["({d} + 1)", "({d} - 60)"],
    BOOLEAN: [
        "({b} AND {b})",
        "({b} OR {b})",
        "({b} OR {b})",
        "(NOT {b})",
        "({b} IS NOT TRUE)",
        "({b} IS NULL)",
        "({s} LIKE 'a%')",
        "({i} BETWEEN {i} AND {i})",
        "({i} IN (1, 2, {i}))",
        "({s} NOT IN ('a', {s}))",
    ],
}


@dataclass(frozen=True)
class Column:
    sql: str
    type: str
    name: str = ""
    is_plain: bool = True
    """It means the same in a subquery, as an aggregate or a name without its table does not."""


@dataclass(frozen=True)
class Scope:
    own: tuple[Column, ...] = ()
    outer: tuple[Column, ...] = ()
    rows: float = 1
    """About how often PostgreSQL evaluates an expression here, over all runs of its query."""
    depth: int = 3
    """The levels of queries that may still stand within this one."""
    named: tuple = ()
    """The queries of WITH."""
    is_large: bool = False
    """FROM joins the large tables."""

    def inner(self):
        """For a subquery that may read these columns."""
        outer = self.outer + tuple(column for column in self.own if column.is_plain)
        return Scope((), outer, self.rows, self.depth - 1, self.named)

    def without_subqueries(self):
        return replace(self, depth=0)


def of_type(columns, type):
    return [column for column in columns if column.type == type]


def spelled(value, type):
    return {TEXT: f"'{value}'", DATE: f"DATE '{value}'"}.get(type, str(value).lower())


class Expressions:
    """A subclass gives the subqueries: `may_nest`, `scalar_subquery` and `subquery_test`."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def chance(self, share):
        return self.rng.random() < share

    def pick(self, *choices):
        return self.rng.choice(choices)

    def some(self, choices, most):
        return self.rng.sample(choices, min(len(choices), self.rng.randint(1, most)))

    def types(self, most):
        return self.rng.choices(TYPES, [5, 2, 2, 1, 1], k=self.rng.randint(1, most))

    def type(self):
        return self.types(1)[0]

    def direction(self):
        return self.pick("", "", " ASC", " DESC", " DESC") + self.pick("", "", " NULLS FIRST", " NULLS LAST")

    def ordering(self, keys):
        return ", ".join(f"{key}{marked(self.direction())}" for key in keys)

    def literal(self, type):
        return f"CAST(NULL AS {type})" if self.chance(0.06) else spelled(self.pick(*VALUES[type]), type)

    def leaf(self, scope, type):
        own, outer = of_type(scope.own, type), of_type(scope.outer, type)
        columns = outer if outer and (not own or self.chance(0.2)) else own
        return self.pick(*columns).sql if columns and self.chance(0.85) else self.literal(type)

    def expression(self, scope, type, size=2):
        if type == KEY:
            return self.pick(*of_type(scope.own, KEY)).sql
        if type == BOOLEAN and size and self.chance(0.7):
            return self.condition(scope, size)
        if self.chance(0.08) and self.may_nest(scope):
            sql = self.scalar_subquery(scope, type)
        elif size and self.chance(0.35):
            sql = self.form(scope, type, size)
        else:
            # Integers stand among decimals too, so that the two meet in keys, unions and conditionals.
            sql = self.leaf(scope, INTEGER if type == DECIMAL and self.chance(0.1) else type)
        return marked(sql, SIMPLEST[type])

    def form(self, scope, type, size):
        form = self.pick(*(ANY_TYPE if self.chance(0.1 if type == BOOLEAN else 0.4) else FORMS[type]))
        return re.sub("{(.)}", lambda hole: self.expression(scope, OPERANDS.get(hole[1], type), size - 1), form)

    def condition(self, scope, size=2):
        type = self.pick(*scope.own).type if scope.own else self.type()
        type = INTEGER if type == KEY else type
        if self.chance(0.3) and self.may_nest(scope):
            sql = self.subquery_test(scope)
        elif size > 1 and self.chance(0.3):
            sql = self.form(scope, BOOLEAN, size)
        elif self.chance(0.15):
            sql = f"({self.leaf(scope, type)} IS {self.pick('NULL', 'NOT NULL', 'NOT NULL')})"
        elif (integers := of_type(scope.own, INTEGER)) and self.chance(0.05):
            # The division fails wherever a rewrite takes it from behind its guard.
            divisor = self.pick(*integers).sql
            sql = f"CASE WHEN {divisor} <> 0 THEN 6 / {divisor} > 2 END"
        else:
            comparison = self.pick(*COMPARISONS, "<>", "<=", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM")
            left = self.of_rows(scope, type, size - 1) if scope.own else self.leaf(scope, type)
            right = self.expression(scope, type, size - 1)
            sql = f"({left} {comparison} {self.literal(type) if plain(right) == left else right})"
        return marked(sql, SIMPLEST[BOOLEAN])

    def link(self, left, right, comparisons=("=",)):
        """A comparison of a column of each, where they have comparable ones."""
        numbers = {INTEGER, DECIMAL}
        pairs = [(a, b) for a in left for b in right if a.type == b.type != KEY or {a.type, b.type} == numbers]
        if not pairs:
            return None
        sides = self.rng.sample([column.sql for column in self.pick(*pairs)], 2)
        return f"{sides[0]} {self.pick(*comparisons)} {sides[1]}"

    def of_rows(self, scope, type, size=1):
        """It reads a column of this query. An aggregate of outer columns alone would belong to the outer query."""
        if not (columns := of_type(scope.own, type)):
            values = [spelled(value, type) for value in self.rng.sample(VALUES[type], 2)]
            return f"CASE WHEN {self.pick(*scope.own).sql} IS NULL THEN {values[0]} ELSE {values[1]} END"
        column = self.pick(*columns).sql
        if not size or self.chance(0.75):
            return column
        if self.chance(0.3):
            return marked(f"CASE WHEN {self.condition(scope, 1)} THEN {column} END", column)
        other = self.expression(scope, type, 1)
        is_sum = type in (INTEGER, DECIMAL) and self.chance(0.6)
        return marked(f"({column} + {other})" if is_sum else f"coalesce({column}, {other})", column)
