import subprocess

import pytest

from support.tiny import add_builder, add_native


@pytest.mark.long
def test_a_rocm_on_the_host_is_not_read(empty, tmp_path, toolchain):
    if subprocess.run("unshare --mount true", shell=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    add_builder(empty, "rocke/k")
    add_native(empty, "external/k", "k.hip", "#define VALUE 1")
    rocm = "mkdir -p /opt/rocm/bin && echo HIP_VERSION_MAJOR=6 > /opt/rocm/bin/.hipVersion"
    empty.sh(f"unshare --mount sh -c 'mount -t tmpfs tmpfs /opt && {rocm} && snakemake regen'")
    assert empty.krepro("status", "--json").findings == set()
