"""krepro and DVC must take a remote's settings for the same place."""

import http.server
import shutil
import threading

import pytest

from krepro.formats import pointer
from krepro.storage.dvc import blob_path

POINTER, K1 = "rocke/k/gfx942.dvc", "rocke/k/gfx942/k1.hsaco"
LOCAL = "['remote \"ingestor\"']\n    url = ../.dvc-remote\n"


def blob_of(project, path):
    return blob_path(pointer.md5((project / path).read_bytes()))


@pytest.mark.parametrize(
    ("section", "name"),
    [
        ("['remote \"ingestor\"']\n    url = {}  # the team's\n", "ingestor"),
        ("['remote \"Shared\"']\n    URL = '{}'\n", "SHARED"),
        (
            "['remote \"top\"']\n    url = {}/..\n['remote \"sub\"']\n    url = remote://top/shared\n",
            "sub",
        ),
    ],
)
def test_the_audit_reads_the_folder_that_dvc_fills(tiny, section, name, tmp_path):
    shared = tmp_path / "remotes/shared"
    shared.mkdir(parents=True)
    tiny.edit(".dvc/config", LOCAL, section.format(shared))
    tiny.edit(".dvc/config", "remote = ingestor", f"remote = {name}")
    tiny.edit(POINTER, "ingestor", name)
    published = tiny.krepro("publish", "--json").json
    assert (published["findings"], published["repaired"]) == ([], [])
    assert list(shared.parent.iterdir()) == [shared]
    shutil.rmtree(shared)
    assert tiny.krepro("audit", "--remote", "--json").codes == {"remote-missing"}


def test_a_remote_that_keeps_versions_is_refused_before_any_push(tiny):
    tiny.edit(".dvc/config", "../.dvc-remote", "s3://unused/dvc\n    version_aware = true")
    tiny.append(".dvc/config", "    endpointurl = http://127.0.0.1:1\n")
    tiny.commit()
    for command in (["publish"], ["audit", "--remote"]):
        outcome = tiny.krepro(*command)
        assert outcome.code == 2 and "version_aware" in outcome.err
    assert tiny.dirty() == ""


def test_a_corrupt_blob_that_bars_a_pull_is_named_and_its_repair_works(tiny, tmp_path):
    tiny.edit(".dvc/config", "../.dvc-remote", str(tmp_path / "shared"))
    tiny.krepro("publish")
    tiny.commit()
    tiny.flip(tmp_path / "shared" / blob_of(tiny, K1))
    clone = tiny.clone(tmp_path / "clone")
    (finding,) = clone.krepro("audit", "--json").json["findings"]
    assert "k1.hsaco is missing or corrupt" in finding["message"]
    clone.sh(finding["repair"])
    assert clone.krepro("publish", "--json").json["repaired"] == [K1]


@pytest.fixture
def web():
    """Takes uploads by POST alone, and answers 403 for a missing blob, as a CDN before S3 does."""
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


def test_an_http_remote_is_repaired_by_post(tiny, web):
    url, blobs = web
    tiny.edit(".dvc/config", "../.dvc-remote", url)
    tiny.env["no_proxy"] = "127.0.0.1"
    tiny.sh("krepro publish")
    other = K1.replace("k1", "k5")
    blobs[f"/{blob_of(tiny, K1)}"] = b"rot"
    del blobs[f"/{blob_of(tiny, other)}"]
    found = tiny.sh("krepro audit --remote --json", check=False).findings
    assert found == {("remote-corrupt", K1), ("remote-missing", other)}
    assert K1 in tiny.sh("krepro publish --json").json["repaired"]
    assert blobs[f"/{blob_of(tiny, K1)}"] == (tiny / K1).read_bytes()


def test_a_url_that_dvc_takes_for_a_relative_folder_is_refused(tiny, tmp_path):
    tiny.edit(".dvc/config", "../.dvc-remote", f"file://{tmp_path}/shared")
    assert "give a plain path" in tiny.krepro("publish").err
    assert not (tiny / "file:").exists()
