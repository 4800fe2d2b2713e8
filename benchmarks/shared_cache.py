"""What a warm shared cache saves a new runner."""

import contextlib
import json
import os
import shlex
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import CHECKOUT, Result, clone, run, seconds

OPS_VARIABLE = "KREPRO_BENCHMARK_OPS"  # some ops, as for `--ops`, in place of the whole catalog
_KEY, _SECRET = "benchmark", "benchmark"
_MINIO = Path(os.environ.get("KREPRO_TEST_PREFIX", CHECKOUT / "build/ci"), "bin/minio").absolute()


def new_runner(scratch: Path) -> Iterator[Result]:
    """Regen, numerics and lint in a new clone with a warm shared cache on MinIO, against none."""
    if not _MINIO.exists():
        raise SystemExit(
            f"{_MINIO}: is missing; install conda-forge's minio-server, as .ci/run does"
        )
    ops = shlex.quote(os.environ[OPS_VARIABLE]) if os.environ.get(OPS_VARIABLE) else ""
    config, flag = (f" --config ops={ops}", f" --ops {ops}") if ops else ("", "")
    commands = [f"snakemake regen{config}", f"krepro numerics{flag}", f"krepro lint{flag}"]

    def runner(name: str, **variables: str) -> list[float]:
        """Return the seconds of each command in a new clone, with an empty local cache."""
        workspace = clone(scratch / name)
        variables["KREPRO_CACHE_DIR"] = str(scratch / f"{name}-cache")
        times = [seconds(lambda line=line: run(line, workspace, **variables)) for line in commands]
        if run("git status --porcelain", workspace):
            raise SystemExit(f"the {name} runner did not give the committed pointers")
        counts = json.loads(run("krepro cache --json", workspace, **variables))
        if name == "warm" and (counts["misses"] or counts["shared_errors"]):
            raise SystemExit(f"the warm runner did not find everything: {counts}")
        return times

    # The cold runner has no shared cache, so that the cost of writing one does not flatter the ratio.
    cold = runner("cold")
    with _minio(scratch / "minio") as endpoint:
        import fsspec

        # A local cache has the layout of a shared one.
        files = fsspec.filesystem("s3", endpoint_url=endpoint, key=_KEY, secret=_SECRET)
        files.mkdir("cache")
        for kind in ("objects", "numerics", "lint"):
            (folder,) = scratch.glob(f"cold-cache/*/{kind}")
            files.put(str(folder), f"cache/{folder.parent.name}/{kind}", recursive=True)
        shared = {"KREPRO_SHARED_CACHE": "s3://cache", "AWS_ENDPOINT_URL": endpoint}
        shared |= {"AWS_ACCESS_KEY_ID": _KEY, "AWS_SECRET_ACCESS_KEY": _SECRET}
        # A writer adds the bundles, as the cold runner would have.
        writer = {
            "KREPRO_SHARED_CACHE_WRITE": "1",
            "KREPRO_CACHE_DIR": str(scratch / "writer-cache"),
        }
        run(" && ".join(commands[1:]), scratch / "cold", **shared, **writer)
        warm = runner("warm", **shared)
    detail = " against ".join(" + ".join(f"{time:.1f}" for time in each) for each in (warm, cold))
    yield Result(
        "a new runner, warm shared cache / cold", sum(warm) / sum(cold), 0.1, f"{detail} s"
    )


@contextlib.contextmanager
def _minio(folder: Path) -> Iterator[str]:
    """Run MinIO on the loopback interface, and yield its URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    folder.mkdir()
    settings = {f"MINIO_{name}": "off" for name in ("UPDATE", "BROWSER", "CALLHOME_ENABLE")}
    settings |= {"MINIO_ROOT_USER": _KEY, "MINIO_ROOT_PASSWORD": _SECRET}
    command = [_MINIO, "server", "--certs-dir", "certs", "--address", f"{host}:{port}", "data"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            command, cwd=folder, env=os.environ | settings, stdout=log, stderr=log
        ) as server,
    ):
        try:
            for _ in range(300):
                with contextlib.suppress(OSError), socket.create_connection((host, port)):
                    break
                time.sleep(0.1)
            yield f"http://{host}:{port}"
        finally:
            server.kill()
