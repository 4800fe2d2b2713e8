"""Check `krepro lint PATH`, which needs no workspace."""

import json
import os
import signal
import struct
import zlib

import pytest

from krepro.formats import bundle, kpack
from krepro.lint.checker import MOST_PER_RULE
from krepro.toolchain import llvm_process
from krepro.toolchain.llvm_process import CrashedError, LlvmProcess
from support import Project
from support.linting import assembly, lint

FAULT = "global_load_dword v1, v0, s[0:1]; v_mov_b32 v2, v1"


@pytest.fixture(scope="module")
def objects(bench):
    def build(body, target="gfx942"):
        return bench.assemble(assembly([body], target), target)

    return {
        "right": build("s_nop 0"),
        "faulty": build(FAULT),
        "repeated": build("; ".join([FAULT] * 30)),
        "old": build("s_nop 0", "gfx1030"),
    }


@pytest.fixture
def folder(tmp_path, objects):
    """A folder that is no workspace, with a cache of its own."""
    (tmp_path / "here").mkdir()
    project = Project(tmp_path / "here")
    project.cache = tmp_path / "cache"
    for name, content in objects.items():
        project.write(f"{name}.co", content)
    return project


def test_a_finding_has_both_instructions_the_rule_and_the_repair(folder):
    outcome = folder.krepro("lint", "right.co", "faulty.co", "--json")
    (finding,) = outcome.json["findings"]
    address = finding["address"]
    assert outcome.code == 1
    assert finding | {"message": ""} == {
        "code": "lint-wait",
        "path": "faulty.co",
        "message": "",
        "repair": f"insert `s_waitcnt vmcnt(0)` before {address:#x}",
        "severity": "error",
        "rule": "read-before-wait",
        "member": None,
        "kernel": "k0",
        "address": address,
        "instruction": "v_mov_b32_e32 v2, v1",
        "cause_address": address - 8,
        "cause_instruction": "global_load_dword v1, v0, s[0:1]",
        "shipment": None,
    }

    again = folder.krepro("lint", "right.co", "faulty.co")
    assert again.code == 1
    assert again.out.splitlines() == [
        f"error[lint-wait] faulty.co: {finding['message']} [read-before-wait]; {finding['repair']}",
        "1 finding",
        "lint: 1 of 2 objects clean, 1 with findings (2 from the cache)",
    ]
    assert folder.krepro("lint", "right.co").code == 0


def test_addresses_are_those_that_llvm_objdump_prints(folder, program):
    (finding,) = folder.krepro("lint", "faulty.co", "--json").json["findings"]
    listing = folder.sh(f"{program('llvm-objdump-22')} -d faulty.co").out
    (line,) = [line for line in listing.splitlines() if finding["instruction"] in line]
    assert f"// {finding['address']:012X}:" in line


def test_folders_bundles_and_archives_are_searched_and_bad_files_stop_nothing(folder, objects):
    items = [
        bundle.Item(b"host-x86_64-unknown-linux--", b""),
        bundle.Item(b"hipv4-amdgcn-amd-amdhsa--gfx942:xnack+", objects["right"]),
        bundle.Item(b"hipv4-amdgcn-amd-amdhsa--gfx942:xnack-", objects["faulty"]),
    ]
    plain = bundle.write(items)
    folder.write("tree/bundle", plain)
    folder.write(
        "tree/packed", b"CCOB" + struct.pack("<HHI8x", 1, 0, len(plain)) + zlib.compress(plain)
    )
    compress = kpack.Compressor()
    entries = [(name, compress(objects[name])) for name in ("right", "faulty")]
    folder.write("tree/deep/a.kpack", kpack.write("group", "gfx942", entries))
    folder.write("tree/no suffix", objects["faulty"])
    folder.write("tree/README", "Not code.")
    folder.write("tree/short.co", objects["right"][:900])
    folder.write("tree/lfs.co", "version https://git-lfs.github.com/spec/v1\n")
    folder.write("empty/notes.txt", "")
    os.mkfifo(folder / "tree/pipe")

    outcome = folder.krepro("lint", "tree", "tree/README", "absent.co", "empty", "old.co", "--json")
    assert {(one["code"], one["path"], one.get("member")) for one in outcome.json["findings"]} == {
        ("lint-wait", "tree/bundle", "gfx942:xnack-"),
        ("lint-wait", "tree/packed", "gfx942:xnack-"),
        ("lint-wait", "tree/deep/a.kpack", "faulty"),
        ("lint-wait", "tree/no suffix", None),
        ("lint-unreadable", "tree/README", None),
        ("lint-unreadable", "tree/short.co", None),
        ("lint-unreadable", "tree/lfs.co", None),
        ("lint-unreadable", "absent.co", None),
        ("nothing-to-check", "empty", None),
        ("lint-not-checked", "old.co", None),
    }
    assert [outcome.json[key] for key in ("clean", "faulty", "not_checked")] == [3, 4, 5]
    assert folder.krepro("lint", "old.co").code == 1


