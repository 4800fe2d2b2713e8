"""Build host objects, libraries, static archives and wheels with the real clang, LLD and ar."""

import io
import itertools
import subprocess
import zipfile

from krepro.formats import bundle
from support.linting import assembly

_HIP = """\
struct dim3 {{ unsigned x, y, z; }};
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
{body}
"""
KERNEL = 'extern "C" __attribute__((global)) void {name}(float *p) {{ *p = 1; }}'


class Workshop:
    """A folder with the tools. Each method returns the bytes of what it has built."""

    def __init__(self, folder, bench, program):
        self._folder = folder
        self._bench = bench
        self._clang, self._bundler = program("clang-22"), program("clang-offload-bundler-22")
        self._ar = program("ar")
        self._numbers = itertools.count()
        # Debian's clang comes with no linker, so it gets the toolchain's LLD.
        script = f'#!/bin/sh\n[ "$1" = -flavor ] && shift 2\nexec {bench.tools._zig} ld.lld "$@"\n'
        for name in ("lld", "ld.lld"):
            (folder / name).write_text(script)
            (folder / name).chmod(0o755)

    def code(self, body="s_nop 0", *names, target="gfx942", spills=0, kernarg=0):
        """A code object with a kernel of each name. The first has the spills and the arguments."""
        names = names or ("k0",)
        source = assembly([body] * len(names), target)
        for number, name in enumerate(names):
            source = source.replace(f"k{number}", name)
        source = source.replace(".vgpr_count", f".vgpr_spill_count: {spills}, .vgpr_count", 1)
        source = source.replace("kernarg_segment_size: 0", f"kernarg_segment_size: {kernarg}", 1)
        return self._bench.assemble(source, target)

    def hip(self, body, *options):
        """The host object for a HIP source."""
        source = self._write(_HIP.format(body=body).encode(), ".hip")
        flags = ("-nogpuinc", "-nogpulib", "-O1", "-fPIC", "-c", "-B.")
        return self._run(self._clang, *flags, *options, source, "-o")

    def bundle(self, objects, *options):
        """The bundle of some code objects, by target."""
        triples = [
            "host-x86_64-unknown-linux-gnu",
            *(f"hipv4-amdgcn-amd-amdhsa--{t}" for t in objects),
        ]
        inputs = [f"-input={self._write(content)}" for content in (b"", *objects.values())]
        targets = f"-targets={','.join(triples)}"
        return self._run(self._bundler, "-type=o", targets, *inputs, *options, "-output")

    def host_object(self, content, section=".hip_fatbin"):
        """A host object with some bytes in a section, aligned as clang aligns a bundle."""
        text = f'.section {section},"a"\n.p2align 12\n.incbin "{self._write(content)}"\n'
        return self._run(self._clang, "-c", self._write(text.encode(), ".s"), "-o")

    def link(self, *objects):
        """The shared library of some host objects."""
        return self._run("./ld.lld", "-shared", *(self._write(one, ".o") for one in objects), "-o")

    def library(self, *units):
        """A library with a bundle for each unit, which is an object for gfx942 or a dict by target."""
        joined = b""
        for unit in units:
            objects = unit if isinstance(unit, dict) else {"gfx942": unit}
            items = [
                bundle.Item(f"hipv4-amdgcn-amd-amdhsa--{t}".encode(), c) for t, c in objects.items()
            ]
            joined += bundle.write(items) + bytes(7)
        return self.link(self.host_object(joined))

    def archive(self, members, flags="qc"):
        """The static archive of some (name, content) pairs."""
        paths = []
        for name, content in members:
            folder = self._folder / str(next(self._numbers))
            folder.mkdir()
            (folder / name).write_bytes(content)
            paths.append(folder / name)
        output = self._folder / f"{next(self._numbers)}.a"
        subprocess.run([self._ar, f"{flags}S", output, *paths], check=True)
        return output.read_bytes()

    def _write(self, content, suffix=""):
        path = self._folder / f"{next(self._numbers)}{suffix}"
        path.write_bytes(content)
        return path.name

    def _run(self, *command):
        name = f"{next(self._numbers)}.out"
        subprocess.run([*command, name], cwd=self._folder, check=True)
        return (self._folder / name).read_bytes()


def wheel(members, method=zipfile.ZIP_DEFLATED):
    """Return a zip file of some contents, by name."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()
