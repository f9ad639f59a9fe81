"""What a web server may send in the place of a file."""

import gzip
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

TABLE = b"id,city\n1,Oslo\n2,Cork\n"
PAGE = b"\n<!DOCTYPE html>\n<html>\n<body>Sign in</body>\n</html>\n"


def answer(body=TABLE, status=200, **headers):
    """A header of None is left out."""
    return status, {"Content_Length": len(body)} | headers, body


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_head(*self.server.head[:2])

    def do_GET(self):
        self.server.asked.append((time.monotonic(), self.headers))
        answers = self.server.answers
        status, headers, body = answers.pop(0) if len(answers) > 1 else answers[0]
        self.send_head(status, headers)
        self.wfile.write(body)

    def send_head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def web(server):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        server.command("connections", "add", "web", f"http://127.0.0.1:{running.server_port}/data")
        yield running
        running.shutdown()


@pytest.fixture
def fetch(server, web):
    def run(*answers, head=None, **read):
        """The rows, or the error's code. GET gets the answers in turn, and then the last again."""
        web.answers, web.head, web.asked = list(answers), head or answer(status=405), []
        job = server.run({"from": {"connection": "web", "path": "t.csv", "read": read}})
        return job["error"]["code"] if job["error"] else server.call("GET", job["result"]["url"]).content

    return run


@pytest.mark.parametrize("status", [201, 202, 203, 204, 206, 304, 401, 429])
def test_only_200_is_the_file(fetch, status):
    assert fetch(answer(status=status)) == "connection_failed"


def test_a_page_is_not_the_file_but_a_table_that_is_called_one_is(fetch):
    for page in (
        answer(PAGE, Content_Type="text/html; charset=utf-8"),
        answer(PAGE, Content_Type="text/csv"),
        answer(b"<form>\n<input>\n</form>\n", Content_Type="text/html"),
    ):
        assert fetch(page) == fetch(page, format="csv") == "connection_failed"
    assert fetch(answer(b"Please sign in", Content_Type="text/html")) == "connection_failed"
    assert fetch(answer(Content_Type="text/html")) == TABLE
    with_tags = b"id,note\n1,<b>new</b>\n"
    assert fetch(answer(with_tags, Content_Type="text/html"), format="csv") == with_tags


def test_a_cut_body_is_not_the_file(fetch):
    at_line_end = TABLE.removesuffix(b"2,Cork\n")
    chunk = b"%x\r\n%s\r\n" % (len(at_line_end), at_line_end)
    assert fetch(answer(at_line_end, Content_Length=len(TABLE))) == "connection_failed"
    assert fetch(answer(chunk, Content_Length=None, Transfer_Encoding="chunked")) == "connection_failed"
    assert fetch(answer(at_line_end, Content_Length=None), head=answer()) == "connection_failed"
    assert fetch(answer(at_line_end, ETag='"1"'), head=answer(ETag='"1"')) == "connection_failed"
    assert fetch(answer(TABLE[:-2], Content_Length=None)) == "connection_failed"


def test_a_whole_body_needs_no_length(fetch):
    assert fetch(answer(Content_Length=None)) == TABLE
    assert fetch(answer(gzip.compress(TABLE), Content_Length=None)) == TABLE
    assert fetch(answer(TABLE[:-1], Content_Length=None), expect_rows=2) == TABLE
    assert fetch(answer(TABLE[:-1], Content_Length=None), head=answer(TABLE[:-1])) == TABLE


def test_the_charset_counts_unless_the_job_or_a_mark_names_another(fetch):
    text = "id,city\n1,Москва\n"
    cyrillic = 'text/csv; charset="Windows-1251"'
    assert fetch(answer(text.encode("cp1251"), Content_Type=cyrillic)) == text.encode()
    assert fetch(answer(text.encode("utf-16-be"), Content_Type="text/plain;charset=utf-16be")) == text.encode()
    assert fetch(answer(text.encode(), Content_Type=cyrillic), encoding="utf-8") == text.encode()
    assert fetch(answer(text.encode("utf-8-sig"), Content_Type=cyrillic)) == text.encode()
    for media in ("text/csv; charset=us-ascii", "application/octet-stream; charset=iso-8859-1"):
        assert fetch(answer(text.encode(), Content_Type=media)) == text.encode()


def test_joind_names_itself_and_comes_back_when_it_is_told_to(fetch, web):
    now = formatdate(usegmt=True)
    later = [answer(b"", 429, Retry_After=1), answer(b"", 503, Retry_After=now), answer(b"soon", 202, Retry_After=0)]
    assert fetch(*later, answer()) == TABLE
    (first, headers), (second, _) = web.asked[:2]
    assert second - first >= 1
    assert headers["User-Agent"].startswith("joind/")
    for wait, requests in [(0, 4), (3600, 1)]:
        assert fetch(answer(b"", 503, Retry_After=wait)) == "connection_failed"
        assert len(web.asked) == requests
