"""Test remotes against real servers on loopback: MinIO, and a small HTTP server."""

import http.server
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import SCALE, SCALE_F32

POINTER, K1 = "rocke/k/gfx942.dvc", "rocke/k/gfx942/k1.hsaco"


@pytest.fixture
def web():
    """Serve blobs over HTTP, and accept uploads only by POST.

    A missing blob gives 403, as it does from a CDN in front of S3.
    """
    blobs = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def reply(self, status, content=b""):
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        def do_GET(self):
            self.reply(*((200, blobs[self.path]) if self.path in blobs else (403,)))

        do_HEAD = do_GET

        def do_POST(self):
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            while self.headers.get("Transfer-Encoding") == "chunked":
                size = int(self.rfile.readline(), 16)
                content += self.rfile.read(size + 2)[:size]
                if not size:
                    break
            blobs[self.path] = content
            self.reply(200)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", blobs
        server.shutdown()


def key_of(project, path):
    return f"dvc/{project.blob_of(path)}"


@pytest.mark.long
def test_an_http_remote_is_repaired_by_post(tiny, web):
    url, blobs = web
    tiny.edit(".dvc/config", "../.git/krepro/remote", url)
    tiny.env["no_proxy"] = "127.0.0.1"
    tiny.sh("krepro publish")
    other = K1.replace("k1", "k5")
    blobs[f"/{tiny.blob_of(K1)}"] = b"rot"
    del blobs[f"/{tiny.blob_of(other)}"]
    findings = tiny.sh("krepro audit --remote --json", check=False).findings
    assert findings == {("remote-corrupt", K1), ("remote-missing", other)}
    assert K1 in tiny.sh("krepro publish --json").json["repaired"]
    assert blobs[f"/{tiny.blob_of(K1)}"] == (tiny / K1).read_bytes()


@pytest.mark.long
def test_publish_pull_and_audit_on_two_remotes(built, minio, tmp_path):
    minio.serve(built, "ingestor")
    minio.serve(built, "second")
    built.edit(f"{SCALE}/gfx942.dvc", "remote: ingestor", "remote: second")
    built.commit()
    # These sort first, so all of krepro's blobs lie past the first page of a listing.
    fillers = [f"dvc/files/md5/00/{number:030x}" for number in range(1050)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: minio.client.put_object(Bucket="second", Key=key), fillers))
    built.sh("snakemake publish")
    assert key_of(built, SCALE_F32) not in str(minio.client.list_objects_v2(Bucket="second"))

    clone = built.clone(tmp_path / "clone")
    clone.env |= built.env
    clone.sh("dvc pull && krepro audit --remote")
    assert clone.tree(SCALE + "/gfx942") == built.tree(SCALE + "/gfx942")

    other = SCALE_F32.replace("gfx942", "gfx12-generic")
    minio.client.delete_object(Bucket="second", Key=key_of(built, SCALE_F32))
    minio.client.put_object(Bucket="ingestor", Key=key_of(built, other), Body=b"rot")
    findings = built.sh("krepro audit --remote --json", check=False).findings
    assert findings == {("remote-missing", SCALE_F32), ("remote-corrupt", other)}
    assert set(built.sh("krepro publish --json").json["repaired"]) == {SCALE_F32, other}

    refused = built.sh("krepro audit --remote", check=False, AWS_SECRET_ACCESS_KEY="wrong")
    assert refused.code == 2 and "credentials" in refused.err


@pytest.mark.long
def test_a_push_that_loses_its_server_fails_and_can_be_repeated(built, minio):
    minio.serve(built, "ingestor")

    def kill_at_the_first_blob():
        deadline = time.monotonic() + 60
        while not (minio.folder / "data/ingestor/dvc").exists() and time.monotonic() < deadline:
            time.sleep(0.001)
        minio.kill()

    killer = threading.Thread(target=kill_at_the_first_blob)
    killer.start()
    outcome = built.sh("krepro publish", check=False)
    killer.join()
    assert outcome.code == 2, outcome.text
    minio.start()
    assert built.sh("krepro publish --json").json["ok"]


@pytest.mark.long
def test_a_mistyped_bucket_is_an_error_and_a_withheld_blob_a_finding(tiny, minio):
    minio.serve(tiny, "ingestor")
    tiny.sh("krepro publish")
    path = "rocke/k/gfx942/k1.hsaco"
    minio.client.delete_object(Bucket="ingestor", Key=key_of(tiny, path))
    # Amazon answers 403 for a missing key to a reader who may not list. A policy does that here.
    everyone = {"Principal": {"AWS": ["*"]}, "Action": ["s3:GetObject"]}
    rules = [
        everyone | {"Effect": "Allow", "Resource": ["arn:aws:s3:::ingestor/*"]},
        everyone | {"Effect": "Deny", "Resource": [f"arn:aws:s3:::ingestor/{key_of(tiny, path)}"]},
    ]
    policy = json.dumps({"Version": "2012-10-17", "Statement": rules})
    minio.client.put_bucket_policy(Bucket="ingestor", Policy=policy)
    tiny.append(".dvc/config", "    allow_anonymous_login = true\n")
    nobody = "unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY;"
    outcome = tiny.sh(f"{nobody} krepro audit --remote --json", check=False)
    assert outcome.findings == {("remote-missing", path)} and "may not read it" in outcome.out

    tiny.edit(".dvc/config", "    allow_anonymous_login = true\n", "")
    tiny.edit(".dvc/config", "s3://ingestor", "s3://ingestro")
    for command in ("audit --remote", "publish"):
        outcome = tiny.sh(f"krepro {command}", check=False)
        assert outcome.code == 2 and "bucket does not exist" in outcome.err
    assert [bucket["Name"] for bucket in minio.client.list_buckets()["Buckets"]] == ["ingestor"]


@pytest.mark.long
def test_gc_and_the_audit_of_old_revisions_on_s3(tiny, minio):
    def keys():
        return {item["Key"] for item in minio.client.list_objects_v2(Bucket="ingestor")["Contents"]}

    minio.serve(tiny, "ingestor")
    objects = []
    for value in (2, 3, 4):
        tiny.write("rocke/k/factor.py", f"VALUE = {value}\n")
        tiny.regenerate()
        tiny.commit()
        tiny.sh("krepro publish")
        objects.append(key_of(tiny, K1))
    tiny.sh("git tag v1 HEAD~2")
    minio.client.put_object(Bucket="ingestor", Key="dvc/notes.txt", Body=b"not ours")
    before = keys()
    assert "would delete 4 blobs" in tiny.sh("krepro gc --days 0").out and keys() == before
    tiny.sh("krepro gc --days 0 --delete --exclusive && krepro audit --remote --days 0")
    assert len(before - keys()) == 4 and [key in keys() for key in objects] == [True, False, True]

    minio.client.delete_object(Bucket="ingestor", Key=objects[0])
    tiny.sh("krepro audit --remote && rm -r .dvc/cache")
    audit = tiny.sh("krepro audit --remote --commits 2 --json", check=False)
    assert audit.findings == {("remote-missing", K1), ("remote-missing", POINTER)}
    for finding in audit.json["findings"]:
        tiny.sh(finding["repair"])
    assert {key for key in keys() ^ before if not key.startswith("dvc/krepro/")} == set()


def test_gc_refuses_a_web_server(tiny, web):
    tiny.edit(".dvc/config", "../.git/krepro/remote", web[0])
    assert "neither list nor delete" in tiny.krepro("gc").err
