"""FlyDSL as it is used without krepro, to compare with. It runs in the toolchain's environment.

    plain_flydsl.py OP_FOLDER TARGET SPECS_JSON

It compiles every spec in this one process and prints the seconds that each took. With
FLYDSL_DUMP_IR set, it reads the object back from the dump and prints its SHA-256 instead.
"""

import hashlib
import importlib
import json
import os
import re
import sys
import time
from pathlib import Path


def object_from_dump(folder: Path) -> bytes:
    (dump,) = folder.glob("*/*_gpu_module_to_binary.mlir")
    (literal,) = re.findall(rb'bin = "((?:[^"\\]|\\.)*)"', dump.read_bytes())
    return re.sub(
        rb"\\([0-9A-F]{2}|.)", lambda m: bytes.fromhex(m[1].decode()) if m[1][1:] else m[1], literal
    )


def main(op_folder: str, target: str, specs: str) -> None:
    sys.path[:0] = [op_folder, f"{op_folder}/..", str(Path(__file__).parents[1] / "workflow")]
    from krepro.worker.adapters.flydsl.releases import stub_torch_if_missing
    from krepro.worker.isolation import limit_memory
    from krepro.worker.tools import Tools

    limit_memory(4096)
    scratch = Path(os.environ["FLYDSL_DUMP_DIR"])
    Tools(scratch).write_linker_wrapper(scratch / "llvm/bin/ld.lld", target, comment=None)
    os.environ.update(ARCH=target, FLYDSL_GPU_ARCH=target, ROCM_PATH=str(scratch))
    os.environ.update(COMPILE_ONLY="1", FLYDSL_RUNTIME_ENABLE_CACHE="0")
    with stub_torch_if_missing():
        importlib.import_module("flydsl.compiler")
    source = importlib.import_module("kernel")
    times = []
    for spec in json.loads(specs):
        started = time.perf_counter()
        source.build(source.Spec(**spec), target)
        times.append(time.perf_counter() - started)
    if "FLYDSL_DUMP_IR" in os.environ:
        print(hashlib.sha256(object_from_dump(scratch)).hexdigest())
    else:
        print(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
