"""Run the toolchain's clang and LLD, which ship inside the `ziglang` wheel."""

import os
import shlex
import subprocess
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from krepro.worker.errors import BuildError

# LLD writes its packager's name into .comment. This script discards that section, so that a linker
# update changes only the objects that it links differently.
_LINKER_SCRIPT = "SECTIONS { /DISCARD/ : { *(.comment) } } INSERT AFTER .text;\n"
# This script puts the text of a .signature section exactly where LLD would put its own comment.
_SIGNING_SCRIPT = """\
SECTIONS { /DISCARD/ : { *(.comment) } .comment 0 : { *(.signature) } } INSERT BEFORE .symtab;
"""


class Tools:
    """Runs clang and LLD, with a scratch folder for each process.

    `fallback_zig` is the program to use if this toolchain has no `ziglang` of its own.
    """

    def __init__(self, scratch: Path, fallback_zig: str | None = None) -> None:
        self._scratch = scratch
        self._created_folder: Path | None = None
        self._zig = str(Path(sysconfig.get_path("platlib"), "ziglang", "zig"))
        if fallback_zig and not os.path.exists(self._zig):
            self._zig = fallback_zig
        script = scratch / "discard-comment.ld"
        script.write_text(_LINKER_SCRIPT)
        self._linker = [self._zig, "ld.lld", "--threads=1", "-T", str(script)]

    def private_folder(self) -> Path:
        """Return the calling process's own scratch folder, and create it on first use."""
        folder = self._scratch / str(os.getpid())
        if folder != self._created_folder:
            folder.mkdir(exist_ok=True)
            self._created_folder = folder
        return folder

    def run(self, tool: str, *arguments: str | Path, cwd: Path | None = None) -> None:
        """Run `clang` or `ld.lld`. Its messages go to the object's log."""
        extra_flags = self._host_independent_flags() if tool == "clang" else []
        self._call([self._zig, tool, *extra_flags, *map(str, arguments)], tool, cwd)

    def _host_independent_flags(self) -> list[str]:
        """Return flags that keep clang from using the host's ROCm or naming the host's folders."""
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
        """Run clang for a GPU target."""
        self.run("clang", "-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", *arguments)

    def compile_and_link(self, source: Path, target: str, options: Sequence[str]) -> bytes:
        """Compile a file of LLVM IR or assembly, and return the linked code object."""
        folder = self.private_folder()
        self.run_for(target, *options, "-c", source, "-o", folder / "kernel.o")
        self._call(
            [*self._linker, "-shared", "--no-undefined", "kernel.o", "-o", "kernel.hsaco"],
            "ld.lld",
            folder,
        )
        return (folder / "kernel.hsaco").read_bytes()

    def listing(self, source: Path, target: str, options: Sequence[str]) -> str:
        """Compile a source file, and return its assembly text."""
        output = self.private_folder() / "listing.s"
        self.run_for(target, *options, "-S", source, "-o", output)
        return output.read_text(errors="replace")

    def write_linker_wrapper(self, path: Path, target: str, comment: str | None) -> None:
        """Write a script that runs our LLD, for a compiler that calls `ld.lld` by itself.

        If there is a `comment`, the linker puts it into each object's .comment section.
        """
        path.parent.mkdir(parents=True, exist_ok=True)
        command = f'{shlex.join(self._linker)} "$@"'
        if comment:
            script = path.with_name("signature.ld")
            source = path.with_name("signature.s")
            signature = path.with_name("signature.o")
            script.write_text(_SIGNING_SCRIPT)
            codes = ", ".join(map(str, comment.encode() + b"\0"))
            source.write_text(f'.section .signature,"MS",@progbits,1\n.byte {codes}\n')
            self.run_for(target, "-c", source, "-o", signature)
            linker = shlex.join([*self._linker[:-1], str(script)])
            command = f'{linker} "$@" {shlex.quote(str(signature))}'
        path.touch(0o755)  # A confined process cannot change a file's mode later.
        path.write_text(f"#!/bin/sh\nexec {command}\n")

    def _call(self, command: list[str], tool: str, cwd: Path | None) -> None:
        if not os.path.exists(self._zig):
            raise BuildError("the toolchain has no `ziglang`, which holds clang and LLD")
        code = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, check=False).returncode
        if code:
            raise BuildError(f"{tool} {'crashed' if code < 0 else 'failed'} with status {code}")
