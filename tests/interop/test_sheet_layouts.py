"""Sheets as people lay them out: merged cells, errors, formulas without values, and more than one table."""

import io
import re
import zipfile
from datetime import date, timedelta

import pytest

from test_text import zipped
from test_workbooks import converted, saved, workbook

SALES = [["region", "sold"], ["North", 5], ["South", 7], ["West", 4]]
STAFF = [["id", "name", "city"], [1, "Ada", "Oslo"], [2, "Bo", "Graz"], [3, "Cy", "Lima"], [4, "Di", "Rome"]]


def lines(server):
    return server.content().decode().splitlines()


def as_lines(rows):
    return [",".join(map(str, row)) for row in rows]


def beside(left, right):
    rows = range(max(len(left), len(right)))
    padded = left + [[None] * len(left[0])] * len(right)
    return [[*padded[row], None, *(right[row] if row < len(right) else [])] for row in rows]


def codes(made):
    return [warning["code"] for warning in made["warnings"]]


@pytest.mark.parametrize("ending", ["xlsx", "xls", "ods"])
def test_a_merged_label_is_in_each_row_and_a_merged_number_in_the_first(server, tmp_path, ending):
    book = workbook(
        ["region", "day", "freight", "sold"],
        ["North", date(2026, 1, 31), 9, 5],
        [None, None, None, 6],
        [None, None, 2, 7],
        ["South", date(2026, 2, 1), 3, 8],
        [],
        [None, None, 4, 9],
    )
    for cells in ("A2:A4", "B2:B3", "C2:C3", "A5:A6"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "book.xlsx")
    assert codes(server.upload(converted(tmp_path / "book.xlsx", ending))) == ["missing_values"]
    assert lines(server)[1:] == [
        "North,2026-01-31,9,5",
        "North,2026-01-31,,6",
        "North,,2,7",
        "South,2026-02-01,3,8",
        ",,4,9",
    ]


def test_a_merged_duration_is_not_repeated(server):
    book = workbook(["n", "worked"], [1, timedelta(hours=37)], [2, None])
    book.active.merge_cells("B2:B3")
    server.upload(saved(book))
    assert lines(server)[1:] == ["1,37:00:00", "2,"]


def test_errors_are_null_and_keep_their_rows(server):
    made = server.upload(saved(workbook(["rep", "n"], ["Ida", 1], ["#N/A", 2], ["#REF!", "#DIV/0!"], ["Bo", 3])))
    assert ([column["type"] for column in made["columns"]], codes(made)) == (["text", "integer"], ["null_markers"])
    assert lines(server)[1:] == ["Ida,1", ",2", ",", "Bo,3"]


def test_unseen_spaces_are_trimmed_as_others(server):
    body = saved(workbook(["name", "n"], ["\u00a0Ada\u00a0L\u200b ", 1]))
    server.upload(body)
    assert lines(server)[1] == "Ada\u00a0L,1"
    server.upload(body, trim="false")
    assert "\u200b" in lines(server)[1]


def with_stored_values(values, asks_to_recalculate=True):
    """As XlsxWriter writes formulas: with the value that it is given, or else with 0."""
    book = workbook(["n", "twice"], [0, "=A2*2"], [4, "=A3*2"])
    book.calculation.fullCalcOnLoad = asks_to_recalculate
    archive = zipfile.ZipFile(io.BytesIO(saved(book)))
    parts = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    for value in values:
        parts[sheet] = re.sub(r"<v ?/>|<v></v>", f"<v>{value}</v>", parts[sheet], count=1)
    return zipped(parts)


def test_zeros_in_the_place_of_all_formulas_are_no_values(server):
    made = server.upload(with_stored_values([0, 0]))
    assert "missing_values" in codes(made)
    assert [bool(column.get("doubt")) for column in made["columns"]] == [False, True]
    assert lines(server)[1:] == ["0,", "4,"]


@pytest.mark.parametrize(("values", "asks_to_recalculate"), [([0, 8], True), ([0, 0], False)])
def test_a_computed_zero_is_a_value(server, values, asks_to_recalculate):
    assert codes(server.upload(with_stored_values(values, asks_to_recalculate))) == []
    assert lines(server)[1] == "0,0"


@pytest.mark.parametrize(
    ("first", "between", "second"),
    [
        (SALES, [[]], [["product", "price"], ["Pen", 2]]),
        (SALES, [[], ["Staff"], []], STAFF),
        (STAFF, [[], []], SALES),
        (STAFF, [[]], [["code", "label"], ["a", "Apple"]]),
        (STAFF, [], SALES),
        ([["name", "city"], ["Ada", "Oslo"], ["Bo", "Graz"]], [[]], SALES),
        ([SALES[0], *([f"r{n}", n] for n in range(300))], [[]], STAFF),
    ],
)
def test_a_table_below_another_is_refused_with_options_that_read_each(server, first, between, second):
    body = saved(workbook(*first, *between, *second))
    problem = server.put(body).json()
    assert (problem["code"], problem["line"]) == ("bad_file", len(first) + len(between) + 1)
    for_second, *for_first = re.findall(r"(skip_\w+)=(\d+)", problem["detail"])
    server.upload(body, **dict([for_second]))
    assert lines(server) == as_lines(second)
    server.upload(body, **dict(for_first))
    assert lines(server) == as_lines(first)


@pytest.mark.parametrize("rows", [beside(STAFF, SALES[:3]), beside(SALES[:3], STAFF), beside(STAFF, [[], *SALES])])
def test_tables_side_by_side_are_refused_unless_they_are_said_to_be_one(server, rows):
    body = saved(workbook(*rows))
    problem = server.put(body).json()
    assert problem["code"] == "bad_file"
    assert "side by side" in problem["detail"]
    assert server.upload(body, header="true")["rows"] == 4


@pytest.mark.parametrize(
    "rows",
    [
        [*SALES, [], ["East", 3], ["Centre", 1]],
        [*SALES, [], ["East", "tbd"], ["Centre", 1]],
        [*SALES, ["East", "closed"], ["Centre", 1], ["Isles", 2]],
        [*SALES, [], ["Abroad"], ["East", 3]],
        [*SALES, [], *SALES],
        [*STAFF, [], ["A5", "Ed", "Bern"], ["A6", "Flo", "Riga"]],
        [["name", "city"], ["Ada", "Oslo"], [], ["Bo", "Graz"], ["Cy", "Lima"], ["Di", "Rome"]],
        [["Account", "Main"], ["Opening", 10], ["Closing", 20], [], *STAFF],
        beside(STAFF[:4], SALES),
        beside(STAFF, [["actual", "gap"], [5, 1], [6, 2]]),
        beside(STAFF, [["note"], ["new"], ["left"]]),
    ],
)
def test_one_table_is_not_taken_for_two(server, rows):
    server.upload(saved(workbook(*rows)))