@pytest.mark.parametrize("is_compressed", [False, True])
def test_each_of_several_joined_bundles_is_checked(folder, objects, is_compressed):
    def bundled(name):
        content = bundle.write([bundle.Item(b"hipv4-amdgcn-amd-amdhsa--gfx942", objects[name])])
        if is_compressed:
            content = b"CCOB" + struct.pack("<HHI8x", 1, 0, len(content)) + zlib.compress(content)
        return content + bytes(100)

    folder.write("joined.hipfb", bundled("right") + bundled("faulty"))
    folder.write("tail.hipfb", bundled("faulty") + objects["right"])
    joined, before_tail, tail = folder.krepro("lint", "joined.hipfb", "tail.hipfb", "--json").json[
        "findings"
    ]
    assert (joined["code"], joined["member"]) == ("lint-wait", "bundle2/gfx942")
    assert (tail["code"], before_tail["code"]) == ("lint-unreadable", "lint-wait")


@pytest.mark.parametrize(
    ("old", "new"), [(".name: k0", ".name: k1"), (".symbol: k0.kd", ".symbol: k1.kd")]
)
def test_a_kernel_is_checked_whatever_its_metadata_says(bench, old, new):
    source = assembly([FAULT, "s_nop 0"], "gfx942").replace(old, new)
    assert "read-before-wait" in [one.rule for one in lint(bench.assemble(source, "gfx942"))]


def test_a_log_is_written_through_a_pipe_or_a_link(folder):
    os.mkfifo(folder / "pipe")
    reader = os.open(folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    (folder / "link").symlink_to("target")
    for name in ("pipe", "link", "link"):
        assert folder.krepro("lint", "right.co", "--sarif", name).code == 0
    assert os.read(reader, 1000) == (folder / "target").read_bytes() != b""
    assert (folder / "pipe").is_fifo() and (folder / "link").is_symlink()
    os.close(reader)

    folder.sh("krepro lint right.co --sarif /proc/self/fd/3 3> third")
    assert (folder / "third").read_bytes() == (folder / "target").read_bytes()
    assert folder.krepro("lint", "right.co", "--ops", "x", "--sarif", "link").code == 2
    assert (folder / "link").is_symlink() and not (folder / "target").exists()

    (folder / "out").symlink_to("/proc/self/fd/1")
    folder.write("log", "earlier\n")
    folder.sh("krepro lint right.co --sarif out >> log")
    earlier, log, summary = (folder / "log").read_text().splitlines()
    assert (earlier, json.loads(log)["version"], summary[:5]) == ("earlier", "2.1.0", "lint:")


def test_a_repeated_fault_is_listed_only_so_often(folder):
    findings = folder.krepro("lint", "repeated.co", "--json").json["findings"]
    assert len(findings) == MOST_PER_RULE
    assert findings[-1]["message"].endswith("10 more places in this kernel break the same rule")


def test_sarif_says_the_same_and_replaces_only_its_own_log(folder, objects):
    folder.write("a b.co", objects["faulty"])
    (finding,) = folder.krepro("lint", "a b.co", "--json", "--sarif", "out/log.sarif").json[
        "findings"
    ]
    (run,) = json.loads((folder / "out/log.sarif").read_text())["runs"]
    (result,) = run["results"]
    assert (
        [rule["id"] for rule in run["tool"]["driver"]["rules"]]
        == [result["ruleId"]]
        == ["lint-wait"]
    )
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b.co"},
        "address": {"absoluteAddress": finding["address"]},
    }

    assert folder.krepro("lint", "right.co", "--ops", "x", "--sarif", "out/log.sarif").code == 2
    assert not (folder / "out/log.sarif").exists()
    assert folder.krepro("lint", "--sarif", "faulty.co", "right.co").code == 2
    assert (folder / "faulty.co").read_bytes() == objects["faulty"]


def test_a_crash_of_the_decoder_costs_one_result(objects):
    def check(name):
        return process.call("krepro.lint.checker:check", objects[name], {})

    with LlvmProcess() as process:
        assert check("right") == []
        process._process.send_signal(signal.SIGSEGV)
        with pytest.raises(CrashedError, match="Segmentation"):
            check("right")
        assert len(check("faulty")) == 1


def test_without_the_disassembler_nothing_is_clean_or_cached(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(llvm_process, "find_llvm", lambda: None)
        assert folder.krepro("lint", "right.co", "--json").codes == {"lint-not-checked"}
    assert folder.krepro("lint", "right.co", "--json").json["cached"] == 0


def test_the_objects_of_a_library_are_checked_and_can_be_selected(folder, objects, workshop):
    unknown = objects["right"][:48] + b"\xfe" + objects["right"][49:]
    library = workshop.library(
        {"gfx942": objects["right"], "gfx1030": objects["old"], "gfx9999": unknown},
        {"gfx942": objects["faulty"], "gfx950": b"BC\xc0\xde"},
    )
    folder.write("tree/libx.so.1", library)
    (folder / "tree/libx.so").symlink_to("libx.so.1")
    folder.write("host.o", workshop.host_object(b"text", ".rodata"))
    outcome = folder.krepro("lint", "tree", "host.o", "--json")
    assert [(one["code"], one.get("member")) for one in outcome.json["findings"]] == [
        ("lint-not-checked", "bundle1/gfx1030"),
        ("lint-unreadable", "bundle1/gfx9999"),
        ("lint-not-checked", "bundle2/gfx950"),
        ("lint-wait", "bundle2/gfx942"),
        ("nothing-to-check", None),
    ]
    selected = folder.krepro("lint", "tree", "--targets", "gfx942", "--names", "bundle1/*")
    assert selected.code == 0 and "1 of 1 object clean, 4 objects not selected" in selected.out
    assert folder.krepro("lint", "tree", "--targets", "gfx1100").code == 1
    assert folder.krepro("lint", "tree", "--names", "bundle1/*,typo").code == 2
