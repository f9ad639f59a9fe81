"""The queries of TPC-H and TPC-DS give DuckDB's rows, on tables of a hundredth of the usual size."""

import pytest
from benches import tpc_oracle

from conftest import Server, checked

SCALE = 0.01


@pytest.mark.parametrize(("suite", "count"), [("tpch", 22), ("tpcds", 99)])
def test_queries_give_the_rows_of_duckdb(tmp_path, suite, count):
    tpc_oracle.export(suite, tmp_path, SCALE)
    queries = tpc_oracle.queries(tmp_path)
    assert len(queries) == count
    failures = []
    with Server(tmp_path, "--job-timeout", "2m") as server, tpc_oracle.connect(tmp_path) as base:
        for table in tpc_oracle.tables(tmp_path):
            server.upload((tmp_path / f"{table}.parquet").read_bytes(), table)
        for name, sql in queries.items():
            job = server.run(tpc_oracle.job(sql))
            if job["error"]:
                failures.append(f"{name} is refused: {job['error']['detail']}")
            elif wrong := tpc_oracle.difference(base, sql, checked(server.call("GET", job["result"]["url"])).content):
                failures.append(f"{name} is wrong: {wrong}")
    if failures:
        pytest.fail("\n".join([f"The queries and tables are in {tmp_path}.", *failures]), pytrace=False)
