"""Test installs into a plugin's folder that another packer also fills."""

import json
import shutil

import pytest

from support import SHARDS
from support.provider import ROOT, Tree, id_of, resolved, sample

SHARD = f"{ROOT}/gfx942"
ARCHIVE = f"{SHARD}/kpack/hip_kernel_provider_gfx942.kpack"
RECEIPT = f"{SHARD}/.krepro-ours.receipt"


@pytest.fixture
def plugins(tmp_path):
    tree = Tree(tmp_path / "prefix/lib/hipdnn_plugins/engines")
    tree.install("conv")
    return tree


def install(project, plugins, *flags):
    assert project.krepro("pack", *flags).code == 0
    return project.krepro("install-shards", plugins.root, "--json", *flags)


def test_both_sets_of_kernels_resolve_and_this_workspaces_can_be_removed_again(adopted, plugins):
    before = plugins.tree(".")
    assert install(adopted, plugins).code == 0
    assert plugins.tree(".").items() >= before.items()
    kernels = resolved(plugins / SHARD)
    assert len(kernels) == 3 and kernels[id_of("conv.ukd")] == sample("gfx942")
    assert not [name for name in plugins.tree(".") if name.endswith((".gz", ".stamp"))]
    assert install(adopted, plugins).json["written"] == 0

    checked = adopted.krepro("check-shards", "--out", plugins.root, "--json")
    assert (checked.code, checked.codes) == (0, {"shard-shared"})
    alone = plugins.krepro("check-shards", "--out", ".", "--provider", "heuristic", "--json").json
    assert (alone["ok"], alone["entries"]) == (True, 7)

    assert adopted.krepro("install-shards", plugins.root, "--remove").code == 0
    assert plugins.tree(".") == before


def test_another_packers_archive_is_never_overwritten(adopted, plugins):
    before = plugins.tree(".")
    adopted.edit("params.yaml", "archive: ours", "archive: hip_kernel_provider")
    refused = install(adopted, plugins)
    assert refused.findings == {("file-in-the-way", str(plugins / ARCHIVE))}
    assert refused.code == 1 and "pack.archive" in refused.out and plugins.tree(".") == before


def test_a_file_that_another_packer_replaced_is_neither_overwritten_nor_removed(adopted, plugins):
    install(adopted, plugins)
    path = f"{SHARD}/FlyDSL/norm/norm.udd.json"
    plugins.edit(path, "norm.dispatch", "newer")
    assert install(adopted, plugins).findings == {("file-in-the-way", str(plugins / path))}
    adopted.krepro("install-shards", plugins.root, "--remove")
    assert "newer" in (plugins / path).read_text()


def same_name(plugins):
    plugins.install("twin", "twins", engine="theirs:norm")


def same_name_after_a_comment(plugins):
    same_name(plugins)
    plugins.edit(f"{SHARD}/twin/twin.ued.json", "{\n", '/* "ours" */ { // too\n')


def same_id(plugins):
    plugins.install("norm", "twins")
    plugins.change(f"{SHARD}/norm/norm.ued.json", lambda engine: engine.update(knobs=[]))


def same_tuple(plugins):
    plugins.install("norm", "twins")
    plugins.change(f"{SHARD}/norm/norm.kdp.json", lambda pack: pack.update(id=id_of("second")))


@pytest.mark.parametrize(
    ("clash", "words"),
    [
        (same_name, "also called theirs:norm"),
        (same_name_after_a_comment, "also called theirs:norm"),
        (same_id, "theirs:norm is dropped, as this file has the id"),
        (same_tuple, "repeats the metadata tuple"),
    ],
)
def test_a_clash_stops_the_install_and_fails_the_check(adopted, plugins, clash, words):
    install(adopted, plugins)
    clash(plugins)
    for checker in (adopted, plugins):
        checked = checker.krepro("check-shards", "--out", plugins.root, "--json")
        assert checked.code == 1 and "loader-drops-engine" in checked.codes and words in checked.out

    adopted.krepro("install-shards", plugins.root, "--remove")
    before = plugins.tree(".")
    refused = install(adopted, plugins)
    assert refused.code == 1 and words in refused.out and plugins.tree(".") == before


