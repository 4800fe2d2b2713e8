import shutil
import struct

import pytest

from krepro.errors import CheckFailedError
from krepro.formats import bundle, kpack
from krepro.regen import swap
from support import SCALE, SHARDS
from support.libraries import wheel
from support.provider import Tree, sample, with_features

VENDOR = "external/vendor"


def bundle_of(objects):
    triples = {"host-x86_64-unknown-linux--": b""} | {
        f"hipv4-amdgcn-amd-amdhsa--{k}": v for k, v in objects.items()
    }
    offset = len(bundle.MAGIC) + 8 + sum(24 + len(triple) for triple in triples)
    head = bundle.MAGIC + struct.pack("<Q", len(triples))
    for triple, content in triples.items():
        head += struct.pack("<QQQ", offset, len(content), len(triple)) + triple.encode()
        offset += len(content)
    return head + b"".join(triples.values())


@pytest.fixture
def drop(pristine, tmp_path):
    cdna, rdna = (
        (pristine / SCALE / target / "scale_f32_n64.hsaco").read_bytes()
        for target in ("gfx942", "gfx12-generic")
    )
    files = {
        "MI300/fwd.co": cdna,
        "MI308/fwd.co": cdna,
        "deep er/naïve.HSACO": rdna,
        "odd.co": cdna.replace(b"kernarg_segment_size\x08", b"kernarg_segment_size\x04"),
        "single.co": bundle_of({"gfx942": cdna}),
        "fat.co": bundle_of({"gfx942": cdna, "gfx12-generic": rdna}),
        "broken.co": cdna[:100],
        "table.csv": b"",
        "LICENSE": b"Copyright the vendor\nPermission is hereby granted, free of charge",
    }
    for name, content in files.items():
        (tmp_path / "drop" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "drop" / name).write_bytes(content)
    return tmp_path / "drop"


@pytest.mark.long
def test_prebuilt_objects_go_through_unchanged_and_claim_no_source(built, drop):
    result = built.krepro("import", drop, "--op", "vendor", "--origin", "the vendor", "--json").json
    assert (result["objects"], result["passed_over"]) == ({"gfx12-generic": 2, "gfx942": 5}, 3)
    assert [warning.split(":")[0] for warning in result["warnings"]] == [
        "broken.co",
        "fat.co",
        "odd.co",
    ]
    built.sh("snakemake")
    built.commit()
    assert built.krepro("audit", "--rebuild", "1", "--json").findings == {("no-source", VENDOR)}

    shard = built / SHARDS / "gfx942"
    archive = kpack.read(next(shard.rglob("*.kpack")).read_bytes())
    packed = [archive.extract(entry) for entry in archive.entries.values()]
    assert all(
        (drop / name).read_bytes() in packed for name in ("MI300/fwd.co", "odd.co", "single.co")
    )
    assert (
        (shard / VENDOR / "NOTICE")
        .read_text()
        .startswith("Origin: the vendor\nLicense: MIT\n\nCopyright")
    )

    assert (
        "none: it was imported prebuilt from the vendor"
        in built.krepro("trace", drop / "odd.co").out
    )
    assert "has no source to rebuild" in built.krepro("rebuild", "odd.co").err
    rebuilt = built.krepro("rebuild", shard, "--json").json
    assert (rebuilt["ok"], rebuilt["objects"], rebuilt["without_source"]) == (True, 2, 5)

    built.edit(f"{VENDOR}/op.yaml", "MIT", "MIT-0")
    shutil.rmtree(built / VENDOR / "gfx942")
    assert built.regenerate().compiled == 0 and built.krepro("status").code == 0
    for path in (f"{VENDOR}/gfx942", ".dvc/cache"):
        shutil.rmtree(built / path)
    shutil.rmtree(built / ".git/krepro/unpublished")
    with pytest.raises(CheckFailedError, match="has no source to compile; run `dvc pull"):
        built.regenerate()


def test_importing_again_drops_nothing_unasked(empty, drop):
    empty.krepro("import", drop, "--op", "vendor")
    assert "--replace" in empty.krepro("import", drop / "MI300", "--op", "vendor").err
    assert empty.krepro("import", drop / "MI300", "--op", "vendor", "--replace").code == 0
    assert [name for name in empty.tree(VENDOR) if name.startswith("gfx") and "/" in name] == [
        "gfx942/fwd.co",
        "gfx942/manifest.json",
    ]
    assert empty.krepro("status").code == 0


