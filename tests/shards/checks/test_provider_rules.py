"""Show check-shards failing on a shard that breaks each of the provider's rules."""

import json
from dataclasses import replace

import pytest

from krepro.formats.descriptor_loaders import LOADERS, PROVIDERS, Feature
from krepro.model.workspace import Workspace
from krepro.shards.checks.from_locks import check_descriptors_from_locks
from krepro.shards.contents import descriptor_files
from krepro.workspace.selection import select
from support import CHECKOUT, CONV, SHARDS
from support.provider import ROOT, Tree, descriptor, id_of

STEM = f"{ROOT}/gfx942/norm/norm"
SCORER, SCHEMA = id_of("norm.uhd"), id_of("norm.kmd")
SLOT = {"name": "main", "metadata": SCHEMA}
NATIVE = {"adapter": "native", "objective": "max", "native": {"symbol": "norm.score"}}
TRAINED = {
    "features_signature": ["$kernel.threads"],
    "features_hash": "sha256:" + "0" * 16,
    "trained_against": {"selector_revision": "1"},
}
TREE = {"adapter": "tree_data", "objective": "max", "tree_data": {"artifact": "m.bin"}, **TRAINED}
LINEAR = {"adapter": "linear_data", "objective": "min", "linear_data": {"artifact": "m"}, **TRAINED}
SLOTTED = {"version": "1.1", "slots": [SLOT], "metadata": None, "knobs": None}
EMBEDDED = {"kind": "embedded_source", "source_file": "a.cpp", "entry_point": "a"}
PACKED = "the kernel's own source"  # `change` replaces this under `sources`


@pytest.fixture
def shard(tmp_path):
    """One real kernel in a plugin's folder, with descriptors that every loader reads."""
    tree = Tree(tmp_path)
    tree.install("norm")
    (tree / f"{STEM}.uhd.json").unlink()
    tree.change(f"{STEM}.ued.json", lambda engine: engine.pop("heuristic"))
    return tree


def change(shard, edits):
    """Set keys of the shard's descriptors, by kind. None removes a key."""
    for kind, keys in edits.items():
        if kind == "uhd":
            shard.put(f"{STEM}.uhd.json", descriptor("norm", "uhd"))
        path = f"{STEM}.{'kdp' if kind in ('ukd', 'source') else kind}.json"
        body = document = shard.read(path)
        if kind in ("ukd", "source"):
            body = document["kernelDescriptors"][0]
            source = body["kernel_source"]
            body = source if kind == "source" else body
        for key, value in keys.items():
            if value is None:
                body.pop(key, None)
            elif key == "sources":
                body[key] = {name: source if v is PACKED else v for name, v in value.items()}
            else:
                body[key] = value
        shard.put(path, document)


def check(shard, provider=None):
    flags = ["--provider", provider] if provider else []
    return shard.krepro("check-shards", "--out", shard.root, "--json", *flags)


def said(outcome, code):
    return " ".join(each["message"] for each in outcome.json["findings"] if each["code"] == code)


def launches(second):
    sources = {"first": PACKED, "second": second}
    return {"ukd": {"version": "1.1", "kernel_source": None, "sources": sources}}


