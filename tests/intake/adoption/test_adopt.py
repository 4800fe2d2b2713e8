"""Check that an adopted provider tree ships the same objects and descriptors as before."""

import gzip
import json
import shutil

import pytest

from support import SHARDS
from support.provider import MEMBERS, Tree, descriptor, id_of, resolved, sample

pytestmark = pytest.mark.slow


NORM = "FlyDSL/norm"
KDP = f"{NORM}/gfx942/norm.kdp.json"
OBJECT = f"{NORM}/gfx942/norm_t64.hsaco"
MANIFEST = f"{NORM}/gfx942/manifest.json"


@pytest.fixture
def empty(empty):
    """A workspace for any loader's dialect, as these tests adopt ops of several."""
    empty.edit("params.yaml", "provider: portable", "provider: custom")
    return empty


def without(body, *keys):
    return {key: value for key, value in body.items() if key not in keys}


def assert_shipped_unchanged(upstream, project, folder=NORM):
    """Assert that the shards hold an op's authored descriptors and objects unchanged.

    `arch` and `kernel_source` may differ, because upstream's packer rewrites them too.
    """
    packs = list((upstream / folder).rglob("*.kdp.json"))
    assert packs
    for path in packs:
        authored = json.loads(path.read_text())
        arches = []
        for name in authored["arch"]:
            arches += MEMBERS.get(name, [name])
        for arch in arches:
            shard = Tree(project / SHARDS / arch)
            packed = shard.read(path.relative_to(upstream.root))
            rewritten = ("arch", "kernelDescriptors")
            assert without(packed, *rewritten) == without(authored, *rewritten)
            objects = resolved(shard.root)
            for shipped, original in zip(
                packed["kernelDescriptors"], authored["kernelDescriptors"], strict=True
            ):
                rewritten = ("arch", "kernel_source", "provenance")
                assert without(shipped, *rewritten) == without(original, *rewritten)
                source = original["kernel_source"]
                assert shipped["kernel_source"]["symbol"] == source["symbol"]
                assert objects[original["id"]] == (path.parent / source["file"]).read_bytes()
            for shared in (upstream / folder).glob("*.json"):
                assert (shard / folder / shared.name).read_bytes() == shared.read_bytes()


def pack_and_check(project):
    for stage in ("pack", "check-shards"):
        outcome = project.krepro(stage, "--json")
        assert (outcome.code, outcome.findings) == (0, set()), outcome.text
    return Tree(project / SHARDS)


@pytest.mark.long
def test_a_root_is_adopted_pushed_pulled_and_packed_unchanged(empty, upstream, tmp_path):
    upstream.author("rocKE/conv", ["gfx950"], dialect="b")
    upstream.change("rocKE/conv/conv.ued.json", lambda engine: engine.update(version="1.1"))
    upstream.change("rocKE/conv/gfx950/conv.kdp.json", lambda pack: pack.update(version="1.1"))
    upstream.change(KDP, lambda pack: pack["kernelDescriptors"][0].update({"x-note": "naïve"}))
    upstream.write(f"{NORM}/selection.bin", b"\r\n\0weights")
    upstream.write(f"{NORM}/tuning.txt", "a\r\nb\r\n")
    before = upstream.tree(".")

    adopted = empty.krepro("adopt", upstream.root, "--json").json
    assert (adopted["ok"], adopted["findings"]) == (True, [])
    assert {op["op"]: op["objects"] for op in adopted["ops"]} == {
        "external/norm": {"gfx12-generic": 2, "gfx942": 2},
        "external/conv": {"gfx950": 2},
    }
    assert upstream.tree(".") == before
    empty.sh(f"dvc remote modify ingestor url '{tmp_path}/remote' && dvc push")
    empty.sh("git config core.autocrlf input")
    empty.append(".gitignore", "*.bin\n")
    empty.commit("Adopt both")

    clone = empty.clone(tmp_path / "clone", "--config core.autocrlf=true")
    assert clone.krepro("pack", "--json").codes == {"data-not-pulled"}
    clone.sh("dvc pull")
    shards = pack_and_check(clone)
    assert_shipped_unchanged(upstream, clone)
    assert_shipped_unchanged(upstream, clone, "rocKE/conv")
    for name in ("selection.bin", "tuning.txt"):
        assert (shards / f"gfx1201/{NORM}/{name}").read_bytes() == before[f"{NORM}/{name}"]
    assert not [name for name in shards.tree(".") if name.endswith(("manifest.json", ".md"))]
    assert clone.krepro("audit", "--remote").code == 0

    # Exporting the descriptors gives the original tree back.
    assert clone.krepro("descriptors", "--out", tmp_path / "back").code == 0
    assert Tree(tmp_path / "back").tree(".").items() >= before.items()


