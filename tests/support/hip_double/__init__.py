"""Give a test's workspace a simulated GPU, by means of a double of HIP's library."""

import json
from dataclasses import asdict
from pathlib import Path

import msgpack

from krepro.engines.host_compiler import compile_shared_library
from krepro.toolchain.numerics_tools import find_machine_engine_tools


def plug_in(project, bench, arch, name="Double", workgroups=None):
    """Make the project's commands find a simulated GPU, and return the path of its log.

    The log lists the digest of each object that HIP loads. With `workgroups`, the double runs only
    that many workgroups of each launch.
    """
    rocm, here = project.root.parent / "rocm", Path(__file__).parent
    if not rocm.exists():
        # The double runs in the toolchain's Python, which lacks msgpack.
        site_packages = Path(msgpack.__file__).parents[1]
        # The inner call writes a Python list, and the outer call quotes it as a C string.
        paths = json.dumps(json.dumps([str(here), str(site_packages)]))
        library = compile_shared_library(bench.tools, here / "hip.c", [f"-DPATHS={paths}"])
        (rocm / "lib").mkdir(parents=True)
        (rocm / "lib/libamdhip64.so").write_bytes(library.read_bytes())
    log = rocm / "loaded"
    log.write_text("")
    with project.entered():
        order = asdict(find_machine_engine_tools(project.workspace))
    settings = {
        "arch": arch,
        "name": name,
        "log": str(log),
        "order": order,
        "workgroups": workgroups,
    }
    project.env |= {"ROCM_PATH": str(rocm), "HIP_DOUBLE": json.dumps(settings)}
    return log
