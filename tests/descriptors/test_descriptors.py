"""Test the settings of `op.yaml` for an op's descriptors, and for an archive that has none."""

import gzip
import json
import shutil

import pytest

from krepro.formats import kpack
from krepro.model.folder import Folder
from krepro.shards.contents import descriptor_files
from support import CHECKOUT, SHARDS
from support.provider import ROOT, Tree, id_of, resolved, sample

OP = "external/gemm"
FOLDER = f"{SHARDS}/gfx942/{OP}"
KDP = f"{FOLDER}/gfx942/prebuilt_gemm.kdp.json"
TABLE = "file;priority;dtype;causal;tile\r\nMI300/a.co;9;bf16;true;64\r\nb.co;2;f16;false;\r\n"


@pytest.fixture(scope="module")
def _gemm(tmp_path_factory):
    top = Tree(tmp_path_factory.mktemp("gemm"))
    top.write("vendor/MI300/a.co", sample("gfx942"))
    top.write("vendor/b.co", sample("gfx942", 256))
    project = Tree.create(top / "project")
    project.cache.mkdir()
    project.krepro("import", top / "vendor", "--op", "gemm", "--license", "MIT")
    project.commit()
    return project


@pytest.fixture
def imported(_gemm, tmp_path):
    return Tree(_gemm.copy(tmp_path / "gemm").root)


@pytest.fixture(scope="module")
def _tabled(_gemm, tmp_path_factory):
    project = _gemm.copy(tmp_path_factory.mktemp("tabled") / "project")
    project.write(f"{OP}/objects.csv", TABLE)
    project.append(f"{OP}/op.yaml", "instances: [{table: objects.csv}]\n")
    assert project.krepro("gate", "--json").codes == {"stale-row"}
    project.regenerate()
    return project


@pytest.fixture
def gemm(_tabled, tmp_path):
    """Two prebuilt objects, with their metadata in a table."""
    return Tree(_tabled.copy(tmp_path / "gemm").root)


def kernels_with(project, settings):
    """Add settings to op.yaml, pack and check, and return the kernels of the pack if it has one."""
    project.append(f"{OP}/op.yaml", settings)
    for stage in ("pack", "check-shards"):
        outcome = project.krepro(stage)
        assert outcome.code == 0, outcome.text
    return project.read(KDP)["kernelDescriptors"] if (project / KDP).exists() else None


def test_a_table_gives_prebuilt_objects_their_metadata_and_priorities(gemm):
    assert [(each["priority"], each["metadata"]) for each in kernels_with(gemm, "")] == [
        (9, {"dtype": "bf16", "causal": True, "tile": 64}),
        (2, {"dtype": "f16", "causal": False, "tile": 0}),
    ]


def test_a_row_of_empty_cells_has_the_same_fields_as_the_others(gemm):
    gemm.write(f"{OP}/objects.csv", "file,tile\nMI300/a.co,64\nb.co,\n")
    gemm.append(f"{OP}/op.yaml", "engine: {defaults: {tile: 7}}\n")
    gemm.regenerate()
    assert [each["metadata"] for each in kernels_with(gemm, "")] == [{"tile": 64}, {"tile": 7}]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("b.co", "c.co", "names c.co, which the op does not hold"),
        ("b.co;2;f16;false;\r\n", "", "has no row"),
        ("b.co", "MI300/a.co", "also has the row"),
        (";9;", ";8;", "priority or symbol of MI300/a.co changed"),
    ],
)
def test_a_table_that_does_not_fit_the_objects_packs_nothing(gemm, old, new, words):
    gemm.write(f"{OP}/objects.csv", TABLE.replace(old, new))
    outcome = gemm.krepro("pack")
    assert outcome.code != 0 and words in outcome.text