def test_an_adopted_op_is_traced_and_diffed(empty, upstream):
    empty.krepro("adopt", upstream / NORM, "--origin", "the provider")
    empty.commit("Adopt norm")
    shards = pack_and_check(empty)
    kernel = shards.read(f"gfx942/{KDP}")["kernelDescriptors"][0]
    for what in (kernel["id"], kernel["kernel_source"]["toc_key"], "gfx942/norm_t64"):
        traced = empty.krepro("trace", what)
        assert traced.code == 0 and "0.3.4" in traced.out and "Adopt norm" in traced.out, what
    assert empty.krepro("trace", id_of("norm.ued")).code == 0
    assert empty.krepro("trace", shards / "gfx1200").code == 0

    upstream.change(KDP, lambda pack: pack["kernelDescriptors"][1].update(priority=7))
    upstream.write(OBJECT, sample("gfx942", 256))
    (upstream / MANIFEST).unlink()
    assert empty.krepro("adopt", upstream / NORM).code == 0
    review = empty.krepro("diff", "HEAD").out
    assert "norm_t64" in review and "priority" in review and KDP in review
    pack_and_check(empty)
    assert_shipped_unchanged(upstream, empty)
    assert f"external/norm/authored/{KDP}" in empty.quarantined


def test_adopting_again_changes_nothing_and_drops_nothing_unasked(empty, upstream):
    empty.krepro("adopt", upstream.root)
    empty.commit()
    assert empty.krepro("adopt", upstream.root).code == 0
    assert (empty.dirty(), empty.quarantined) == ("", {})

    shutil.rmtree(upstream / NORM / "gfx942")
    assert "--replace" in empty.krepro("adopt", upstream.root).err and empty.dirty() == ""
    assert empty.krepro("adopt", upstream.root, "--replace").code == 0
    assert "gfx942" not in {path.name for path in pack_and_check(empty).root.iterdir()}
    assert empty.quarantined["external/norm/gfx942/norm_t64.hsaco"] == sample("gfx942")


def test_an_edited_descriptor_is_stale_until_it_is_recorded(empty, upstream):
    empty.krepro("adopt", upstream.root)
    shards = pack_and_check(empty)
    authored = Tree(empty / "external/norm/authored")
    authored.change(KDP, lambda pack: pack["kernelDescriptors"][0].update(priority=3))
    assert empty.krepro("pack", "--json").codes == {"stale-row"}
    empty.regenerate()
    assert empty.krepro("check-shards").code == 1
    pack_and_check(empty)
    assert shards.read(f"gfx942/{KDP}")["kernelDescriptors"][0]["priority"] == 3

    authored.change(KDP, lambda pack: pack["kernelDescriptors"].pop())
    empty.regenerate()
    assert empty.krepro("status", "--json").findings == {
        ("not-shipped", "external/norm/gfx942/norm_t256.hsaco")
    }


def test_a_lost_pack_is_an_error(adopted):
    (adopted / "external/norm/authored" / KDP).unlink()
    assert "has a kernel for gfx942" in adopted.krepro("gate").err


def test_an_op_is_recognised_by_where_it_ships(adopted, upstream):
    upstream.author("rocKE/norm")
    assert "is another op" in adopted.krepro("adopt", upstream / "rocKE/norm").err
    assert adopted.dirty() == ""
    adopted.sh("git mv external/norm external/renamed")
    again = adopted.krepro("adopt", upstream / NORM, "--json").json
    assert [op["op"] for op in again["ops"]] == ["external/renamed"]


