"""Compile an engine's C code for the host, with the toolchain's clang."""

import ctypes
import functools
from collections.abc import Sequence
from pathlib import Path

from krepro.common.cache import Cache
from krepro.common.digests import digest_of, source_digest
from krepro.worker.tools import Tools

_FLAGS = "-O2 -std=gnu23 -nostdinc -fwrapv -fno-strict-aliasing -fno-math-errno -ffp-contract=off".split()


class Builder:
    """The sources are krepro's own, so one build serves every workspace and toolchain."""

    def __init__(self, tools: Tools, cache: str | None) -> None:
        self._tools = tools
        self._cache = Cache(cache)

    def load(
        self, source: Path, linking: Sequence[str] = (), *, is_global: bool = False
    ) -> ctypes.CDLL:
        parts = sorted(
            path for path in Path(__file__).parent.rglob("*") if path.suffix in (".c", ".h", ".map")
        )
        names = [Path(word).name for word in (str(source), *linking)]
        key = digest_of(
            [names, _FLAGS, _host(), [source_digest(path.read_bytes()) for path in parts]]
        )
        content = self._cache.get("engines", key)
        if content is None:
            content = shared_library(self._tools, source, _FLAGS, linking).read_bytes()
            self._cache.put("engines", key, content)
        library = self._tools.private_folder() / f"{key}.so"
        if not library.exists():
            library.write_bytes(content)
        ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
        return ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL if is_global else ctypes.RTLD_LOCAL)


def shared_library(
    tools: Tools, source: Path, flags: Sequence[str], linking: Sequence[str] = ()
) -> Path:
    folder = tools.private_folder()
    tools.run("clang", *_host(), *flags, "-w", "-c", source, "-o", folder / "host.o")
    tools.run(
        "ld.lld", "--threads=1", "-shared", *linking, folder / "host.o", "-o", folder / "host.so"
    )
    return folder / "host.so"


@functools.cache  # so the server reads it, from which the host is not hidden
def _host() -> list[str]:
    level = "x86-64-v3" if " avx2 " in Path("/proc/cpuinfo").read_text() else "x86-64"
    return ["-target", "x86_64-linux-gnu", f"-march={level}", "-fPIC"]
