"""Give a test's workspace a GPU that is not there."""

import json
import sysconfig
from dataclasses import asdict
from pathlib import Path

from krepro.engines.host_compiler import shared_library
from krepro.toolchain.numerics_tools import on_the_cpu


def plug_in(project, bench, arch, name="Double", workgroups=None):
    """Returns the file that lists the digest of each object that HIP is given."""
    rocm, here = project.root.parent / "rocm", Path(__file__).parent
    if not rocm.exists():
        paths = json.dumps(json.dumps([str(here), sysconfig.get_path("platlib")]))
        library = shared_library(bench.tools, here / "hip.c", [f"-DPATHS={paths}"])
        (rocm / "lib").mkdir(parents=True)
        (rocm / "lib/libamdhip64.so").write_bytes(library.read_bytes())
    log = rocm / "loaded"
    log.write_text("")
    with project.entered():
        order = asdict(on_the_cpu(project.workspace))
    settings = {
        "arch": arch,
        "name": name,
        "log": str(log),
        "order": order,
        "workgroups": workgroups,
    }
    project.env |= {"ROCM_PATH": str(rocm), "HIP_DOUBLE": json.dumps(settings)}
    return log