def test_a_bad_name_or_a_folder_with_no_object_changes_nothing(empty, tmp_path):
    assert empty.krepro("import", empty / "profiles", "--op", "../x").code == 2
    assert "holds no usable" in empty.krepro("import", empty / "profiles", "--op", "x").err
    assert not (empty / "external").exists()


@pytest.fixture
def source_tree(tmp_path):
    tree = Tree(tmp_path / "source")
    tree.write("a.co", sample("gfx942"))
    return tree


def run_import(project, tree, *flags):
    return project.krepro("import", tree.root, "--op", "vendor", "--license", "MIT", *flags)


def test_a_fixed_feature_is_recorded_shown_and_ships_only_once_accepted(empty, source_tree):
    run_import(empty, source_tree)
    empty.commit()
    source_tree.write("a.co", with_features(sample("gfx942"), xnack="+", sramecc="-"))
    assert "set to sramecc-:xnack+" in run_import(empty, source_tree).err
    assert "features any -> sramecc-:xnack+" in empty.krepro("diff", "HEAD").out
    assert "sramecc-:xnack+" in empty.krepro("trace", source_tree / "a.co").out
    for command in ("pack", "check-shards", "audit", "publish"):
        outcome = empty.krepro(command, "--json")
        assert (outcome.code, outcome.codes) == (1, {"fixed-features"})
    accepted = "features: [xnack+, sramecc-]\n"
    empty.append(f"{VENDOR}/op.yaml", accepted)
    assert empty.krepro("pack").code == 0
    empty.edit(f"{VENDOR}/op.yaml", accepted, "")
    assert (
        '"target_features":"sramecc-:xnack+"'
        in next((empty / SHARDS).rglob("*.kdp.json")).read_text()
    )

    empty.append(f"{VENDOR}/op.yaml", "features: [xnack+]\n")
    assert empty.krepro("gate", "--json").codes == {"fixed-features"}
    empty.edit(f"{VENDOR}/op.yaml", "[xnack+]", "[xnack+, sramecc-]")
    assert empty.krepro("gate", "--json").codes == set()


def test_a_pair_for_xnack_stays_one_bundle_that_suits_every_gpu(empty, source_tree):
    pair = {f"gfx942:xnack{sign}": with_features(sample("gfx942"), xnack=sign) for sign in "+-"}
    source_tree.write("a.co", bundle_of(pair | {"gfx950": sample("gfx950")}))
    run_import(empty, source_tree)
    assert bundle.device_objects((empty / VENDOR / "gfx942/a.co").read_bytes()) == [*pair.values()]
    assert (empty / VENDOR / "gfx950/a.co").read_bytes() == sample("gfx950")
    empty.krepro("pack")
    assert empty.krepro("check-shards", "--json").json["findings"] == []


def test_a_wrong_label_in_a_bundle_is_reported(empty, source_tree):
    source_tree.write("a.co", bundle_of({"gfx950": sample("gfx942")}))
    assert "labels an object for gfx942 as" in run_import(empty, source_tree).err


def test_a_bundle_that_clang_compressed_is_imported(empty, source_tree, program):
    bundler = program("clang-offload-bundler-22")
    targets = "host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx942"
    source_tree.sh(
        f"{bundler} -type=o -compress -targets={targets} -input=/dev/null -input=a.co -output=b.co"
    )
    assert (source_tree / "b.co").read_bytes().startswith(b"CCOB")
    run_import(empty, source_tree)
    assert bundle.device_objects((empty / VENDOR / "gfx942/b.co").read_bytes()) == [
        sample("gfx942")
    ]


def test_a_linked_folder_is_entered_and_an_object_is_traced_by_any_name(
    empty, source_tree, tmp_path
):
    Tree(tmp_path).write("store/gemm.co", sample("gfx950"))
    (source_tree / "linked").symlink_to("../store")
    (source_tree / "circle").symlink_to(".")
    assert run_import(empty, source_tree, "--json").json["objects"] == {"gfx942": 1, "gfx950": 1}
    empty.krepro("pack")
    empty.commit()
    archive = kpack.read(next((empty / SHARDS / "gfx950").rglob("*.kpack")).read_bytes())
    (entry,) = archive.entries.values()
    for name in ("gemm", "gemm.co", "linked/gemm", entry.key):
        assert empty.krepro("trace", name, "--json").only_object["name"] == "linked/gemm.co"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("A.co", sample("gfx942", 256), "take A.co and a.co for one file"),
        ("b.co", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=["case", "lfs"],
)
def test_a_tree_that_would_lose_an_object_is_refused(empty, source_tree, name, content, message):
    source_tree.write(name, content)
    assert (
        message in run_import(empty, source_tree, "--replace").err
        and not (empty / "external").exists()
    )


