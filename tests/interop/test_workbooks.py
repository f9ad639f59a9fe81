"""Workbooks that openpyxl and LibreOffice write, and what LibreOffice shows of joind's."""

import io
import struct
import subprocess
import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from test_text import zipped


def converted(path, ending):
    profile = f"-env:UserInstallation={(path.parent / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", ending, "--outdir", path.parent / "out", path]
    subprocess.run(command, check=True, capture_output=True)
    return (path.parent / "out" / f"{path.stem}.{ending.split(':')[0]}").read_bytes()


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def saved(book):
    book.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize("ending", ["xlsx", "xls", "ods"])
def test_what_libreoffice_saves_is_read(server, tmp_path, ending):
    book = workbook(
        ["Orders"],
        [],
        ["id", "code", "price", "day", "at", "clock", "twice"],
        [1, "007", 1.25, date(2026, 1, 31), datetime(2026, 1, 31, 9, 30), time(9, 30), "=A4*2"],
        [2, "é", 3, date(1999, 2, 1), datetime(1999, 2, 1, 23, 59, 59), time(23, 5), "=A5*2"],
    )
    book.active.merge_cells("A1:C1")
    book.create_sheet("Empty")
    more = book.create_sheet("More")
    for row in (["team", "n"], ["red", 1], [None, 2]):
        more.append(row)
    more.merge_cells("A2:A3")
    book.save(tmp_path / "book.xlsx")
    body = converted(tmp_path / "book.xlsx", ending)

    made = server.upload(body)
    assert (made["read"]["format"], made["read"]["sheets"]) == (ending, ["Sheet", "More"])
    assert [warning["code"] for warning in made["warnings"]] == ["other_sheets", "rows_skipped"]
    assert server.content().decode().splitlines() == [
        "id,code,price,day,at,clock,twice",
        "1,007,1.25,2026-01-31,2026-01-31T09:30:00,09:30:00,2",
        "2,é,3,1999-02-01,1999-02-01T23:59:59,23:05:00,4",
    ]
    assert server.upload(body, sheet="More")["warnings"] == []
    assert server.content() == b"team,n\nred,1\nred,2\n"


def test_codes_are_read_as_shown_and_missing_values_are_named(server):
    book = workbook(["zip", "ssn", "n", "twice"], [501, 1234567, 7, "=C2*2"], [123456, 5, 8, None])
    for row in book.active.iter_rows(min_row=2):
        for cell, code in zip(row, ["00000", "000\\-00\\-0000", "0"], strict=False):
            cell.number_format = code
    warnings = server.upload(saved(book))["warnings"]
    assert [warning["line"] for warning in warnings if warning["code"] == "missing_values"] == [2]
    assert server.content() == b"zip,ssn,n,twice\n00501,001-23-4567,7,\n123456,000-00-0005,8,\n"


def test_amounts_that_are_stored_as_text_are_pointed_out(server):
    body = saved(workbook(["id", "sum", "section"], [1, "1,250.50", "1.10"], [2, "7.25", "1.1"]))
    assert [column.get("reads_as") for column in server.upload(body)["columns"]] == [None, "decimal", "decimal"]
    server.upload(body, **{"type.sum": "decimal"})
    assert server.content() == b"id,sum,section\n1,1250.50,1.10\n2,7.25,1.1\n"


def test_a_parts_two_times_may_differ(server):
    body = bytearray(saved(workbook(["id"], [1])))
    for part in zipfile.ZipFile(io.BytesIO(body)).infolist():
        struct.pack_into("<H", body, part.header_offset + 10, 0x1234)
    assert server.upload(bytes(body))["rows"] == 1


def test_a_small_ods_file_cannot_ask_for_all_memory(server):
    cell = '<table:table-cell office:value-type="float" office:value="1" table:number-columns-repeated="9000"/>'
    sheet = f'<table:table table:name="a"><table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row></table:table>'
    assert server.put(zipped({"mimetype": "x", "content.xml": sheet})).json()["code"] == "too_large"


def test_libreoffice_shows_the_digits_that_were_typed(server, tmp_path):
    text = b"id,price,zip,day,note\n1234567890123,1.50,007,2026-01-31,=1+1\n2,-0.100,010,1999-02-01,x\n3,12,1,2000-01-01,y\n"
    server.upload(text)
    (tmp_path / "t.xlsx").write_bytes(server.content(format="xlsx"))
    as_shown = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,true"
    assert converted(tmp_path / "t.xlsx", as_shown) == text


EARLY_DAYS = ["1600-01-01", "1850-06-15", "1899-12-29", "1900-01-01", "1900-02-28", "1900-03-01", "1903-12-31"]


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH], ids=["1900", "1904"])
def test_early_dates_are_the_days_that_openpyxl_wrote(server, epoch):
    book = workbook(["day", "at"], *([date.fromisoformat(day), datetime(1899, 12, 28, 6)] for day in EARLY_DAYS))
    book.epoch = epoch
    server.upload(saved(book))
    assert server.content().decode().split()[1:] == [f"{day},1899-12-28T06:00:00" for day in EARLY_DAYS]


def test_early_dates_are_the_days_that_libreoffice_wrote(server, tmp_path):
    text = "id,day\n" + "".join(f"{n},{day}\n" for n, day in enumerate([*EARLY_DAYS, "1899-12-31"]))
    (tmp_path / "days.csv").write_text(text)
    server.upload(converted(tmp_path / "days.csv", "xlsx"))
    assert server.content().decode() == text


def test_a_number_keeps_16_digits_but_not_the_error_of_a_sum(server):
    kept = [1234567890123456, 1000000000000001, 1 - 2**53, 12345678901234.56, 1700000000.123456, 1 / 3]
    server.upload(saved(workbook(["id", "n"], *enumerate([*kept, 0.1 + 0.7]))))
    assert server.content().decode().split()[1:] == [f"{n},{value}" for n, value in enumerate([*kept, 0.8])]


def test_long_numbers_and_early_dates_are_written_as_they_are(server, tmp_path):
    text = "n,day\n" + "".join(f"{1234567890123451 + n},{day}\n" for n, day in enumerate(EARLY_DAYS))
    server.upload(text)
    (tmp_path / "t.xlsx").write_bytes(body := server.content(format="xlsx"))
    assert converted(tmp_path / "t.xlsx", "csv").decode() == text
    rows = openpyxl.load_workbook(io.BytesIO(body)).active.values
    assert [f"{n},{str(day)[:10]}" for n, day in rows] == text.split()
