"""TLS between joind and PostgreSQL."""

import contextlib
import select
import socket
import socketserver
import ssl
import subprocess
import threading

import pytest


@pytest.fixture
def tls_port(db, tmp_path):
    """A port on loopback that puts TLS before the database. `own.pem` is its certificate, for localhost."""
    for name in ("own", "other"):
        command = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}
            -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE -keyout {name}.key -out {name}.pem"""
        subprocess.run(command.split(), cwd=tmp_path, capture_output=True, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "own.pem", tmp_path / "own.key")
    database = f"{db.info.host}/.s.PGSQL.{db.info.port}"

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(8)
            self.request.sendall(b"S")
            with (
                contextlib.suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as near,
                socket.socket(socket.AF_UNIX) as far,
            ):
                far.connect(database)
                while True:
                    source = select.select([near, far], [], [])[0][0]
                    if not (data := source.recv(1 << 16)):
                        return
                    (far if source is near else near).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay.server_address[1]
        relay.shutdown()


def test_a_certificate_is_checked_as_sslmode_asks(server, db, tls_port, tmp_path):
    db.execute("create table t as select 1 as id")
    cases = [
        ("require", "127.0.0.1", "other", True),
        ("verify-ca", "127.0.0.1", "own", True),
        ("verify-ca", "localhost", "other", False),
        ("verify-full", "localhost", "own", True),
        ("verify-full", "127.0.0.1", "own", False),
    ]
    for n, (mode, host, root, is_trusted) in enumerate(cases):
        url = f"postgres://{db.info.user}@{host}:{tls_port}/{db.info.dbname}"
        server.command("connections", "add", f"c{n}", f"{url}?sslmode={mode}&sslrootcert={tmp_path}/{root}.pem")
        error = server.run({"from": {"connection": f"c{n}", "table": "t"}})["error"]
        assert not error if is_trusted else "certificate" in error["detail"], (cases[n], error)
