"""Random FROM clauses, of a size that is quick to run in any order."""

import itertools
from collections import Counter
from dataclasses import dataclass, replace

from . import tables
from .aggregates import Aggregates
from .expressions import COMPARISONS, Column, of_type
from .shrinking import marked
from .tables import EMPTY, INTEGER, KEY, LARGE, NAMES, SMALL, TEXT

OUTER_JOINS = ["LEFT JOIN", "LEFT JOIN", "LEFT OUTER JOIN", "RIGHT JOIN", "FULL JOIN"]
JOINS = ["JOIN", "JOIN", "JOIN", "INNER JOIN", *OUTER_JOINS]
# No further small table is joined to more rows than this, counted over all runs of a subquery.
JOINED_ROWS = 150


@dataclass(frozen=True)
class Query:
    """Or a table, whose SQL is its name."""

    sql: str
    columns: dict[str, str]
    rows: float


@dataclass(frozen=True)
class Source:
    sql: str
    columns: tuple[Column, ...]
    rows: float
    conditions: tuple[str, ...] = ()
    """WHERE must have these."""


def names_for(types):
    """Types by name: i, i2, s."""
    names, counts = {}, Counter()
    for type in types:
        counts[type] += 1
        names[NAMES[type] + (str(counts[type]) if counts[type] > 1 else "")] = type
    return names


def stored(name):
    return Query(name, tables.columns(name), max(tables.ROWS[name], 1))


