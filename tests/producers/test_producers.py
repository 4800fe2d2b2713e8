import shutil

import pytest

from support import CHECKOUT, SHARDS

DECLARATION = """
from krepro.producers.declaration import SOURCE, Producer

PRODUCER = Producer(
    name="toy",
    title="toy",
    adapter="krepro.worker.adapters.toy:ToyAdapter",
    keys={"source": SOURCE, "offset": {"type": "integer"}},
    required_keys=("source", "offset"),
    shard_folder="Toys",
)
"""
ADAPTER = """
from pathlib import Path

from krepro.worker.adapters import Accepted, Adapter, Emitted


class ToyAdapter(Adapter):
    def prepare(self, group, importer):
        self.group = group

    def accept(self, row):
        return Accepted(row.values["n"], row.values, row.values)

    def emit(self, n):
        settings = self.group.settings
        value = n + settings["offset"] + int(Path(self.group.op_folder, settings["source"]).read_text())
        store = f"store i32 {value}, ptr addrspace(1) %p"
        ir = f"define amdgpu_kernel void @k(ptr addrspace(1) %p) {{ {store} ret void }}"

        def generate():
            file = self._tools.private_folder() / "k.ll"
            file.write_text(ir)
            return self._tools.compile_and_link(file, self.group.target, ["-x", "ir", "-O2", "-nogpulib"])

        return Emitted({"ir": ir}, generate)
"""
OP = "producer: toy\nsource: number\noffset: 5\ntargets: [gfx942]\nname: t{n}\ninstances: [{n: [1, 2]}]\n"
PROJECT = f"""
cmake_minimum_required(VERSION 3.21)
project(provider NONE)
include("{CHECKOUT}/cmake/Krepro.cmake")
krepro_add_shards(WORKSPACE .)
"""


@pytest.mark.long
def test_a_new_producer_is_one_declaration_and_one_adapter(empty, tmp_path, program, toolchain):
    program("cmake")
    shutil.copytree(CHECKOUT / "workflow", tmp_path / "extended/workflow")
    empty.write("../extended/workflow/krepro/producers/toy.py", DECLARATION)
    empty.write("../extended/workflow/krepro/worker/adapters/toy.py", ADAPTER)
    empty.env["PYTHONPATH"] = str(tmp_path / "extended/workflow")
    empty.write("external/t/op.yaml", OP)
    empty.write("external/t/number", "7")

    keys = empty.sh("krepro schema op").json["properties"]
    assert "toy" in keys["producer"]["enum"] and keys["offset"] == {"type": "integer"}
    empty.sh("snakemake")
    assert (empty / SHARDS / "gfx942/Toys/t/gfx942/toy_t.kdp.json").exists()
    assert len(empty.sh("krepro audit --rebuild all --json").json["rebuilt"]) == 2

    empty.write("CMakeLists.txt", PROJECT)
    assert "shards for gfx942" in empty.sh("cmake -B build/cmake").out
    assert "no shard" in empty.sh("cmake -B build/cmake -DHIPKERNELPROVIDER_ENABLE_TOY=OFF").out

    empty.write("external/t/number", "8")
    empty.edit("external/t/op.yaml", "offset: 5", "offset: 6")
    stale = empty.sh("krepro status --json", check=False)
    assert stale.codes == {"stale-source", "stale-pin"}


def test_a_key_of_one_producer_is_refused_for_another(frozen):
    frozen.append("external/saxpy/op.yaml", "builder: build\n")
    assert "builder has no meaning for a hip op" in frozen.krepro("status").err
