import struct
import subprocess

from krepro.formats.amdgpu import BY_MACHINE, TARGETS


def test_the_processor_table_agrees_with_clang(toolchain, tmp_path):
    (zig,) = toolchain.folder.glob("lib/*/site-packages/ziglang/zig")
    clang = [zig, "clang", "-target", "amdgcn-amd-amdhsa"]
    listed = subprocess.run([*clang, "--print-supported-cpus"], capture_output=True, text=True)
    names = [word for word in listed.stderr.split() if word.startswith("gfx")]
    assert len(names) > 40
    (tmp_path / "empty.s").touch()
    for name in names:
        subprocess.run([*clang, f"-mcpu={name}", "-c", "empty.s"], cwd=tmp_path, check=True)
        (flags,) = struct.unpack_from("<I", (tmp_path / "empty.o").read_bytes(), 48)
        assert BY_MACHINE[flags & 0xFF] == TARGETS[name]
