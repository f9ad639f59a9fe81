"""Resumable uploads, with tus's own client for Python."""

import io
import socket
import sqlite3

from tusclient.client import TusClient

from conftest import Server, wait_until

TUS = {"Tus-Resumable": "1.0.0"}
BODY = b"id,text\n" + b"".join(b"%d,row number %d\n" % (n, n) for n in range(50_000))


def start(server, length):
    return server.call("POST", "/v1/uploads", headers=TUS | {"Upload-Length": str(length)}).headers["location"]


def patch(server, path, offset, data, **headers):
    headers |= TUS | {"Upload-Offset": str(offset), "Content-Type": "application/offset+octet-stream"}
    return server.call("PATCH", path, data=data, headers=headers)


def offset(server, path):
    return int(server.call("HEAD", path, headers=TUS).headers["upload-offset"])


def test_a_stock_client_goes_on_after_a_restart(tmp_path):
    with Server(tmp_path) as server:
        client = TusClient(f"{server.url}/v1/uploads")
        first = client.uploader(file_stream=io.BytesIO(BODY), chunk_size=100_000, metadata={"filename": "t.csv"})
        first.upload(stop_at=300_000)
        upload = first.url.rsplit("/", 1)[1]
        assert server.put(None, upload=upload).json()["code"] == "upload_conflict"
        server.restart()
        second = client.uploader(file_stream=io.BytesIO(BODY), chunk_size=400_000, url=first.url)
        assert second.offset == 300_000
        second.upload()
        server.upload(None, upload=upload)
        assert server.content() == BODY
        assert server.append(None, upload=upload).json()["rows"] == 100_000
        assert server.put(b"id\n", upload=upload).status_code == 400


def test_what_came_before_a_link_dropped_unseen_is_kept(server):
    path = start(server, len(BODY))
    head = f"PATCH {path} HTTP/1.1\r\nHost: localhost\r\nTus-Resumable: 1.0.0\r\nUpload-Offset: 0\r\n"
    head += f"Content-Type: application/offset+octet-stream\r\nContent-Length: {len(BODY)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as dropped:
        dropped.sendall(head.encode() + BODY[:5000])
        file = server.data / "uploads" / path.rsplit("/", 1)[1]
        wait_until(lambda: file.exists() and file.stat().st_size == 5000)
        assert offset(server, path) == 5000
    assert patch(server, path, 0, BODY).status_code == 409
    assert patch(server, path, 5000, BODY[5000:] + b"more").status_code == 413
    assert patch(server, path, 5000, BODY[5000:], **{"Content-Digest": "sha-256=:AAAA:"}).status_code == 422
    assert patch(server, path, 5000, BODY[5000:]).status_code == 204
    server.upload(None, upload=file.name)
    assert server.content() == BODY


def test_the_protocols_refusals_and_the_cap_on_storage(tmp_path):
    with Server(tmp_path, "--max-storage", "1000B", "--max-upload", "5000B") as server:
        assert server.call("OPTIONS", "/v1/uploads").headers["tus-extension"] == "creation,termination,expiration"
        assert server.call("POST", "/v1/uploads", headers={"Upload-Length": "1"}).status_code == 412
        assert server.call("POST", "/v1/uploads", headers=TUS | {"Upload-Length": "5001"}).status_code == 413
        first, second = start(server, 800), start(server, 800)
        assert server.call("PATCH", first, data=b"x", headers=TUS | {"Upload-Offset": "0"}).status_code == 415
        assert "upload-expires" in patch(server, first, 0, bytes(800)).headers
        server.restart()
        assert patch(server, second, 0, bytes(800)).status_code == 507
        assert server.call("DELETE", first, headers=TUS).status_code == 204
        assert server.call("HEAD", first, headers=TUS).status_code == 404
        assert patch(server, second, 0, bytes(800)).status_code == 204
        server.http.headers["Authorization"] = (
            "Bearer " + server.command("keys", "create", "--workspace", "other").strip()
        )
        assert server.call("HEAD", second, headers=TUS).status_code == 404


def test_an_upload_expires(tmp_path):
    with Server(tmp_path) as server:
        path = start(server, 5)
        patch(server, path, 0, b"id")
        with sqlite3.connect(server.data / "catalog.sqlite") as catalog:
            catalog.execute("update uploads set expires_at = expires_at - 24 * 3600 * 1000")
        wait_until(lambda: not any((server.data / "uploads").iterdir()))
        assert server.call("HEAD", path, headers=TUS).status_code == 404


def test_a_header_stands_for_the_method_on_these_routes_alone(server):
    def post(path, method, data=None, **headers):
        return server.call("POST", path, data=data, headers=TUS | headers | {"X-HTTP-Method-Override": method})

    path = start(server, 5)
    piece = {"Upload-Offset": "0", "Content-Type": "application/offset+octet-stream"}
    assert post(path, "PATCH", b"id\n1\n", **piece).status_code == 204
    assert post(path, "HEAD").headers["upload-offset"] == "5"
    server.upload(None, upload=path.rsplit("/", 1)[1])
    assert post(path, "DELETE").status_code == 204
    assert post(path, "HEAD").status_code == 404
    assert post("/v1/datasets/t", "DELETE").status_code == 405