def test_fields_are_typed_translated_added_and_dropped(gemm):
    settings = """descriptors:
  fields:
    causal: {type: int}
    data_type: {from: dtype, translate: {bf16: BF16, f16: HALF}}
    operation: {value: forward}
    tile: drop
"""
    first, second = (each["metadata"] for each in kernels_with(gemm, settings))
    assert json.dumps(first) == '{"causal": 1, "data_type": "BF16", "operation": "forward"}'
    assert json.dumps(second) == '{"causal": 0, "data_type": "HALF", "operation": "forward"}'
    types = [each["type"] for each in gemm.read(f"{FOLDER}/prebuilt_gemm.kmd.json")["fields"]]
    assert types == ["int", "string", "string"]


def test_ids_the_dialect_and_files_of_its_own_can_be_set(gemm):
    gemm.write(f"{OP}/models/rank.bin", b"\0\r\n")
    gemm.edit("params.yaml", "provider: portable", "provider: adapter")
    settings = f"""descriptors:
  heuristics: b
  files: [models/rank.bin]
  ued: {{id: {id_of("engine")}, numerical_notes: [tensor_core]}}
  uhd:
    id: {id_of("scorer")}
    adapter: tree_data
    tree_data: {{artifact: models/rank.bin}}
    features_signature: [$kernel.tile]
    features_hash: "sha256:0123456789abcdef"
    trained_against: {{selector_revision: "1"}}
  kdp: {{gfx942: {{id: {id_of("pack")}}}}}
  ukd: {{gfx942/b.co: {{id: {id_of("b")}}}}}
"""
    assert kernels_with(gemm, settings)[1]["id"] == id_of("b")
    assert (gemm.read(KDP)["id"], gemm.read(KDP)["engine"]) == (id_of("pack"), id_of("engine"))
    engine = gemm.read(f"{FOLDER}/prebuilt_gemm.ued.json")
    assert engine["sort_kernel_catalog"] == {"default": id_of("scorer")}
    assert gemm.tree(f"{FOLDER}/models") == {"rank.bin": b"\0\r\n"}
    gemm.commit()
    assert gemm.krepro("trace", id_of("b"), "--json").only_object["name"] == "b.co"

    gemm.write(f"{OP}/models/rank.bin", b"\1")
    assert gemm.krepro("check-shards", "--json").codes == {"shard-changed"}
    gemm.edit(f"{OP}/op.yaml", "  files: [models/rank.bin]\n", "")
    gemm.krepro("pack")
    assert gemm.krepro("check-shards", "--json").codes == {"scorer-off"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("descriptors: {fields: {dtype: {type: int}}}", "which is not of type int"),
        ("descriptors: {fields: {dtyp: drop}}", "did you mean 'dtype'"),
        ("descriptors: {fields: {dtype: keep}}", "must be `drop`"),
        ("descriptors: {ued: {id: 7}}", "descriptors.ued.id"),
        ("descriptors: {ued: {colour: red}}", "unknown key 'colour'"),
        ("descriptors: {uhd: {name: x}}", "needs a dialect"),
        ("descriptors: {heuristics: auto, uhd: {bogus: 1}}", "unknown key 'bogus'"),
        ("descriptors: {ukd: {gfx942/c.co: {name: x}}}", "nothing is called 'gfx942/c.co'"),
        ("descriptors: {files: [absent.bin]}", "absent.bin"),
        ("descriptors: {kdp: {gfx942: {arch: []}}}", "follows from"),
        ("descriptors: {folder: ../up}", "must not hold `..`"),
        ("archive: {name: hip_kernel_provider}", "choose another"),
        ("archive: {name: a}\nengine: {name: 'a:b'}", "no meaning beside archive"),
    ],
)
def test_a_wrong_setting_is_explained(gemm, settings, words):
    gemm.append(f"{OP}/op.yaml", settings)
    outcome = gemm.krepro("pack")
    assert outcome.code == 2 and words in outcome.err and f"{OP}/op.yaml" in outcome.err


def test_dropping_what_tells_two_kernels_apart_is_found(gemm):
    gemm.append(f"{OP}/op.yaml", "descriptors: {fields: {dtype: drop, causal: drop, tile: drop}}")
    gemm.krepro("pack")
    assert gemm.krepro("check-shards", "--json").codes == {"loader-drops-engine"}