def test_ops_that_share_a_matcher_move_one_at_a_time(empty, upstream):
    upstream.author("FlyDSL/other", ["gfx942"])
    shared = descriptor("common", "umd", scope="graph", match_symbol="common.match")
    upstream.put("shared/common.umd.json", shared)
    for pack in (KDP, "FlyDSL/other/gfx942/other.kdp.json"):
        upstream.change(pack, lambda pack: pack["matchers"].append(shared["id"]))
    shared_dispatcher = id_of("norm.udd")
    upstream.change(
        "FlyDSL/other/gfx942/other.kdp.json", lambda pack: pack.update(dispatch=shared_dispatcher)
    )
    assert "norm.udd.json: keep it" in empty.krepro("adopt", upstream / NORM).err
    assert pack_and_check(empty).read("gfx942/shared/common.umd.json") == shared
    assert empty.krepro("adopt", upstream / "FlyDSL/other").code == 0
    assert len(resolved(pack_and_check(empty) / "gfx942")) == 4
    assert not (empty / SHARDS / "gfx1200/shared").exists()

    empty.edit("external/other/authored/shared/common.umd.json", "common.match", "another")
    assert "would both ship shared/common.umd.json" in empty.krepro("pack").err


def test_a_pack_that_names_a_generic_target_keeps_that_name(empty, upstream):
    def name_it(pack):
        for body in (pack, *pack["kernelDescriptors"]):
            body["arch"] = ["gfx12-generic"]

    path = f"{NORM}/gfx12-generic/norm.kdp.json"
    upstream.change(path, name_it)
    empty.krepro("adopt", upstream.root)
    shards = pack_and_check(empty)
    assert_shipped_unchanged(upstream, empty)
    assert shards.read(f"gfx1201/{path}")["arch"] == ["gfx12-generic"]
    assert shards.tree("gfx1201") == shards.tree("gfx1200")
    assert (shards / "gfx1201/kpack/hip_kernel_provider_gfx12-generic.kpack").exists()


def test_a_kernel_may_have_a_file_of_its_own_and_several_launches(empty, upstream):
    pack = upstream.read(KDP)
    first, second = pack["kernelDescriptors"]
    upstream.put(f"{NORM}/gfx942/alone.ukd.json", first | {"provenance": {"by": "hand"}})
    launches = {"main": first["kernel_source"], "reduce": second.pop("kernel_source")}
    second |= {"version": "1.1", "sources": launches}
    upstream.put(KDP, pack | {"kernelDescriptors": [first["id"], second]})
    assert empty.krepro("adopt", upstream.root).code == 0

    shard = Tree(pack_and_check(empty) / "gfx942")
    by_id, inline = shard.read(KDP)["kernelDescriptors"]
    assert by_id == first["id"] and list(inline["sources"]) == ["main", "reduce"]
    alone = shard.read(f"{NORM}/gfx942/alone.ukd.json")
    assert alone["kernel_source"] == inline["sources"]["main"] and "provenance" not in alone
    sidecar = (shard / f"{NORM}/gfx942/alone.ukd.provenance.json.gz").read_bytes()
    assert json.loads(gzip.decompress(sidecar))["entries"][by_id]["provenance"]["by"] == "hand"


def test_a_trained_model_ships_with_its_scorer(empty, upstream):
    scorer = descriptor("norm", "uhd", kind="model", payload="models/rank.bin")
    upstream.put(f"{NORM}/norm.uhd.json", scorer)
    assert "names the model" in empty.krepro("adopt", upstream.root).out
    upstream.write(f"{NORM}/models/rank.bin", b"\0\1")
    # Upstream also keeps models in folders by architecture, which the engine need not name.
    by_arch = {"adapter": "tree_data", "objective": "max", "tree_data": {"artifact": "model.bin"}}
    by_arch |= {"features_signature": ["$kernel.threads"], "features_hash": "sha256:" + "0" * 16}
    by_arch |= {"trained_against": {"selector_revision": "1"}}
    upstream.put(f"{NORM}/heuristics/gfx1201/tflops.uhd.json", descriptor("fit", "uhd", **by_arch))
    upstream.write(f"{NORM}/heuristics/gfx1201/model.bin", b"\2")
    assert empty.krepro("adopt", upstream.root).code == 0
    shards = pack_and_check(empty)
    assert shards.tree(f"gfx942/{NORM}/models") == {"rank.bin": b"\0\1"}
    assert shards.tree(f"gfx1201/{NORM}/heuristics") == upstream.tree(f"{NORM}/heuristics")
    assert shards.tree(f"gfx1200/{NORM}/heuristics") == {}


