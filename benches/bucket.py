"""SeaweedFS as an S3 server on loopback. Its `weed` must be on the PATH."""

import json
import os
import subprocess
from pathlib import Path
from typing import Self

from server import curl, free_port

KEY, SECRET = "bench", "hush"
BUCKET = "tables"


class Bucket:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ports = {role: free_port() for role in ("s3", "filer", "master", "volume")}
        self.endpoint = f"http://127.0.0.1:{self.ports['s3']}"
        self.variables = {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT": self.endpoint,
            "AWS_ALLOW_HTTP": "true",
        }

    def __enter__(self) -> Self:
        self.folder.mkdir()
        identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.config=s3.json"]
        command += ["-master.volumeSizeLimitMB=1024", "-volume.max=50", "-s3.port.iceberg=0"]
        for role, port in self.ports.items():
            command += [f"-{role}.port={port}", f"-{role}.port.grpc={free_port()}"]
        with (self.folder / "log").open("w") as log:
            path_alone = {"PATH": os.environ["PATH"]}
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, env=path_alone)
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def put(self, file: Path, key: str) -> None:
        """Waits for a server that is still starting."""
        url = f"http://127.0.0.1:{self.ports['filer']}/buckets/{BUCKET}/{key}"
        curl("--retry", 60, "--retry-all-errors", "--retry-delay", 1, "--no-show-error", "-T", file, url)
