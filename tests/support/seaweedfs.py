"""A real S3 server on loopback: SeaweedFS."""

import json
import os
import shutil
import subprocess
from contextlib import suppress

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.prerequisites import eventually, lacking
from tests.support.processes import free_port

KEYS = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "test-secret"}
BUCKET = "dgl-bot"


class SeaweedFS:
    def __init__(self, folder):
        program = os.environ.get("WEED_BIN") or shutil.which("weed")
        if not program:
            lacking("install SeaweedFS, and put `weed` on PATH or in WEED_BIN (see CONTRIBUTING.md)")
        credentials = [{"accessKey": KEYS["AWS_ACCESS_KEY_ID"], "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}]
        identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ("master", "volume", "filer", "s3")
        ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
        options = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3.ip.bind": "127.0.0.1",
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 30,
        }
        self.endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        self._log = folder / "log"
        with self._log.open("wb") as log:
            command = [program, "server", *(f"-{name}={value}" for name, value in options.items())]
            self._process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        self.client = boto3.client(
            "s3",
            region_name="us-east-1",
            endpoint_url=self.endpoint,
            config=Config(retries={"total_max_attempts": 1}),
            **{name.lower(): value for name, value in KEYS.items()},
        )
        try:
            eventually(self._has_bucket, lambda: f"SeaweedFS:\n{self._log.read_text()}")
        except BaseException:
            self.close()
            raise

    def _has_bucket(self):
        assert self._process.poll() is None, self._log.read_text()
        with suppress(BotoCoreError, ClientError):
            with suppress(ClientError):  # an earlier try made it
                self.client.create_bucket(Bucket=BUCKET)
            return self.client.put_object(Bucket=BUCKET, Key="ready", Body=bytes(5000))
        return False

    def url(self, prefix, bucket=BUCKET):
        return f"s3://{bucket}/{prefix}?endpoint={self.endpoint}"

    def close(self):
        self._process.kill()
        self._process.wait()
