"""Writes the queries of TPC-H or TPC-DS into a folder, and with a scale its tables too. Run it with .ci/tpc-python.

The texts are those of DuckDB's extensions, which have the standards' validation parameters filled in.
"""

import argparse
from importlib.resources import files
from pathlib import Path

import duckdb

GENERATORS = {"tpch": "dbgen", "tpcds": "dsdgen"}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("suite", choices=GENERATORS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scale", type=float, nargs="?")
    options = parser.parse_args()
    suite, folder = options.suite, options.folder
    with duckdb.connect() as base:
        extensions = files(f"duckdb_extension_{suite}") / "extensions" / f"v{duckdb.__version__}"
        base.load_extension(str(extensions / f"{suite}.duckdb_extension"))
        for number, text in base.execute(f"SELECT query_nr, query FROM {suite}_queries()").fetchall():
            (folder / f"Q{number}.sql").write_text(text.strip().removesuffix(";"))
        if options.scale:
            base.execute(f"CALL {GENERATORS[suite]}(sf = {options.scale})")
            for (table,) in base.execute("SHOW TABLES").fetchall():
                base.execute(f"COPY {table} TO '{folder}/{table}.parquet'")


if __name__ == "__main__":
    main()