def test_what_newer_loaders_accept_is_no_clash(adopted, plugins):
    adopted.edit("params.yaml", "provider: heuristic", "provider: custom")
    pattern = {"version": "1.1", "graph_match": {"nodes": [{"kind": "op"}]}}
    plugins.change(f"{SHARD}/conv/conv.ued.json", lambda engine: engine.update(pattern))
    copy = json.loads((adopted / "external/norm/authored/FlyDSL/norm/norm.udd.json").read_text())
    plugins.put(f"{SHARD}/conv/copy.udd.json", copy | {"provenance": {"by": "them"}})
    assert install(adopted, plugins).findings == set()
    flags = ("--out", ".", "--provider", "custom", "--json")
    assert plugins.krepro("check-shards", *flags).findings == set()


def test_a_clash_among_the_others_is_only_a_warning(adopted, plugins):
    plugins.install("twin", "twins", engine="theirs:conv")
    outcome = install(adopted, plugins)
    assert (outcome.code, outcome.codes) == (0, {"loader-drops-engine"})


def test_a_later_install_removes_what_is_no_longer_shipped(adopted, plugins):
    install(adopted, plugins)
    adopted.edit("params.yaml", "archive: ours", "archive: renamed")
    assert install(adopted, plugins, "--arch", "gfx942").code == 0
    assert set(plugins.tree(f"{SHARD}/kpack")) == {
        "hip_kernel_provider_gfx942.kpack",
        "renamed_gfx942.kpack",
    }
    assert (plugins / ROOT / "gfx1200/kpack/ours_gfx1200.kpack").exists()


def test_the_other_packers_part_is_checked_too(adopted, plugins):
    install(adopted, plugins)
    plugins.write(ARCHIVE, (plugins / SHARD / "kpack/ours_gfx942.kpack").read_bytes())
    checked = adopted.krepro("check-shards", "--out", plugins.root, "--json")
    assert checked.code == 1 and "entry-missing" in checked.codes


@pytest.mark.parametrize("command", ["check-shards", "audit"])
def test_no_installed_shard_is_skipped_silently(adopted, plugins, command):
    install(adopted, plugins, "--arch", "gfx1200,gfx1201")
    checked = adopted.krepro(command, "--out", plugins.root, "--json")
    assert (checked.code, checked.findings) == (0, {("shard-shared", str(plugins / SHARD))})
    (plugins / ROOT / "gfx1200/.krepro-ours.receipt").unlink()
    plugins.write(f"{ROOT}/gfx1200/kpack/ours_gfx1200.kpack", "junk")
    assert adopted.krepro(command, "--out", plugins.root).code == 1


def test_another_workspace_with_the_same_names_is_not_taken_for_this_one(
    adopted, plugins, tmp_path
):
    install(adopted, plugins)
    before = plugins.tree(".")
    for name, code in (("clone", 0), ("stranger", 1)):
        other = adopted.copy(tmp_path / name)
        shutil.rmtree(other / "build")
        if name == "stranger":
            other.sh("git commit -q --amend -m Another")
        assert install(other, plugins).code == code and plugins.tree(".") == before


def test_a_clash_with_our_own_older_shard_says_so(adopted, plugins):
    install(adopted, plugins)
    adopted.edit("external/norm/authored/FlyDSL/norm/norm.udd.json", "norm.dispatch", "newer")
    assert "install every architecture" in install(adopted, plugins, "--arch", "gfx942").out
    assert install(adopted, plugins).code == 0


def test_a_tree_that_was_never_packed_is_not_taken_for_an_installed_one(adopted, plugins):
    outcome = adopted.krepro("install-shards", plugins.root, "--from", "tree", "--json")
    assert {each["repair"] for each in outcome.json["findings"]} == {"krepro pack --out tree"}


def test_only_our_part_of_a_shared_shard_is_rebuilt(tiny, plugins):
    tiny.edit("params.yaml", "archive: hip_kernel_provider", "archive: ours")
    tiny.commit()
    install(tiny, plugins)
    rebuilt = tiny.krepro("rebuild", plugins / SHARD)
    assert rebuilt.code == 0 and "7 files of other packers" in rebuilt.err


