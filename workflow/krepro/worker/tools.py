"""The toolchain's clang and LLD, which ship inside the `ziglang` wheel."""

import os
import shlex
import subprocess
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from krepro.worker.errors import BuildError

# LLD writes its packager's name into .comment. Without it, a linker update changes only the
# objects that it really changes.
_LINKER_SCRIPT = "SECTIONS { /DISCARD/ : { *(.comment) } } INSERT AFTER .text;\n"
# This puts a given text just where LLD would put its own.
_SIGNING_SCRIPT = """\
SECTIONS { /DISCARD/ : { *(.comment) } .comment 0 : { *(.signature) } } INSERT BEFORE .symtab;
"""


class Tools:
    """Runs clang and LLD, with a scratch folder for each process."""

    def __init__(self, scratch: Path, spare_zig: str | None = None) -> None:
        self.scratch = scratch
        self._made: Path | None = None
        self._zig = str(Path(sysconfig.get_path("platlib"), "ziglang", "zig"))
        if spare_zig and not os.path.exists(self._zig):
            self._zig = spare_zig
        script = scratch / "discard-comment.ld"
        script.write_text(_LINKER_SCRIPT)
        self._linker = [self._zig, "ld.lld", "--threads=1", "-T", str(script)]

    def private_folder(self) -> Path:
        folder = self.scratch / str(os.getpid())
        if folder != self._made:
            folder.mkdir(exist_ok=True)
            self._made = folder
        return folder

    def run(self, tool: str, *arguments: str | Path, cwd: Path | None = None) -> None:
        """Run `clang` or `ld.lld`. Its messages go to the object's log."""
        own = self._hostless() if tool == "clang" else []
        self._call([self._zig, tool, *own, *map(str, arguments)], tool, cwd)

    def _hostless(self) -> list[str]:
        """Clang then looks for no ROCm on the host, and names no folder of it in debug information."""
        return [
            "--start-no-unused-arguments",
            "--no-default-config",
            "-no-canonical-prefixes",
            "--rocm-path=/dev/null",
            "-fdebug-compilation-dir=.",
            f"-fdebug-prefix-map={self.private_folder()}=.",
            "--end-no-unused-arguments",
        ]

    def run_for(self, target: str, *arguments: str | Path) -> None:
        """Run clang for a GPU."""
        self.run("clang", "-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", *arguments)

    def compile_and_link(self, source: Path, target: str, options: Sequence[str]) -> bytes:
        """LLVM IR or assembly to a code object."""
        folder = self.private_folder()
        self.run_for(target, *options, "-c", source, "-o", folder / "kernel.o")
        self._call(
            [*self._linker, "-shared", "--no-undefined", "kernel.o", "-o", "kernel.hsaco"],
            "ld.lld",
            folder,
        )
        return (folder / "kernel.hsaco").read_bytes()

    def listing(self, source: Path, target: str, options: Sequence[str]) -> str:
        """LLVM IR to assembly."""
        output = self.private_folder() / "listing.s"
        self.run_for(target, *options, "-S", source, "-o", output)
        return output.read_text(errors="replace")

    def write_linker_wrapper(self, path: Path, target: str, comment: str | None) -> None:
        """For a compiler that runs `ld.lld` itself."""
        path.parent.mkdir(parents=True, exist_ok=True)
        command = f'{shlex.join(self._linker)} "$@"'
        if comment:
            script, source, signature = (
                path.with_name(f"signature.{end}") for end in ("ld", "s", "o")
            )
            script.write_text(_SIGNING_SCRIPT)
            codes = ", ".join(map(str, comment.encode() + b"\0"))
            source.write_text(f'.section .signature,"MS",@progbits,1\n.byte {codes}\n')
            self.run_for(target, "-c", source, "-o", signature)
            linker = shlex.join([*self._linker[:-1], str(script)])
            command = f'{linker} "$@" {shlex.quote(str(signature))}'
        path.touch(0o755)  # a confined process cannot change a mode afterwards
        path.write_text(f"#!/bin/sh\nexec {command}\n")

    def _call(self, command: list[str], tool: str, cwd: Path | None) -> None:
        if not os.path.exists(self._zig):
            raise BuildError("the toolchain has no `ziglang`, which holds clang and LLD")
        code = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, check=False).returncode
        if code:
            raise BuildError(f"{tool} {'crashed' if code < 0 else 'failed'} with status {code}")
