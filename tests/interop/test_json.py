"""JSON, in the layouts that other programs write."""

import io
import json
import zipfile

import pandas as pd
import pytest

FRAME = pd.DataFrame({"id": [1, 2, 3], "price": [1.5, None, 2.5], "town": ["Oslo", "Lund", None]})
ROWS = b"id,price,town\n1,1.5,Oslo\n2,,Lund\n3,2.5,\n"
ORDER = '{"id": 1, "items": [{"n": 5}, {"n": 6}]}\n'


def names(dataset):
    return [column["name"] for column in dataset["columns"]]


def zipped(*parts):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for number, part in enumerate(parts):
            archive.writestr(f"{number}.json", part)
    return out.getvalue()


@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize("orient", ["columns", "split", "records", "table"])
def test_pandas_orients_give_the_frame(server, orient, indent):
    server.upload(FRAME.to_json(orient=orient, indent=indent, index=False if orient == "table" else None))
    assert server.content() == ROWS


@pytest.mark.parametrize("orient", ["dict", "list", "split", "tight", "records"])
def test_pythons_bare_nan_is_null_in_each_layout(server, orient):
    server.upload(json.dumps(FRAME.to_dict(orient=orient)))
    assert server.content() == ROWS


@pytest.mark.parametrize(("orient", "first"), [("columns", "index"), ("split", "index"), ("index", "key")])
def test_an_index_of_ids_is_kept(server, orient, first):
    server.upload(FRAME.set_index("id").to_json(orient=orient))
    assert server.content() == ROWS.replace(b"id", first.encode())


def test_the_detected_pointer_is_shown(server):
    assert server.upload('{"result": {"a/b": [{"id": 1}]}}')["read"]["records"] == "/result/a~1b"
    assert "records" not in server.upload('[{"id": 1}]')["read"]


def test_an_object_may_be_larger_than_a_record(server):
    frame = pd.DataFrame({"id": range(20_000), "note": "x" * 1000})
    for orient in ["columns", "split", "index", "table"]:
        made = server.upload(frame.to_json(orient=orient))
        assert (made["rows"], names(made)[-2:]) == (20_000, ["id", "note"])
    rows = frame.to_json(orient="records")
    assert '"/data", "/late"' in server.put(f'{{"data": {rows}, "late": [{{"n": 1}}]}}').json()["detail"]
    assert server.put(f'{{"data": {rows}').json()["code"] == "bad_file"


def test_one_more_order_is_a_row_like_those_before_it(server):
    server.upload(ORDER * 2)
    assert server.append(ORDER).json()["rows"] == 3
    made = server.upload(zipped(ORDER * 2, ORDER))
    assert (made["rows"], names(made)) == (3, ["id", "items"])
    assert "records=" in server.put(zipped(ORDER, ORDER * 2)).json()["detail"]