# For each feature: edits that use it, and the generations of the loader that read the result.
USES = {
    Feature.HEURISTIC_SCORER: (
        {"ued": {"heuristic": SCORER}, "uhd": {"kind": "native", "payload": "norm.score"}},
        "heuristic",
    ),
    Feature.ADAPTER_SCORER: (
        {
            "ued": {"sort_kernel_catalog": {"default": SCORER}},
            "uhd": NATIVE | {"score": {"transform": "identity"}},
        },
        "adapter slots",
    ),
    Feature.FREE_NUMERICAL_NOTE: ({"ued": {"numerical_notes": ["fft", "exact"]}}, "heuristic"),
    Feature.REVISION: ({"kmd": {"revision": "2.0"}}, "adapter slots"),
    Feature.GENERIC_ARCH: ({"kdp": {"arch": ["gfx942", "gfx12-generic"]}}, "adapter slots"),
    Feature.VERSION_1_1: ({"ukd": {"version": "1.1"}}, "slots"),
    Feature.SLOTS: ({"ued": SLOTTED, "kdp": {"version": "1.1", "slot": "main"}}, "slots"),
    Feature.SOURCES: (launches(PACKED), "slots"),
    Feature.BUILTIN_ENGINE: ({"ued": {"builtin_engine": "HIP_MLOPS_ENGINE"}}, "slots"),
    Feature.GRAPH_CAPTURE: ({"ued": {"behavior_notes": ["supports_graph_capture"]}}, "slots"),
    Feature.LINEAR_OR_MLP_MODEL: ({"uhd": LINEAR}, "slots"),
    Feature.GENERATOR_LIST: (
        {"ued": {"predict_applicable_kernels": {"default": [SCORER]}}, "uhd": NATIVE},
        "slots",
    ),
    Feature.VERSION_1_2: ({"uhd": NATIVE | {"version": "1.2"}}, ""),
    Feature.CODEGEN_REVISION: ({"uhd": NATIVE | {"codegen_revision": "7"}}, ""),
    Feature.GRAPH_NODES: ({"ued": {"graph_match": {"nodes": [{"op": "rmsnorm"}]}}}, ""),
    Feature.IDENTITY: ({"source": {"identity": "0" * 64}}, ""),
    Feature.OTHER_GENERIC_ARCH: ({"kdp": {"arch": ["gfx9-4-generic"]}}, ""),
}


@pytest.mark.parametrize("feature", Feature)
def test_a_feature_passes_only_for_the_providers_that_read_it(shard, feature):
    edits, readers = USES[feature]
    change(shard, edits)
    passing = [*readers.split(), "custom"]
    for provider in (None, *(name for name in PROVIDERS if name != "portable")):
        outcome = check(shard, provider)
        if provider in passing:
            assert (outcome.code, outcome.codes) == (0, set()), outcome.text
        else:
            assert (outcome.code, outcome.codes) == (1, {"provider-mismatch"}), outcome.text
        if provider is None:
            assert feature.value in said(outcome, "provider-mismatch")
            assert f"`--provider {passing[0]}`" in outcome.out


VIOLATIONS = {
    "has 'slots', which needs version 1.1": {"ued": SLOTTED | {"version": "1.0"}},
    "has 'slot', which needs version 1.1": {"kdp": {"slot": "main"}},
    "has 'knobs' beside 'slots'": {"ued": SLOTTED | {"knobs": []}},
    "two slots with one name": {"ued": SLOTTED | {"slots": [SLOT, SLOT]}},
    "the slot name 'global'": {"ued": SLOTTED | {"slots": [SLOT | {"name": "global"}]}},
    "'predict_engine' in a slot": {
        "ued": SLOTTED | {"slots": [SLOT | {"predict_engine": {"default": SCORER}}]}
    },
    "needs 'slots' and a native": {"ued": {"version": "1.1", "shared_workspace": "bytes"}},
    "'shared_workspace' that is not a name": {"ued": SLOTTED | {"shared_workspace": True}},
    "not an unscoped name": {"ued": {"builtin_engine": "a:b"}},
    "lacks the key 'metadata'": {"ued": {"builtin_engine": "A", "metadata": None}},
    "not `default` or an architecture": {"ued": {"predict_engine": {"MI300": SCORER}}},
    "empty or repeats an id": {"ued": {"predict_engine": {"default": [SCORER, SCORER]}}},
    "calibrated score with no 'metric'": {"uhd": NATIVE | {"score": {"calibrated": True}}},
    "'time', which needs `objective: min`": {"uhd": NATIVE | {"score": {"metric": "time"}}},
    "has a linear model": {"uhd": LINEAR | {"objective": "max"}},
    "no 'features_signature'": {"uhd": TREE | {"features_signature": None}},
    "an empty 'features_signature'": {"uhd": TREE | {"features_signature": []}},
    "needs 'features_hash' and": {"uhd": TREE | {"trained_against": None}},
    "16 hexadecimal digits": {"uhd": TREE | {"features_hash": "0" * 64}},
    "lacks the key 'artifact'": {"uhd": TREE | {"tree_data": {}}},
    "unknown key 'depth'": {"uhd": TREE | {"tree_data": {"artifact": "m", "depth": 3}}},
    "outside its own folder": {"uhd": TREE | {"tree_data": {"artifact": "../m"}}},
    "'hash' that is not a SHA-256": {"uhd": TREE | {"tree_data": {"artifact": "m", "hash": "0"}}},
    "not of the kind `kpack`": launches(EMBEDDED),
    "beside one of its members": {"kdp": {"arch": ["gfx942", "gfx12-generic", "gfx1200"]}},
    "the same generic targets": {
        "kdp": {"arch": ["gfx942", "gfx12-generic"]},
        "ukd": {"arch": ["gfx942"]},
    },
}


