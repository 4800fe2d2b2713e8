"""Tests of the GPU engine, on the real HIP library without a device and on a double with one."""

import pytest

from support import RMSNORM, RMSNORM_ROW, SHARDS
from support.hip_double import plug_in


@pytest.mark.parametrize("command", ["numerics --engine gpu", "tune"])
def test_a_missing_library_or_device_is_reported(empty, optional_part, command):
    no_library = empty.sh(f"krepro {command}", check=False, ROCM_PATH="/nowhere")
    assert no_library.code == 2 and "install ROCm, set ROCM_PATH" in no_library.err
    wrong = empty.sh(f"krepro {command} --hip-library params.yaml", check=False)
    assert wrong.code == 2 and "--hip-library" in wrong.err

    library = optional_part("lib/libamdhip64.so", "hip-runtime-amd")
    hidden = {"ROCM_PATH": str(library.parents[1]), "HIP_VISIBLE_DEVICES": "-1"}
    no_device = empty.sh(f"krepro {command}", check=False, **hidden)
    assert no_device.code == 2
    assert "finds no device (hipGetDeviceCount gave hipError" in no_device.err


@pytest.mark.long
def test_the_shards_own_bytes_are_launched_and_judged(empty, bench):
    empty.add_catalog_op(RMSNORM, "gfx11-generic", RMSNORM_ROW)
    empty.regenerate()
    loaded = plug_in(empty, bench, "gfx1151")

    def run():
        return empty.sh("krepro numerics --engine gpu", check=False)

    assert "run `krepro pack`" in run().err
    empty.krepro("pack")
    empty.sh(f"rm -r {RMSNORM}/gfx11-generic .dvc/cache")
    output = run().out
    assert "1 object passed 7 cases" in output and "on Double (gfx1151)" in output
    (digest,) = set(loaded.read_text().split())
    assert digest in (empty / RMSNORM / "gfx11-generic.sha256").read_text()
    empty.flip(f"{SHARDS}/gfx1151/kpack/hip_kernel_provider_gfx1151.kpack", 600)
    assert run().code == 1

    empty.edit(
        f"{RMSNORM}/kernel.py", "(y, self.index, self.width)", "(y, self.index + 1, self.width)"
    )
    empty.regenerate()
    empty.krepro("pack")
    assert "a kernel wrote past the end of y" in run().out
    plug_in(empty, bench, "gfx942")
    assert "nothing-to-check" in run().out
