import struct
import subprocess

from krepro.formats.amdgpu import BY_MACHINE, TARGETS, fixed_features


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


def test_fixed_features_are_read_as_clang_writes_them(toolchain, tmp_path):
    (zig,) = toolchain.folder.glob("lib/*/site-packages/ziglang/zig")
    (tmp_path / "empty.s").touch()
    for features in ("", "xnack+", "xnack-", "sramecc+", "sramecc-:xnack+"):
        target = f"-mcpu=gfx942:{features}".removesuffix(":")
        clang = [zig, "clang", "-target", "amdgcn-amd-amdhsa", target, "-c", "empty.s"]
        subprocess.run(clang, cwd=tmp_path, check=True)
        (flags,) = struct.unpack_from("<I", (tmp_path / "empty.o").read_bytes(), 48)
        assert fixed_features(flags) == features
