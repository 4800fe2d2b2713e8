"""How verifying a release fares against plain tools, and writing an SBOM at ten times the size."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Result, medians, run
from benchmarks.packing import catalog, import_ops
from krepro.common.digests import sha256
from krepro.release import sbom_writer
from krepro.release.inventory import Item, Origin
from krepro.release.results import Check
from krepro.release.results import Result as CheckResult

OPS = 4
_KEYS = "openssl genpkey -algorithm ed25519 -out key.pem && openssl pkey -in key.pem -pubout -out key.pub"
_COMMIT = (
    "git add -A && git -c user.name=benchmark -c user.email=b@krepro.invalid commit -q -m Import"
)
_PLAIN_TOOLS = "zstd -dc v1/*.tar.zst | wc -c && sha256sum v1/*"


def verify(scratch: Path) -> Iterator[Result]:
    """A signed release of 6,000 imported copies of the catalog's objects, against zstd and sha256sum."""
    workspace = scratch / "workspace"
    import_ops(workspace, OPS, catalog())
    run(_KEYS, scratch)
    run(
        f"{_COMMIT} && krepro publish --skip-lint && krepro release --out ../v1 --key ../key.pem",
        workspace,
        KREPRO_CACHE_DIR=str(scratch / "cache"),
    )
    ours, plain = medians(
        lambda: run("krepro verify v1 --key key.pub", scratch),
        lambda: run(_PLAIN_TOOLS, scratch),
        rounds=7,
    )
    megabytes = sum(path.stat().st_size for path in (scratch / "v1").iterdir()) / 1e6
    detail = f"{ours:.2f} s against {plain:.2f} s, for {megabytes:.0f} MB"
    yield Result("verify / (zstd -d + sha256sum + 1 s)", ours / (plain + 1), 2, detail)


def _seconds_for_an_sbom(count: int) -> float:
    sources = {f"flydsl/op/source{number}.py": sha256(bytes(number)) for number in range(10)}
    items = [
        Item(
            path=f"flydsl/op/gfx942/k{number}.hsaco",
            sha256=sha256(str(number).encode()),
            target="gfx942",
            origin=Origin.COMPILED,
            supplier=None,
            license="MIT",
            sources=sources,
            compilers=("flydsl 0.5.0",),
            results=dict.fromkeys(Check, CheckResult.PASSED),
            entries=[f"hip-kernel-provider/gfx942/kpack/a.kpack#k{count}_{number}"],
        )
        for number in range(count)
    ]
    started = time.process_time()
    sbom_writer.write("gfx942", "0" * 40, 0, "0" * 64, items)
    return time.process_time() - started


def sbom(_: Path) -> Iterator[Result]:
    """Writing and validating an SBOM of 10,000 objects, against one of 1,000."""
    _seconds_for_an_sbom(1)  # This loads the schema.
    few, many = _seconds_for_an_sbom(1000), _seconds_for_an_sbom(10_000)
    yield Result("SBOM of 10,000 / of 1,000", many / few, 11, f"{many:.2f} s against {few:.2f} s")
