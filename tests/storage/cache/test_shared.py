"""A shared cache on S3: MinIO, and servers on the loopback interface that misbehave."""

import contextlib
import json
import os
import select
import shutil
import socket
import socketserver
import threading

import pytest

from krepro.storage.cache import shared
from krepro.storage.cache.results import Kind, Query
from krepro.storage.cache.session import close_cache, open_cache
from krepro.storage.cache.settings import SharedSettings
from support import counts
from support.minio import KEY, SECRET
from support.shared_cache import regenerate, share
from support.tiny import add_builder

OBJECTS = "rocke/k/gfx942"


def on_s3(project, endpoint, *, writes=False, bucket="cache"):
    share(project, f"s3://{bucket}/krepro", writes=writes)
    project.env |= {"AWS_ENDPOINT_URL": endpoint, "AWS_MAX_ATTEMPTS": "1", "no_proxy": "127.0.0.1"}
    project.env |= {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    return project


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"http://127.0.0.1:{probe.getsockname()[1]}"


@pytest.mark.long
def test_a_fork_reads_a_public_bucket_with_no_credentials_and_cannot_write(tiny, minio, tmp_path):
    minio.client.create_bucket(Bucket="cache")
    assert regenerate(on_s3(tiny, minio.url, writes=True), fresh=True) == (2, 0, [])
    fork = on_s3(tiny.clone(tmp_path / "fork"), minio.url, writes=True)
    # Neither these variables nor the files of whoever runs the tests give the fork credentials.
    fork.env |= {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    fork.env |= dict.fromkeys(
        ["AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"], str(fork / "none")
    )
    assert "`export FSSPEC_S3_ANON=true`" in fork.krepro("lint", tiny / OBJECTS).err
    fork.env["FSSPEC_S3_ANON"] = "true"
    shutil.rmtree(fork.cache)
    assert "refused a read (AccessDenied)" in fork.krepro("lint", tiny / OBJECTS).err

    statement = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": ["s3:GetObject", "s3:ListBucket"],
        "Resource": ["arn:aws:s3:::cache", "arn:aws:s3:::cache/*"],
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    minio.client.put_bucket_policy(Bucket="cache", Policy=policy)
    add_builder(fork, "rocke/new")
    compiled, cached, (warning,) = regenerate(fork)
    assert (compiled, cached) == (1, 2) and "cannot be written (AccessDenied)" in warning
    assert fork.tree(OBJECTS) == tiny.tree(OBJECTS)
    stored = minio.client.list_objects_v2(Bucket="cache")["Contents"]
    assert len(stored) == 2

    key = stored[0]["Key"].rpartition("/")[2]
    assert fork.krepro("cache", "--remove", key).code == 2
    assert "both caches" in tiny.krepro("cache", "--remove", key).out
    assert minio.client.list_objects_v2(Bucket="cache")["KeyCount"] == 1
    outcome = on_s3(tiny, minio.url, bucket="mistyped").krepro("lint")
    assert outcome.code == 0 and "does not exist (NoSuchBucket)" in outcome.err


@pytest.mark.long
def test_a_dead_server_costs_a_run_of_many_jobs_one_warning(tiny):
    on_s3(tiny, closed_port(), writes=True)
    tiny.write("rocke/k/factor.py", "VALUE = 2\n")
    outcome = tiny.sh("snakemake regen --resources separate_jobs=1")
    assert counts(tiny.last_regeneration) == (2, 0, 0)
    assert list((tiny / "build/logs/runs").glob("*/compile-0.log"))
    assert outcome.text.count("warning") == outcome.text.count("cannot be reached") == 1
    assert tiny.krepro("cache", "--json").json["shared_errors"] == 1
    written = outcome.text.encode() + b"".join(tiny.tree(".").values())
    assert not any(word.encode() in written for word in (KEY, SECRET, "s3://cache"))


@contextlib.contextmanager
def serving(reply):
    """Yield the URL of a server that calls `reply(connection, has_ended)`, and its requests."""
    requests, has_ended = [], threading.Event()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError):
                requests.append(self.request.recv(4096))
                reply(self.request, has_ended)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", requests
        finally:
            has_ended.set()
            server.shutdown()


def stay_silent(_connection, has_ended):
    has_ended.wait()


def trickle(connection, has_ended):
    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n")
    while not has_ended.wait(0.05):
        connection.sendall(b".")


def miss_slowly(connection, has_ended):
    has_ended.wait(1)
    connection.sendall(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")


@pytest.mark.long
def test_a_server_that_answers_each_request_slowly_is_given_up(empty, monkeypatch):
    monkeypatch.setattr(shared, "ALLOWANCE_SECONDS", 1.5)
    close_cache()
    queries = [(key, Query(Kind.LINT, f"{key:064}", bytes, bytes)) for key in range(200)]
    with serving(miss_slowly) as (url, requests), on_s3(empty, url).entered():
        assert not any(result for _, result in open_cache().find_all(queries))
        (warning,) = close_cache()
    assert "does not answer in time" in warning and 0 < len(requests) < 200


@pytest.mark.long
def test_a_server_that_never_finishes_is_given_up(tiny, monkeypatch):
    monkeypatch.setattr(shared, "ALLOWANCE_SECONDS", 1.5)
    replies = [stay_silent, trickle]  # one for each look-up
    with serving(lambda *arguments: replies.pop()(*arguments)) as (url, requests):
        outcome = on_s3(tiny, url, writes=True).krepro("lint", "--json")
    assert (outcome.code, outcome.json["clean"]) == (0, 2)
    (warning,) = [line for line in outcome.err.splitlines() if "warning" in line]
    assert "does not answer in time" in warning
    assert len(requests) == 2  # Both look-ups were under way together, and nothing was written.


@pytest.mark.parametrize("ending", ["closes", "dies"])
def test_no_process_outlives_a_parent_while_signing_in_hangs(tmp_path, monkeypatch, ending):
    # In place of fsspec's sign-in, a program hangs. It and the child hold a FIFO open until they end.
    os.mkfifo(fifo := tmp_path / "alive")
    (tmp_path / "fsspec.py").write_text(
        f"import subprocess\nalive = open({str(fifo)!r}, 'w')\n"
        "subprocess.run('echo; exec sleep 60', shell=True, stdout=alive)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    cache = shared.SharedCache(SharedSettings(str(tmp_path), False, None))
    cache.ask(shared.Action.READ, Kind.LINT, "0" * 64)
    with fifo.open("rb", buffering=0) as alive:
        assert alive.read(1) == b"\n"
        if ending == "closes":
            cache.close(finishes_writes=False)
        else:
            cache._outbox.put(None)  # This closes the child's input, as the parent's death does.
        assert select.select([alive], [], [], 30)[0] and alive.read() == b""


def test_a_missing_s3fs_gives_the_one_warning(tiny, tmp_path):
    (tmp_path / "s3fs.py").write_text("raise ModuleNotFoundError(name='s3fs')")
    on_s3(tiny, closed_port()).env["PYTHONPATH"] = str(tmp_path)
    outcome = tiny.krepro("lint")
    assert outcome.code == 0 and outcome.err.count("needs s3fs") == 1