def test_a_damaged_shard_is_not_installed(adopted, plugins):
    adopted.krepro("pack")
    adopted.flip(f"{SHARDS}/gfx942/kpack/ours_gfx942.kpack", 300)
    assert adopted.krepro("install-shards", plugins.root).code == 1
    assert not (plugins / ROOT / "gfx1200").exists()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"receipt_version": 1', '"receipt_version": 2', "upgrade krepro"),
        ("hip-kernel-provider/gfx942/kpack", "../../..", "leaves its folder"),
    ],
)
def test_a_receipt_that_cannot_be_trusted_removes_nothing(adopted, plugins, old, new, words):
    install(adopted, plugins)
    plugins.edit(RECEIPT, old, new)
    before = plugins.tree(".")
    outcome = adopted.krepro("install-shards", plugins.root, "--remove")
    assert outcome.code == 2 and words in outcome.err and plugins.tree(".") == before


@pytest.fixture
def without_receipt(frozen, tmp_path):
    """A plugin's folder with a copy of the gfx950 shard of `frozen`, and no receipt."""
    plugins = Tree(tmp_path / "my plugins")
    for name, content in frozen.tree(f"{SHARDS}/gfx950").items():
        if not name.endswith(".gz"):
            plugins.write(f"{ROOT}/gfx950/{name}", content)
    return plugins


def test_a_shard_with_no_receipt_stops_the_install_until_it_is_repaired(frozen, without_receipt):
    plugins = without_receipt
    before = plugins.tree(".")
    assert frozen.krepro("install-shards", plugins.root, "--remove").code == 0
    flags = ("--arch", "gfx950", "--producer", "rocke")
    refused = install(frozen, plugins, *flags)
    (error,) = [each for each in refused.json["findings"] if each["severity"] == "error"]
    assert (error["code"], error["path"]) == ("file-in-the-way", str(plugins / ROOT / "gfx950"))
    assert refused.code == 1 and plugins.tree(".") == before

    frozen.sh(error["repair"])
    assert install(frozen, plugins, *flags).code == 0
    assert not (plugins / ROOT / "gfx950/external").exists()
    assert frozen.quarantined.items() >= before.items()


def test_a_shard_with_exactly_the_right_bytes_gets_a_receipt(frozen, without_receipt):
    assert install(frozen, without_receipt, "--arch", "gfx950").json["written"] == 0
    assert frozen.krepro("install-shards", without_receipt.root, "--remove").code == 0
    assert without_receipt.tree(".") == {}


def test_a_part_of_the_right_files_is_completed_and_claimed(frozen, without_receipt):
    next(without_receipt.root.rglob("*.udd.json")).unlink()
    assert install(frozen, without_receipt, "--arch", "gfx950").json["written"] == 1
    assert frozen.krepro("install-shards", without_receipt.root, "--remove").code == 0
    assert without_receipt.tree(".") == {}


def test_identical_files_beside_foreign_ones_are_never_removed(frozen, without_receipt):
    without_receipt.write(f"{ROOT}/gfx950/README", "another packer's")
    before = without_receipt.tree(".")
    assert install(frozen, without_receipt, "--arch", "gfx950").code == 0
    assert frozen.krepro("install-shards", without_receipt.root, "--remove").code == 0
    assert without_receipt.tree(".") == before


SYMBOLS = [
    f"{op}.{role}" for op in ("norm", "conv") for role in ("graph", "match", "dispatch", "score")
]


def test_an_engine_whose_symbol_the_provider_lacks_is_reported(adopted, plugins, program):
    install(adopted, plugins)

    def missing(file):
        outcome = adopted.krepro("check-shards", "--out", plugins.root, "--symbols", file, "--json")
        found = (each for each in outcome.json["findings"] if each["code"] == "symbol-missing")
        return outcome.code, [each["message"].partition(",")[0] for each in found]

    adopted.write("all.txt", "\ufeff# registered\r\n" + "\r\n".join(SYMBOLS))
    adopted.write("some.txt", "\n".join(SYMBOLS[1:]))
    assert missing("all.txt") == (0, [])
    assert missing("some.txt") == (1, ["theirs:norm needs norm.graph"])

    names = ", ".join(f'"{symbol}"' for symbol in ["a_norm.graph", *SYMBOLS[1:-1], "conv.score_v2"])
    adopted.write("provider.cpp", f"const char *registered[] = {{{names}}};")
    adopted.sh(f"{program('g++')} -O2 -shared -fPIC provider.cpp -o provider.so")
    assert missing("provider.so") == (
        1,
        ["theirs:norm needs norm.graph", "theirs:conv needs conv.score"],
    )
