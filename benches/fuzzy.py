"""A fuzzy join beside `sp_matmul_rs`, which multiplies the same kind of vectors and keeps each row's best two."""

import hashlib
import re
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sp_matmul_rs import sp_matmul_topn

import firm_names
from measures import job_seconds
from server import Server

JOB = {"from": "typed", "joins": [{"dataset": "firms", "fuzzy": {"on": "name", "score": "score"}}]}
LIMIT = "256MiB"
# The peer is timed on no more left rows than these, and its time is scaled to all.
PEER_ROWS = {100_000: 100_000, 1_000_000: 10_000}
# joind's default threshold less its default margin: no lower score can matter.
PEER_THRESHOLD = 0.3


def peer_seconds(folder: Path, sample: int) -> float:
    """Processor time of the multiplication alone, on one thread. Reading and making the vectors are not counted."""
    left, right = (pl.read_csv(folder / f"{name}.csv")["name"] for name in ("typed", "firms"))
    vectors = TfidfVectorizer(analyzer="char", ngram_range=(3, 3), binary=True, dtype=np.float32)
    firms = vectors.fit_transform(" " + right + " ").T.tocsr()
    typed = vectors.transform(" " + left[:sample] + " ")
    start = time.process_time()
    sp_matmul_topn(typed, firms, top_n=2, threshold=PEER_THRESHOLD)
    return (time.process_time() - start) * len(left) / sample


def line(title: str, folder: Path, peer: float, *flags: str) -> str:
    """Prints a line of the table, and returns a digest of the result."""
    out = folder / "out.csv"
    with Server(folder, *flags) as server:
        server.upload("typed")
        server.upload("firms")
        before = server.busy()
        seconds = job_seconds(server, JOB, out)
        busy, peak = server.busy() - before, server.peak()
    found = pl.read_csv(out)
    correct = (found["truth"] == found["id"]).sum()
    quality = f"{correct / len(found):.1%} | {correct / pl.read_csv(folder / 'typed.csv')['truth'].count():.1%}"
    print(
        f"| {title} | {seconds:.1f} | {busy:.1f} | {peak} | {peer:.1f} | {peer / busy:.1f}× | {quality} |", flush=True
    )
    return hashlib.sha256(out.read_bytes()).hexdigest()


def run(work: Path, only: str) -> None:
    print("\n| names a side | s | CPU, s | peak, MiB | peer's CPU, s | lead | precision | recall |\n|" + " --- |" * 8)
    for rows, sample in ((rows, sample) for rows, sample in PEER_ROWS.items() if re.search(only, f"{rows:,}")):
        folder = firm_names.make(work, rows)
        peer = peer_seconds(folder, sample)
        whole = line(f"{rows:,}", folder, peer)
        limited = line(f"{rows:,} at {LIMIT}", folder, peer, "--memory-limit", LIMIT)
        assert limited == whole, "the result depends on the memory limit"