class Sources(Aggregates):
    """A subclass gives `query` and `ranked`."""

    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = itertools.count(1)

    def aliased(self, query, lists_names=False):
        alias = f"x{next(self.numbers)}"
        columns = tuple(Column(f"{alias}.{name}", type, name) for name, type in query.columns.items())
        names = f"({', '.join(query.columns)})" if lists_names else ""
        return Source(f"{query.sql} {self.pick('', 'AS ')}{alias}{names}", columns, query.rows)

    def table_types(self, scope):
        return [KEY] * scope.is_large + [INTEGER, *self.types(3)]

    def values(self, scope, types):
        def cell(type, row):
            return "NULL" if row and self.chance(0.15) else self.leaf(scope, type)

        rows = (", ".join(cell(type, row) for type in types) for row in range(self.rng.randint(1, 4)))
        return Query(f"VALUES {', '.join(f'({row})' for row in rows)}", names_for(types), 3)

    def derived(self, query, lists_names=False):
        return self.aliased(replace(query, sql=f"({query.sql})"), lists_names or self.chance(0.2))

    def table(self, scope):
        named = [query for query in scope.named if (KEY in query.columns.values()) == scope.is_large]
        if named and self.chance(0.6):
            return self.aliased(self.pick(*named))
        if self.chance(0.25) and self.may_nest(scope):
            inner = replace(scope, depth=scope.depth - 1)
            if self.chance(0.15):
                source = self.derived(self.ranked(inner, self.table_types(scope)))
                best = f"{source.columns[-1].sql} {self.pick('= 1', '<= 2', '< 3', '= 2', '> 1')}"
                return replace(source, conditions=(marked(best, "true"),))
            return self.derived(self.query(inner, self.table_types(scope)))
        if not scope.is_large and self.chance(0.06):
            return self.derived(self.values(scope, self.table_types(scope)), lists_names=True)
        return self.aliased(stored(self.pick(*(LARGE if scope.is_large else EMPTY if self.chance(0.04) else SMALL))))

    def lateral(self, scope, before):
        """Nothing where the query has enough subqueries."""
        beside = replace(scope, own=before.columns, rows=scope.rows * before.rows)
        if self.chance(0.6):
            if not self.may_nest(beside):
                return None
            source = self.derived(self.query(beside.inner(), self.types(3)))
            return replace(source, sql=f"LATERAL {source.sql}")
        type, counts = self.type(), self.chance(0.4)
        call = f"unnest({self.array(beside, type)}){' WITH ORDINALITY' * counts}"
        return self.aliased(Query(call, names_for([type] + [INTEGER] * counts), 2), lists_names=True)

    def array(self, scope, type):
        if type == TEXT and self.chance(0.6):
            return f"string_to_array({self.leaf(scope, TEXT)}, ' ')"
        items = f"ARRAY[{', '.join(self.leaf(scope, type) for _ in range(self.rng.randint(1, 3)))}]"
        return f"CASE WHEN {self.leaf(scope, tables.BOOLEAN)} THEN {items} END" if self.chance(0.3) else items

    def key_link(self, left, right):
        return f"{self.pick(*of_type(left, KEY)).sql} = {self.pick(*of_type(right, KEY)).sql}"

    def on(self, scope, kind, left, right):
        """The conditions, and how many rows they leave."""
        pairs = left.rows * right.rows
        if scope.is_large and of_type(right.columns, KEY):
            links, rows = [self.key_link(left.columns, right.columns)], max(left.rows, right.rows)
        elif kind == "FULL JOIN":
            # PostgreSQL has no full join without an equality.
            links, rows = [self.link(left.columns, right.columns)], pairs / 4
        else:
            others = [*COMPARISONS, "IS NOT DISTINCT FROM"]
            link = self.link(left.columns, right.columns, ["="] if self.chance(0.65) else others)
            links, rows = [marked(link, "true")] if link and self.chance(0.9) else [], pairs / 3
        if self.chance(0.3) or not links:
            both = replace(scope, own=left.columns + right.columns, rows=scope.rows * rows)
            # A subquery in the ON of an outer join may read only one side.
            one = replace(both, own=self.pick(left, right).columns)
            links.append(self.condition(self.pick(one, both.without_subqueries()) if kind in OUTER_JOINS else both))
        return links, max(rows, left.rows, right.rows)

    def joined(self, scope, left, before):
        """`before` has all the columns that a lateral item may read."""
        kind = self.pick(*JOINS)
        if self.chance(0.2) and (right := self.lateral(scope, before)):
            kind = self.pick("JOIN", "LEFT JOIN", "CROSS JOIN")
            links, rows = self.on(scope, kind, left, right) if self.chance(0.3) else (["true"], left.rows * right.rows)
        else:
            right = self.table(scope)
            if self.chance(0.12) and (scope.is_large or scope.rows * left.rows * right.rows < JOINED_ROWS):
                right = self.joined(scope, right, right)
                right = replace(right, sql=f"({right.sql})")
            if not scope.is_large and (self.chance(0.06) or not self.link(left.columns, right.columns)):
                kind = "CROSS JOIN"
            links, rows = self.on(scope, kind, left, right)
        on = "" if kind == "CROSS JOIN" else f" ON {' AND '.join(links)}"
        rows = rows if on else left.rows * right.rows
        sql = left.sql + marked(f" {kind} {right.sql}{on}")
        return Source(sql, left.columns + right.columns, rows, left.conditions + right.conditions)

    def joined_by_name(self, scope):
        """With USING or NATURAL. Its columns are those of `*`, and the second value has those of each table."""
        left = self.table(scope)
        qualified = left.columns
        for _ in range(self.pick(1, 1, 2)):
            right, counts = self.table(scope), Counter(column.name for column in left.columns)
            common = [column for column in left.columns if column.name in (own.name for own in right.columns)]
            single = [column for column in common if counts[column.name] == 1]
            needed = of_type(single, KEY)[:1]
            if not (needed if scope.is_large else single):
                break
            if single == common and self.chance(0.25):
                keys, sql = common, f"NATURAL {self.pick(*JOINS)} {right.sql}"
            else:
                keys = list(dict.fromkeys(needed + self.some(single, 2)))
                sql = f"{self.pick(*JOINS)} {right.sql} USING ({', '.join(key.name for key in keys)})"
            merged = tuple(Column(key.name, key.type, key.name, is_plain=False) for key in keys)
            others = (column for column in left.columns + right.columns if column.name not in (k.name for k in keys))
            rows = max(left.rows, right.rows) * (1 if scope.is_large else 2)
            left, qualified = Source(f"{left.sql} {sql}", (*merged, *others), rows), qualified + right.columns
        return left, qualified

    def source(self, scope):
        if of_type(scope.outer, KEY) and scope.rows > JOINED_ROWS:
            source = self.aliased(stored(self.pick(*LARGE)))
            return replace(source, rows=1.5, conditions=(self.key_link(scope.outer, source.columns),))
        if scope.rows * 10 < JOINED_ROWS and self.chance(0.15):
            item, qualified = self.joined_by_name(scope)
            if item.columns == qualified or self.chance(0.6):
                counts = Counter(column.name for column in item.columns)
                merged = [column for column in item.columns if not column.is_plain and counts[column.name] == 1]
                return replace(item, columns=(*merged, *qualified))
            columns = names_for(column.type for column in item.columns)
            sql = self.pick(f"({item.sql})", f"(SELECT * FROM {item.sql})")
            item = self.aliased(Query(sql, columns, item.rows), lists_names=True)
        else:
            item = self.table(scope)
        return self.with_joins(scope, item)

    def with_joins(self, scope, item):
        """A comma binds less tightly than JOIN, so an ON reads only the item that it stands in."""
        earlier = Source("", (), 1)
        is_outermost = not scope.outer and scope.depth > 2
        for _ in range(self.pick(0, 1, 1, 2, 2, 3) if is_outermost else self.pick(0, 0, 0, 1, 1, 2)):
            whole = self.listed(earlier, item)
            if scope.rows * whole.rows > (20_000 if scope.is_large else JOINED_ROWS):
                break
            if self.chance(0.7) and (not scope.is_large or of_type(item.columns, KEY)):
                item = self.joined(scope, item, whole)
            elif self.chance(0.25) and (lateral := self.lateral(scope, whole)):
                earlier, item = whole, lateral
            else:
                item = self.table(scope)
                links, rows = self.on(scope, "JOIN", whole, item)
                earlier = replace(whole, rows=rows / item.rows, conditions=(*whole.conditions, *links))
        return self.listed(earlier, item)

    def listed(self, earlier, item):
        sql = f"{earlier.sql}, {item.sql}" if earlier.sql else item.sql
        return Source(
            sql, earlier.columns + item.columns, earlier.rows * item.rows, earlier.conditions + item.conditions
        )