def test_an_archive_of_its_own_is_keyed_by_path_and_has_no_descriptor(imported, tmp_path):
    kernels_with(imported, "archive: {name: sdpa, group: attention, prefix: fmha, install_to: asm}")
    path = f"{SHARDS}/gfx942/kpack/sdpa_gfx942.kpack"
    assert set(imported.tree(f"{SHARDS}/gfx942")) == {"kpack/sdpa_gfx942.kpack", f"{OP}/NOTICE"}
    content = (imported / path).read_bytes()
    archive = kpack.read(content)
    assert archive.table["group_name"] == "attention"
    assert {entry.key: archive.extract(entry) for entry in archive.entries.values()} == {
        "fmha/MI300/a.co": sample("gfx942"),
        "fmha/b.co": sample("gfx942", 256),
    }
    imported.commit()
    assert imported.krepro("trace", "fmha/b.co", "--json").only_object["name"] == "b.co"

    plugins = Tree(tmp_path / "plugins")
    assert imported.krepro("install-shards", plugins.root).code == 0
    assert (plugins / "arch_content/asm/gfx942/sdpa_gfx942.kpack").read_bytes() == content
    assert not (plugins / ROOT / "gfx942/kpack").exists()
    assert imported.krepro("check-shards", "--out", plugins.root).code == 0
    plugins.flip("arch_content/asm/gfx942/sdpa_gfx942.kpack", 200)
    assert imported.krepro("check-shards", "--out", plugins.root).code == 1

    blobs = [kpack.Compressor()(sample("gfx942", threads)) for threads in (256, 64)]
    swapped = list(zip(("fmha/MI300/a.co", "fmha/b.co"), blobs, strict=True))
    imported.write(path, kpack.write("attention", "gfx942", swapped, with_variant_keys=False))
    assert imported.krepro("check-shards", "--json").codes == {"entry-damaged"}


def test_a_workspace_can_name_its_archives(imported):
    imported.edit("params.yaml", "archive: hip_kernel_provider", "archive: ours")
    kernels_with(imported, "")
    assert list(imported.tree(f"{SHARDS}/gfx942/kpack")) == ["ours_gfx942.kpack"]
    assert len(resolved(imported / SHARDS / "gfx942")) == 2


def test_a_rocke_kernel_has_evidence_of_the_spec_that_was_bound(tiny):
    tiny = Tree(tiny.root)
    fields = "    causal: bool = True\n    dtype: str = 'bf16'\n    window: int | None = None\n"
    tiny.edit("rocke/k/kernel.py", "    n: int\n", f"    n: int\n{fields}")
    rules = "{causal: {type: int}, dtype: {translate: {bf16: BF16}}, operation: {value: fwd}}"
    tiny.append("rocke/k/op.yaml", f"descriptors: {{fields: {rules}}}\n")
    tiny.regenerate()
    assert (tiny.krepro("pack").code, tiny.krepro("check-shards").code) == (0, 0)

    stem = f"{SHARDS}/gfx942/rocKE/k/rocke_k_gfx942.kdp"
    pack = tiny.read(f"{stem}.json")
    (consumer,) = pack["provenance"]["specialization_contract"]["consumers"]
    assert consumer["metadata_fields"] == ["n", "causal", "dtype"]
    assert consumer["matcher_only_fields"] == ["window", "operation"]
    assert consumer["vocabulary"] == {"dtype": {"bf16": "BF16"}}

    kernel = pack["kernelDescriptors"][0]
    sidecar = json.loads(gzip.decompress((tiny / f"{stem}.provenance.json.gz").read_bytes()))
    seen = sidecar["entries"][kernel["id"]]["provenance"]["effective_spec"]["observations"]
    (request,) = seen["requests"].values()
    assert json.dumps(request["values"]) == '{"causal": 1, "dtype": "BF16", "n": 1}'
    assert (seen["arch"], seen["code_object_sha256"]) == (
        "gfx942",
        kernel["kernel_source"]["sha256"],
    )


