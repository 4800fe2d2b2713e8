"""Compile an engine's C code for the host, with the toolchain's clang."""

import ctypes
import functools
from collections.abc import Sequence
from pathlib import Path

from krepro.common.cache import Cache
from krepro.common.digests import digest_of, source_digest
from krepro.worker.tools import Tools

# There is no -Werror here, so that a newer clang's warning cannot stop a user's run. The tests add it.
C_FLAGS = "-O2 -std=gnu23 -nostdinc -fwrapv -fno-strict-aliasing -fno-math-errno -ffp-contract=off".split()


class HostCompiler:
    """Compiles, caches and loads the shared libraries whose C sources are part of krepro.

    The cache key covers those sources and not the compiler, so one build serves every workspace and
    toolchain.
    """

    def __init__(self, tools: Tools, cache: str | None) -> None:
        self._tools = tools
        self._cache = Cache(cache)

    def load(self, source: Path) -> ctypes.CDLL:
        """Load the library that `source` compiles to, and compile it first unless it is cached."""
        key = _cache_key(source)
        content = self._cache.get("engines", key)
        if content is None:
            content = compile_shared_library(self._tools, source, C_FLAGS).read_bytes()
            self._cache.put("engines", key, content)
        library = self._tools.private_folder() / f"{key}.so"
        if not library.exists():
            library.write_bytes(content)
        # The library is linked to nothing, so it finds the math functions only in the global scope.
        ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
        return ctypes.CDLL(str(library))


def compile_shared_library(
    tools: Tools, source: Path, flags: Sequence[str], linker_options: Sequence[str] = ()
) -> Path:
    """Compile one C file to a shared library, and return its path. The next call overwrites it."""
    folder = tools.private_folder()
    compiled, linked = folder / "host.o", folder / "host.so"
    tools.run("clang", *host_flags(), *flags, "-c", source, "-o", compiled)
    tools.run("ld.lld", "--threads=1", "-shared", *linker_options, compiled, "-o", linked)
    return linked


@functools.cache
def host_flags() -> list[str]:
    """Return the flags that make clang compile for this machine's processor.

    The worker's server calls this first and its children inherit the cached result, because the
    host's details are hidden from them.
    """
    level = "x86-64-v3" if " avx2 " in Path("/proc/cpuinfo").read_text() else "x86-64"
    return ["-target", "x86_64-linux-gnu", f"-march={level}", "-fPIC"]


def _cache_key(source: Path) -> str:
    """Return a key that covers all of the engines' C, since a source may include any of it."""
    files = Path(__file__).parent.rglob("*")
    sources = sorted(path for path in files if path.suffix in (".c", ".h"))
    digests = [source_digest(path.read_bytes()) for path in sources]
    return digest_of([source.name, C_FLAGS, host_flags(), digests])