def test_a_new_targets_pointer_takes_its_siblings_remote(empty, source_tree):
    run_import(empty, source_tree)
    empty.edit(f"{VENDOR}/gfx942.dvc", "remote: ingestor", "remote: elsewhere")
    source_tree.write("b.co", sample("gfx950"))
    run_import(empty, source_tree)
    assert "remote: elsewhere" in (empty / VENDOR / "gfx950.dvc").read_text()


def test_a_wheels_objects_get_safe_paths_and_damage_drops_none(empty, workshop, tmp_path):
    def import_wheel(library, *flags):
        members = {"p/lib.so": library, "../.git/k.co": sample("gfx950"), "p/a.py": b""}
        (tmp_path / "x-1.whl").write_bytes(wheel(members))
        return empty.krepro("import", tmp_path / "x-1.whl", "--op", "vendor", *flags)

    both = {"gfx942": sample("gfx942"), "gfx950": sample("gfx950"), "gfx90a": b"BC\xc0\xde"}
    library = workshop.library(both, {"gfx942": sample("gfx942", 256), "gfx950": sample("gfx950")})
    outcome = import_wheel(library)
    assert "p/lib.so/bundle1/gfx90a: skipped, as it is LLVM bitcode" in outcome.err
    assert (
        "2 for gfx942, 3 for gfx950; 1 skipped with a warning; 1 other file ignored" in outcome.out
    )
    assert (empty / VENDOR / "gfx942/p/lib.so/bundle2.co").read_bytes() == sample("gfx942", 256)
    assert (empty / VENDOR / "gfx950/%2E%2E/%2Egit/k.co").read_bytes() == sample("gfx950")
    assert empty.krepro("pack").code == 0

    damaged = library.replace(bundle.MAGIC, bytes(len(bundle.MAGIC)), 1)
    assert "fix or remove the broken file" in import_wheel(damaged, "--replace").err


def test_a_failed_import_leaves_the_op_as_it_was(empty, source_tree, tmp_path, monkeypatch):
    def fails(path, words):
        flags = ("--replace", "--origin", "other", "--license", "GPL-2.0", "--notice", notice)
        for op in ("vendor", "new"):
            assert words in empty.krepro("import", path, "--op", op, *flags).err
        assert empty.tree("external") == before and not (empty / "external/new").exists()

    def fill_the_disk(*_):
        raise OSError(28, "No space left on device")

    notice = tmp_path / "notice"
    notice.write_text("Theirs.")
    run_import(empty, source_tree)
    before = empty.tree("external")
    for name in ("x" * 300 + ".co", "é" * 130 + "/x.co", "Manifest.json/x.co"):
        (tmp_path / "x.whl").write_bytes(wheel({name: sample("gfx942")}))
        fails(tmp_path / "x.whl", "cannot hold")
    monkeypatch.setattr(swap, "write_tree", fill_the_disk)
    fails(source_tree.root, "No space left")


def test_another_library_takes_neither_the_op_nor_its_origin(empty, workshop, tmp_path):
    def import_library(symbol, *flags):
        units = {"gfx942": workshop.code("s_nop 0", symbol), "gfx950": sample("gfx950")}
        (tmp_path / "lib.so").write_bytes(workshop.library(units))
        return empty.krepro("import", tmp_path / "lib.so", "--op", "vendor", *flags)

    import_library("gemm", "--origin", "BLAS 1.0", "--license", "MIT", "--targets", "gfx942")
    assert "give `--targets gfx942,gfx950`" in import_library("gemm", "--targets", "gfx950").err
    assert "holds the kernel gemm for gfx942" in import_library("rand").err
    assert "BLAS" in (empty / VENDOR / "op.yaml").read_text()
    said = import_library("rand", "--replace").err
    assert "no origin is known" in said and "keeps the licence MIT" in said
    assert "BLAS" not in (empty / VENDOR / "op.yaml").read_text()
    assert b"BLAS" in empty.quarantined[f"{VENDOR}/op.yaml"]


def test_code_that_is_not_read_in_a_folder_is_said_to_be_so(empty, source_tree):
    source_tree.write("kernel.bin", sample("gfx950"))
    source_tree.write("b.hipfb", bundle_of({"gfx950": sample("gfx950")}))
    result = run_import(empty, source_tree, "--json").json
    assert (result["objects"], result["skipped"], result["passed_over"]) == ({"gfx942": 1}, 2, 0)
    assert "its files were not read" in empty.krepro("trace", source_tree.root).text
