"""Random queries, each of which has one right result. Where an order matters, it is by all that the rows show."""

from dataclasses import replace

from .aggregates import RANKS
from .expressions import COMPARISONS, Column, Scope, of_type
from .shrinking import marked
from .sources import Query, Sources, names_for, stored
from .tables import INTEGER, KEY, SMALL

SET_OPERATORS = ["UNION", "UNION ALL", "UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]
# What is evaluated more often than this has no subquery, unless an index finds its rows.
SUBQUERY_RUNS = 2_000
# Only the statement's own ORDER BY starts a line.
ORDERED = "\nORDER BY"


def statement(seed, is_large):
    """With the marks of `shrinking`."""
    queries = Queries(seed)
    return queries.query(Scope(is_large=is_large), queries.types(4), order_by=ORDERED).sql


def clause(word, conditions):
    return f" {word} {' AND '.join(conditions)}" if conditions else ""


class Queries(Sources):
    def __init__(self, seed):
        super().__init__(seed)
        self.subqueries_left = self.pick(1, 2, 2, 3, 4, 6)

    def may_nest(self, scope):
        """Counts the subquery, if there may be one."""
        has_key = any(column.is_plain for column in of_type(scope.own + scope.outer, KEY))
        if scope.depth <= 0 or not self.subqueries_left or scope.rows > (30_000 if has_key else SUBQUERY_RUNS):
            return False
        self.subqueries_left -= 1
        return True

    def subquery_scope(self, scope):
        inner = scope.inner()
        return replace(inner, outer=()) if scope.rows < SUBQUERY_RUNS and self.chance(0.2) else inner

    def scalar_subquery(self, scope, type):
        inner = self.subquery_scope(scope)
        if self.chance(0.15) and scope.rows < SUBQUERY_RUNS:
            # Only the rows tell that this has one at most.
            source = self.aliased(stored(self.pick(*SMALL)))
            value = self.expression(replace(inner, own=source.columns), type)
            return f"(SELECT {value} FROM {source.sql} WHERE {source.columns[0].sql} = {self.leaf(inner, INTEGER)})"
        if self.chance(0.6):
            sql, rows = self.filtered(inner)
            having = [marked(f"count(*) {self.pick(*COMPARISONS)} 1", "true")] if self.chance(0.1) else []
            return f"(SELECT {self.aggregate(rows, type)}{sql}{clause('HAVING', having)})"
        offset = marked(" OFFSET 1") if self.chance(0.2) else ""
        return f"({self.body(inner, [type]).sql} ORDER BY {self.ordering([1])} LIMIT 1{offset})"

    def subquery_test(self, scope):
        inner, negation = self.subquery_scope(scope), self.pick("", "NOT ")
        if (keys := of_type(scope.own, KEY)) and self.chance(0.3):
            rows = self.query(Scope(depth=0, named=scope.named, is_large=True), [KEY])
            return f"({self.pick(*keys).sql} {negation}IN ({rows.sql}))"
        if self.chance(0.15):
            return f"({negation}EXISTS (SELECT {self.pick('*', '1')}{self.filtered(inner)[0]}))"
        if self.chance(0.25):
            return f"({negation}EXISTS ({self.query(inner, self.types(2)).sql}))"
        if self.chance(0.2):
            types, test = [self.type(), *self.types(2)], self.pick("IN", "NOT IN", "= ANY", "<> ALL")
            subject = f"({', '.join(self.expression(scope, type, 0) for type in types)})"
        else:
            quantified = f"{self.pick(*COMPARISONS)} {self.pick('ANY', 'ALL', 'ALL', 'SOME')}"
            types, test = [self.type()], self.pick("IN", "NOT IN", quantified)
            subject = self.expression(scope, types[0], 1)
        return f"({subject} {test} ({self.query(inner, types).sql}))"

    def filtered(self, scope):
        """FROM and WHERE, and the scope of their rows."""
        source = self.source(scope)
        rows = replace(scope, own=source.columns, rows=scope.rows * source.rows)
        conditions = list(source.conditions)
        if not conditions and self.chance(0.75):
            link = self.link(scope.outer, source.columns, ["="] if self.chance(0.65) else COMPARISONS)
            conditions += [marked(link, "true")] if link else []
        conditions += [
            self.condition(rows) for _ in range(self.pick(0, 0, 1) if conditions else self.pick(0, 0, 1, 1, 2))
        ]
        self.rng.shuffle(conditions)
        return f" FROM {source.sql}{clause('WHERE', conditions)}", rows

    def grouped(self, rows, types):
        """GROUP BY and HAVING, and the scope of the groups."""
        keys = self.some(rows.own, 3) if self.chance(0.85) else []
        if KEY in types:
            keys = list(dict.fromkeys([self.pick(*of_type(rows.own, KEY)), *keys]))
        if keys and self.chance(0.2):
            type = self.type()
            key = self.of_rows(replace(rows.without_subqueries(), outer=()), type)
            keys.append(Column(key, type, is_plain=False))
        items, columns = [key.sql for key in keys], list(keys)
        if keys and self.chance(0.35):
            if self.chance(0.7):
                columns.append(Column(f"grouping({', '.join(self.some(items, 3))})", INTEGER, is_plain=False))
            items = self.grouping_sets(items)
        for type in self.types(1) + [type for type in types if type != KEY and self.chance(0.7)]:
            columns.append(Column(self.aggregate(rows, type), type, is_plain=False))
        groups = replace(rows, own=tuple(columns))
        having = [self.condition(groups)] if self.chance(0.3) else []
        by = ", ".join(items) or ("()" if self.chance(0.2) else "")
        return (f" GROUP BY {by}" if by else "") + clause("HAVING", having), groups

    def grouping_sets(self, keys):
        fixed = keys[: self.rng.randrange(len(keys))] if self.chance(0.3) else []
        units = keys[len(fixed) :]
        if len(units) > 2:
            units = [f"({units[0]}, {units[1]})", *units[2:]]
        sets = [f"({', '.join(self.some(keys, 2))})" for _ in range(self.pick(0, 1, 2))] + ["()"] * self.chance(0.5)
        listed = f"GROUPING SETS ({', '.join([*sets, '(' + ', '.join(keys) + ')'])})"
        return [*fixed, self.pick(f"ROLLUP ({', '.join(units)})", f"CUBE ({', '.join(units)})", listed)]

    def narrowed(self, scope):
        """With so few columns that a window can be ordered by them all."""
        own = of_type(scope.own, KEY)[:1] + self.rng.sample(scope.own, min(len(scope.own), 4))
        return replace(scope, own=tuple(dict.fromkeys(own)))

    def selected(self, outputs, types, sql, rows, distinct=""):
        names = names_for(types)
        items = ", ".join(f"{output} AS {name}" for output, name in zip(outputs, names, strict=True))
        return Query(f"SELECT {distinct}{items}{sql}", names, rows)

    def ranked(self, scope, types):
        """Its last column is a rank, for the query around it to filter on."""
        sql, rows = self.filtered(scope)
        rows = self.narrowed(rows)
        rank = self.pick(
            f"row_number() OVER ({self.total_window(rows)})", f"{self.pick(*RANKS)} OVER ({self.peers(rows)})"
        )
        outputs = [self.expression(rows, type, 1) for type in types]
        return self.selected([*outputs, rank], [*types, INTEGER], sql, rows.rows / scope.rows)

    def select(self, scope, types, distinct=""):
        """The query, and the columns by which it may be ordered besides its outputs."""
        if not scope.is_large and self.chance(0.03):
            where = clause("WHERE", [self.condition(scope)] if self.chance(0.4) else [])
            return self.selected([self.expression(scope, type) for type in types], types, where, 1, distinct), ()
        sql, rows = self.filtered(scope)
        count, has_groups = rows.rows / scope.rows, self.chance(0.3)
        if has_groups:
            groups, rows = self.grouped(rows, types)
            sql += groups
        if self.chance(0.25):
            rows = self.narrowed(rows)
            total = self.total_window(rows)
            if self.chance(0.3):
                sql, total = f"{sql} WINDOW w AS ({total})", "w"
            outputs = [
                self.window_function(rows, type, total)
                if type != KEY and self.chance(0.7)
                else self.expression(rows, type, 1)
                for type in types
            ]
        else:
            outputs = [self.expression(rows, type) for type in types]
            if not has_groups and types[-1] != KEY and self.chance(0.04):
                outputs[-1] = f"unnest({self.array(rows, types[-1])})"
        if not distinct and self.chance(0.15):
            return self.selected(outputs, types, sql, count, marked("DISTINCT ")), ()
        return self.selected(outputs, types, sql, count, distinct), rows.own

    def body(self, scope, types):
        """A query that an ORDER BY may follow."""
        return self.set_operation(scope, types) if self.chance(0.2) else self.select(scope, types)[0]

    def set_operation(self, scope, types):
        def operand():
            if self.chance(0.2) and self.may_nest(scope):
                query = self.query(replace(scope, depth=scope.depth - 1), types)
                return replace(query, sql=f"({query.sql})")
            return self.select(replace(scope, depth=min(scope.depth, 2)), types)[0]

        query = operand()
        for _ in range(self.pick(1, 1, 1, 2)):
            other = self.values(scope, types) if KEY not in types and self.chance(0.08) else operand()
            sql = query.sql + marked(f" {self.pick(*SET_OPERATORS)} {other.sql}")
            query = Query(sql, query.columns, query.rows + other.rows)
        return query

    def limit(self):
        count, skipped = self.pick(0, *[1, 2, 3, 5, 10] * 4), self.pick(0, 1, 1, 2, 4)
        return self.pick(
            *[f" LIMIT {count}"] * 4,
            f" LIMIT {count} OFFSET {skipped}",
            f" OFFSET {skipped}",
            f" OFFSET {skipped} ROWS FETCH FIRST {count} ROWS ONLY",
        )

    def with_clause(self, scope):
        definitions = []
        while len(definitions) < 2 and self.chance(0.2 if scope.depth > 2 else 0.05) and self.may_nest(scope):
            name = f"w{next(self.numbers)}"
            query = self.query(replace(scope, depth=scope.depth - 1), self.table_types(scope))
            names = f"({', '.join(query.columns)})" if self.chance(0.2) else ""
            definitions.append(f"{name}{names} AS ({query.sql})")
            scope = replace(scope, named=(*scope.named, replace(query, sql=name)))
        return marked(f"WITH {', '.join(definitions)} " if definitions else ""), scope

    def query(self, scope, types, order_by=" ORDER BY"):
        definitions, scope = self.with_clause(scope)
        names = list(names_for(types))
        keys = [self.pick(name, position + 1) for position, name in enumerate(names)]
        self.rng.shuffle(keys)
        limit = self.limit() if self.chance(0.5 if order_by == ORDERED else 0.85) else ""
        if self.chance(0.07):
            on = ", ".join(map(str, keys[: self.pick(1, 1, 2)]))
            query, _ = self.select(scope, types, f"DISTINCT ON ({on}) ")
            ending = f"{order_by} {self.ordering(keys)}{marked(limit) if self.chance(0.3) else ''}"
        else:
            query, others = (self.set_operation(scope, types), ()) if self.chance(0.18) else self.select(scope, types)
            if others and self.chance(0.3):
                keys.insert(self.rng.randrange(len(keys)), self.pick(*others).sql)
            is_ordered = self.chance(0.45 if order_by == ORDERED else 0.25)
            ending = marked(f"{order_by} {self.ordering(keys)}{marked(limit)}") if is_ordered else ""
        return replace(query, sql=definitions + query.sql + ending)