def test_a_partial_translation_fails_until_version_3_completes_its_vocabulary(tiny):
    tiny = Tree(tiny.root)
    tiny.edit("rocke/k/kernel.py", "    n: int\n", "    n: int\n    dtype: str = 'bf16'\n")
    tiny.append("rocke/k/op.yaml", "descriptors: {fields: {dtype: {translate: {f16: HALF}}}}\n")
    tiny.regenerate()
    tiny.edit("params.yaml", "version: 3", "version: 2")
    tiny.krepro("pack")
    outcome = tiny.krepro("check-shards", "--json")
    assert (outcome.code, outcome.codes) == (1, {"vocabulary-partial"})

    tiny.edit("params.yaml", "version: 2", "version: 3")
    assert (tiny.krepro("pack").code, tiny.krepro("check-shards").code) == (0, 0)
    pack = tiny.read(f"{SHARDS}/gfx942/rocKE/k/rocke_k_gfx942.kdp.json")
    (consumer,) = pack["provenance"]["specialization_contract"]["consumers"]
    assert consumer["vocabulary"] == {"dtype": {"f16": "HALF", "bf16": "bf16"}}


def test_a_rocke_source_that_upstream_cannot_import_is_exported_as_objects(tiny):
    tiny = Tree(tiny.root)
    assert tiny.krepro("descriptors").code == 0
    folder = "build/descriptors/rocKE/k/gfx942"
    pack = tiny.read(f"{folder}/rocke_k.kdp.json")
    source = pack["kernelDescriptors"][0]["kernel_source"]
    assert source["kind"] == "hsaco" and (tiny / folder / source["file"]).exists()
    (consumer,) = pack["provenance"]["specialization_contract"]["consumers"]
    assert (consumer["bindings"], consumer["matcher_only_fields"]) == ({}, ["n"])


def test_a_rule_can_read_a_later_kernels_signature_and_the_dynamic_lds(empty):
    op = "flydsl/rmsnorm_bwd"
    empty.add_op(op, CHECKOUT / op)
    shutil.copy(CHECKOUT / op / "gfx942.lock.json", empty / op)
    rules = "{reduce_signature: {type: string}, shared_mem_bytes: {from: dynamic_lds}}"
    empty.append(f"{op}/op.yaml", f"descriptors: {{fields: {rules}}}\n")
    files = descriptor_files(empty.workspace, "gfx942", [Folder(op, "gfx942")])
    pack = json.loads(files["FlyDSL/rmsnorm_bwd/gfx942/flydsl_rmsnorm_bwd.kdp.json"])
    metadata = pack["kernelDescriptors"][0]["metadata"]
    arguments = json.loads(metadata["reduce_signature"])
    assert [each["offset"] for each in arguments] == [0, 8, 24, 32]
    assert metadata["shared_mem_bytes"] == 0


@pytest.mark.parametrize(
    ("provider", "scorer", "repair"),
    [
        ("portable", "native: {symbol: mine}", ("b", "adapter")),
        ("custom", "payload: mine", ("a", "heuristic")),
    ],
)
def test_a_scorer_of_the_users_own_ships_or_is_refused(gemm, provider, scorer, repair):
    gemm.edit("params.yaml", "provider: portable", f"provider: {provider}")
    gemm.append(f"{OP}/op.yaml", f"descriptors: {{heuristics: auto, uhd: {{{scorer}}}}}\n")
    dialect, fitting = repair
    said = gemm.krepro("pack").text
    assert f"`heuristics: {dialect}`" in said and f"`provider: {fitting}`" in said
    gemm.edit(f"{OP}/op.yaml", "heuristics: auto", f"heuristics: {dialect}")
    gemm.edit("params.yaml", f"provider: {provider}", f"provider: {fitting}")
    assert gemm.krepro("pack").code == gemm.krepro("check-shards").code == 0
    assert "mine" in json.dumps(gemm.read(f"{FOLDER}/prebuilt_gemm.uhd.json"))
