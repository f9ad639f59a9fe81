"""What the I/O alone takes, with no join."""

import os
import shutil
import socket
import threading
from collections.abc import Iterable
from functools import partial
from http.client import parse_headers
from pathlib import Path

from server import curl, timed


def synced_copy(file: Path) -> float:
    copy = file.with_name("floor")

    def store() -> None:
        shutil.copyfile(file, copy)
        with copy.open("rb") as written:
            os.fsync(written.fileno())

    os.sync()
    seconds = timed(store)
    copy.unlink()
    return seconds


def discard_and_answer(listener: socket.socket, result: Path | None) -> None:
    link, _ = listener.accept()
    with link, link.makefile("rb") as request:
        request.readline()
        left, buffer = int(parse_headers(request)["Content-Length"]), memoryview(bytearray(1 << 20))
        while left and (count := request.readinto(buffer[:left])):
            left -= count
        link.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {result.stat().st_size if result else 0}\r\n\r\n".encode())
        if result:
            with result.open("rb") as file:
                link.sendfile(file)


def loopback(inputs: Iterable[Path], result: Path | None = None) -> float:
    """curl sends the inputs to a server that drops them. With a `result`, that comes back down to a file."""
    copy = result.with_name("floor") if result else None
    os.sync()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=discard_and_answer, args=[listener, result], daemon=True).start()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        seconds = timed(partial(curl, "-HExpect:", *(f"-Ff=@{p}" for p in inputs), "-o", copy or os.devnull, address))
    if copy:
        copy.unlink()
    return seconds


def over_receiving(cold: float, receiving: float, peer: float) -> str:
    """Starred where receiving the inputs alone takes longer than the peer, so that no cold run can lead."""
    return f"{cold / receiving:.2f}×" + " *" * (receiving > peer)
