"""A real S3 server on the loopback interface."""

import contextlib
import os
import socket
import subprocess
import time

import pytest

KEY, SECRET = "testkey", "testsecret"


class Minio:
    def __init__(self, program, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = probe.getsockname()
        self.url = f"http://127.0.0.1:{self.address[1]}"
        self.folder = folder
        self._program = program
        session = pytest.importorskip("botocore.session", reason="needs krepro[s3]").get_session()
        self.client = session.create_client(
            "s3",
            "us-east-1",
            endpoint_url=self.url,
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
        )

    def start(self):
        quiet = {f"MINIO_{name}": "off" for name in ("UPDATE", "BROWSER", "CALLHOME_ENABLE")}
        options = [
            "--certs-dir",
            self.folder / "certs",
            "--address",
            self.url.removeprefix("http://"),
        ]
        self._process = subprocess.Popen(
            [self._program, "server", *options, self.folder / "data"],
            env=os.environ | quiet | {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        for _ in range(300):
            with contextlib.suppress(OSError), socket.create_connection(self.address):
                break
            time.sleep(0.1)
        self.client.list_buckets()

    def kill(self):
        self._process.kill()
        self._process.wait()

    def serve(self, project, remote):
        self.client.create_bucket(Bucket=remote)
        project.env |= {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_MAX_ATTEMPTS": "1",
        }
        project.sh(f"dvc remote add -f {remote} s3://{remote}/dvc")
        project.sh(f"dvc remote modify {remote} endpointurl {self.url}")
