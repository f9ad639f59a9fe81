"""The tables that the queries read, with many nulls and repeats, in PostgreSQL and as files."""

import random
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

INTEGER, DECIMAL, TEXT, DATE, BOOLEAN = TYPES = ["bigint", "numeric", "text", "date", "boolean"]
# An integer of a large table that few of its rows share, so that a join on it multiplies no rows.
KEY = "key"

# A column's name tells its type, so any two with one name can be joined by it.
NAMES = {INTEGER: "i", DECIMAL: "n", TEXT: "s", DATE: "d", BOOLEAN: "b", KEY: "k"}
VALUES = {
    INTEGER: [-1, 0, 1, 2, 3],
    DECIMAL: [Decimal(digits) for digits in ("-0.25", "0.00", "1.00", "1.50", "2.00")],
    TEXT: ["a", "a b", "ab", "B", "é"],
    DATE: [date(2023, 12, 31), date(2024, 2, 28), date(2024, 2, 29), date(2024, 3, 1)],
    BOOLEAN: [False, True],
}
ARROW_TYPES = {
    INTEGER: pa.int64(),
    DECIMAL: pa.decimal128(9, 2),
    TEXT: pa.string(),
    DATE: pa.date32(),
    BOOLEAN: pa.bool_(),
    KEY: pa.int64(),
}

# Their counts of rows. Those whose names end in `c` are CSV, and the others Parquet.
SMALL = {"t1c": 9, "t2p": 12, "t3c": 5, "t4p": 7}
EMPTY = {"e1c": 0, "e2p": 0}
# The optimizer leaves the joins of fewer rows in their written order.
LARGE = {"l1p": 12_000, "l2c": 9_000, "l3p": 8_000, "l4c": 500}
ROWS = SMALL | EMPTY | LARGE
KEYS = range(1, 9_000)


def columns(table):
    """Types by name. `id` counts the rows."""
    keys = {"id": KEY, "k": KEY} if table in LARGE else {"id": INTEGER}
    return keys | {NAMES[type]: type for type in TYPES} | {"i2": INTEGER}


def content(table):
    rng, rows = random.Random(table), ROWS[table]

    def cells(name, type):
        if name == "id":
            return range(1, rows + 1)
        values = KEYS if type == KEY else VALUES[type]
        # The first row has no null, so that a CSV file shows each type.
        return [None if row and rng.random() < 0.2 else rng.choice(values) for row in range(rows)]

    return pa.table({name: pa.array(cells(name, type), ARROW_TYPES[type]) for name, type in columns(table).items()})


def create(db, table):
    types = (f"{name} {INTEGER if type == KEY else type}" for name, type in columns(table).items())
    db.execute(f"CREATE TABLE {table} ({', '.join(types)})")
    with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for row in content(table).to_pylist():
            copy.write_row(list(row.values()))
    if table in LARGE:
        db.execute(f"CREATE INDEX ON {table} (id); CREATE INDEX ON {table} (k)")
    db.execute(f"ANALYZE {table}")


def write(folder, table):
    """The file, and the options to read it with."""
    if not table.endswith("c"):
        pyarrow.parquet.write_table(content(table), path := folder / f"{table}.parquet")
        return path, {}
    pyarrow.csv.write_csv(content(table), path := folder / f"{table}.csv")
    spelled = {INTEGER: "integer", DECIMAL: "decimal"}
    declared = {f"type.{name}": spelled.get(type, type) for name, type in columns(table).items()}
    return path, declared if table in EMPTY else {}