@pytest.mark.parametrize("words", VIOLATIONS)
def test_a_rule_that_all_loaders_share_holds_even_for_a_custom_provider(shard, words):
    change(shard, VIOLATIONS[words])
    outcome = check(shard, "custom")
    assert outcome.code == 1 and words in said(outcome, "loader-drops-file"), outcome.text


def test_only_the_oldest_loader_compares_the_extensions_of_two_copies(shard):
    shard.put(f"{STEM}_copy.udd.json", shard.read(f"{STEM}.udd.json") | {"x-note": "mine"})
    for provider in ("portable", "heuristic"):
        assert "both are dropped" in said(check(shard, provider), "loader-drops-file")
    assert check(shard, "slots").code == 0


def test_an_engine_that_differs_from_its_twin_only_in_its_scorer_says_so(shard):
    shard.put(f"{STEM}_copy.ued.json", shard.read(f"{STEM}.ued.json") | {"heuristic": SCORER})
    assert "Only their scorers differ" in said(check(shard, "heuristic"), "loader-drops-file")


def test_both_repairs_of_a_dialect_work_and_the_provider_alone_changes_no_byte(frozen):
    def pack_and_check():
        assert frozen.krepro("pack").code == 0
        return frozen.krepro("check-shards", "--json")

    frozen.edit("params.yaml", "heuristics: portable", "heuristics: a")
    outcome = pack_and_check()
    assert outcome.code == 1 and "provider-mismatch" in outcome.codes
    assert "`provider: heuristic`" in outcome.out and "`heuristics: auto`" in outcome.out
    assert "provider-mismatch" in frozen.krepro("install-shards", "../plugins", "--json").codes
    workspace = Workspace(frozen.root)
    assert check_descriptors_from_locks(workspace, select(workspace))
    in_dialect_a = frozen.tree(SHARDS)

    frozen.edit("params.yaml", "heuristics: a", "heuristics: auto")
    assert "provider-mismatch" not in frozen.krepro("check-shards", "--json").codes
    assert pack_and_check().code == 0
    assert not list((frozen / SHARDS).rglob("*.uhd.json"))

    frozen.append("params.yaml", "provider: heuristic\n")
    assert pack_and_check().json["provider"] == "heuristic"
    assert frozen.tree(SHARDS) == in_dialect_a
    assert frozen.krepro("check-shards", "--provider", "slots").code == 1


def test_another_packers_dialect_is_a_warning_only_if_it_contradicts_the_provider(frozen, tmp_path):
    plugins = Tree(tmp_path / "plugins")
    plugins.install("theirs", archive="theirs")
    assert frozen.krepro("install-shards", plugins.root, "--arch", "gfx942").code == 0
    for provider, is_contradicted in (("portable", False), ("heuristic", False), ("slots", True)):
        flags = ("--out", plugins.root, "--provider", provider, "--json")
        outcome = frozen.krepro("check-shards", *flags)
        assert (outcome.code, "provider-mismatch" in outcome.codes) == (0, is_contradicted)


@pytest.mark.parametrize(
    ("provider", "scorer_keys"),
    [
        ("portable", []),
        (LOADERS[0].name, ["heuristic"]),
        (LOADERS[-1].name, ["sort_kernel_catalog"]),
    ],
)
def test_the_catalog_loads_in_the_oldest_and_the_newest_loader(provider, scorer_keys):
    workspace = Workspace(CHECKOUT)
    workspace.params = replace(workspace.params, provider=PROVIDERS[provider])
    selection = select(workspace)
    assert check_descriptors_from_locks(workspace, selection) == []

    folders = [folder for folder in selection.folders if folder.op_path == CONV]
    files = descriptor_files(workspace, "gfx950", folders)
    engine = json.loads(files["rocKE/conv_fwd/rocke_conv_fwd.ued.json"])
    assert [key for key in ("heuristic", "sort_kernel_catalog") if key in engine] == scorer_keys