def test_a_pointer_is_checked_and_its_remote_kept(empty, upstream):
    upstream.sh(f"git init -q && dvc init -q && dvc add -q {NORM}/gfx942")
    upstream.append(f"{NORM}/gfx942.dvc", "  remote: theirs\n")
    upstream.edit(KDP, "936", "937")
    assert "names other files" in empty.krepro("adopt", upstream.root).out
    upstream.edit(KDP, "937", "936")
    empty.append(".dvc/config", "['remote \"theirs\"']\n    url = ../theirs\n")
    assert empty.krepro("adopt", upstream.root, "--json").findings == set()
    assert "remote: theirs" in (empty / "external/norm/gfx942.dvc").read_text()

    shutil.rmtree(upstream / NORM / "gfx942")
    shutil.rmtree(upstream / NORM / "gfx12-generic")
    never_pulled = empty.krepro("adopt", upstream.root)
    assert never_pulled.code == 1 and "dvc pull gfx942.dvc" in never_pulled.out


def in_kernel(**keys):
    return lambda tree: tree.change(KDP, lambda pack: pack["kernelDescriptors"][0].update(keys))


def with_source(**keys):
    def change(pack):
        pack["kernelDescriptors"][0]["kernel_source"].update(keys)

    return lambda tree: tree.change(KDP, change)


def in_manifest(**keys):
    return lambda tree: tree.change(MANIFEST, lambda manifest: manifest.update(keys))


ONLY_A_SOURCE = {"kind": "rocke", "source": "k.py", "builder": "build", "spec": {}}
OBSTACLES = {
    "only a source": (
        in_kernel(kernel_source=ONLY_A_SOURCE),
        "norm_t64.hsaco ukd is only a source",
    ),
    "other bytes": (lambda t: t.write(OBJECT, sample("gfx942", 256)), "does not have the SHA-256"),
    "unlisted object": (lambda t: t.write(f"{OBJECT}.co", sample("gfx942")), "does not list"),
    "another target's manifest": (in_manifest(arch="gfx950"), "not gfx950"),
    "false resources": (
        lambda t: t.change(MANIFEST, lambda m: m["instances"][0].update(lds_bytes=9)),
        "does not have the lds_bytes",
    ),
    "object of no pack": (lambda t: t.write(f"{NORM}/a.co", sample("gfx950")), "has no kernel"),
    "newer manifest": (in_manifest(manifest_version=2), "of version 2"),
    "missing object": (lambda t: (t / OBJECT).unlink(), "does not exist"),
    "truncated object": (lambda t: t.write(OBJECT, sample("gfx942")[:99]), "norm_t64.hsaco"),
    "lfs pointer": (lambda t: t.write(OBJECT, "version https://git-lfs.x"), "git lfs pull"),
    "wrong symbol": (with_source(symbol="nope"), "exports no kernel nope"),
    "object outside": (with_source(file="../../../../x.co"), "outside the descriptors' root"),
    "wrong target": (with_source(file="../gfx12-generic/norm_t64.hsaco"), "is built for gfx12"),
    "broken JSON": (lambda t: t.write(KDP, "{"), "norm.kdp.json"),
    "unknown key": (in_kernel(schema=1), "unknown key 'schema'"),
    "no schema": (lambda t: (t / NORM / "norm.kmd.json").unlink(), "names the KMD"),
    "names that differ only in case": (
        lambda t: t.write(f"{NORM}/GFX942.source.md", ""),
        "Windows and macOS",
    ),
}


@pytest.mark.parametrize("name", OBSTACLES)
def test_an_op_that_cannot_be_adopted_completely_is_reported_and_not_copied(empty, upstream, name):
    damage, message = OBSTACLES[name]
    damage(upstream)
    outcome = empty.krepro("adopt", upstream.root, "--json")
    assert (outcome.code, outcome.codes) == (1, {"not-adopted"}) and message in outcome.out
    assert not (empty / "external").exists()


def test_the_other_ops_are_still_adopted_and_files_outside_any_op_are_reported(empty, upstream):
    upstream.author("rocKE/conv", ["gfx950"])
    upstream.write("README.md", "")
    upstream.write("rocKE/conv/.notes", "")
    in_kernel(kernel_source=ONLY_A_SOURCE)(upstream)
    outcome = empty.krepro("adopt", upstream.root, "--json")
    assert [op["op"] for op in outcome.json["ops"]] == ["external/conv"]
    assert {path for _, path in outcome.findings} == {
        str(upstream / KDP),
        str(upstream / "README.md"),
        str(upstream / "rocKE/conv/.notes"),
    }
    assert outcome.code == 1


def test_a_folder_of_bare_objects_is_for_import(empty, tmp_path):
    Tree(tmp_path).write("bare/a.co", sample("gfx942"))
    assert "`krepro import`" in empty.krepro("adopt", tmp_path / "bare").err
