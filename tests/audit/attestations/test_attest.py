"""`krepro attest` writes a statement only if HEAD has everything that made the shard."""

import shutil

import pytest

from support import REQUIREMENTS

OP = "rocke/k"


@pytest.mark.long
def test_uncommitted_inputs_are_not_attested(built):
    built.append("params.yaml", "# an edit\n")
    outcome = built.krepro("attest")
    assert outcome.code == 1 and "params.yaml: differs from HEAD" in outcome.err


@pytest.mark.parametrize(
    "path", [f"{OP}/factor.py", REQUIREMENTS, f"{OP}/rows.csv", f"{OP}/NOTICE"]
)
def test_attest_needs_every_input_in_the_commit(packed, path):
    packed.sh(f"git rm -q --cached {path} && git commit -qm without")
    (finding,) = packed.krepro("attest", "--json").json["findings"]
    assert (finding["code"], finding["path"]) == ("input-untracked", path)
    packed.sh(finding["repair"])
    assert f"{path}: differs from HEAD" in packed.krepro("attest").err
    assert not (packed / "build/attestations").exists()
    packed.commit()
    assert packed.krepro("attest").code == 0


def test_attest_refuses_a_commit_that_has_more_than_the_tree(packed):
    packed.write(f"{OP}/tuned.py", "")
    packed.commit()
    (packed / OP / "tuned.py").unlink()
    assert f"{OP}/tuned.py: differs from HEAD" in packed.krepro("attest").err


def test_an_input_in_a_submodule_must_be_the_one_that_the_commit_names(packed, tmp_path):
    packed.sh(
        f"git init -q {tmp_path}/lib && cd {tmp_path}/lib && echo 1 > v && git add v && git commit -qm v"
    )
    packed.sh(f"git -c protocol.file.allow=always submodule add -q {tmp_path}/lib lib")
    packed.write(f"{OP}/factor.py", "VALUE = int(open('lib/v').read())\n")
    for number, code in ((1, 0), (2, 1)):
        packed.write("lib/v", f"{number}\n")
        packed.regenerate()
        packed.commit()
        packed.krepro("pack")
        assert packed.krepro("attest").code == code


def test_an_input_in_git_lfs_counts_as_committed_if_its_digest_is(packed, program):
    program("git-lfs")
    packed.sh(f"git lfs install --local && git lfs track {OP}/factor.py && git add --renormalize .")
    packed.commit()
    assert "git-lfs" in packed.sh(f"git show HEAD:{OP}/factor.py").out
    assert packed.krepro("attest").code == packed.krepro("rebuild", "k5", "--rev", "HEAD").code == 0
    packed.append(f"{OP}/factor.py", "# a remark\n")
    packed.regenerate()
    packed.sh(f"git commit -qm records {OP}/gfx942.*")
    assert f"{OP}/factor.py: differs from HEAD" in packed.krepro("attest").err


def test_a_sparse_checkout_is_named_and_not_attested(packed):
    assert packed.dirty() == ""
    packed.sh(f"git sparse-checkout set workflow .dvc profiles {OP} && rm -rf rocke/second")
    assert packed.krepro("pack").code == 0
    for command in ("status", "gate", "audit", "check-shards"):
        assert "leaves out rocke/second" in packed.krepro(command).out
    outcome = packed.krepro("attest")
    assert outcome.code == 1 and "leaves out rocke/second" in outcome.err


def test_an_op_whose_removal_is_not_committed_prevents_attesting(packed):
    shutil.rmtree(packed / "rocke/second")
    packed.krepro("pack")
    assert "rocke/second: is an op of HEAD" in packed.krepro("attest").err


def test_an_op_in_a_submodule_is_attested_only_while_the_submodule_is_checked_out(packed):
    packed.sh("git rm -rq --cached rocke/second")
    packed.sh("cd rocke/second && git init -q && git add -A && git commit -qm op")
    packed.sh("git submodule add -q ./unused rocke/second && git submodule absorbgitdirs")
    packed.commit()
    assert packed.krepro("attest").code == 0
    assert packed.krepro("diff", "HEAD", "--json").json["added"] == 0
    packed.sh("git submodule deinit -q -f rocke/second")
    assert packed.krepro("pack").code == 1
    packed.krepro("pack", "--ops", "k")
    assert packed.krepro("status", "--json").findings == {("sparse-checkout", "rocke/second")}
    assert "is a submodule that is not checked out" in packed.krepro("attest").err
    assert packed.tree("build/attestations") == {}
    assert "build/attestations/gfx942.intoto.json" in packed.quarantined


def test_named_attestations_must_exist(packed):
    outcome = packed.krepro("audit", "--attestations", "/no/such/folder", "--json")
    assert (outcome.code, outcome.codes) == (1, {"attestation-missing"})
    assert packed.krepro("audit", "--no-data", "--attestations", "x").code == 2
