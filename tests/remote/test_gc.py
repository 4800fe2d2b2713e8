import contextlib
import shutil
import time
from types import SimpleNamespace

import pytest

from krepro.formats import pointer
from krepro.storage import leases, remote
from krepro.storage.dvc.project import DvcProject, blob_path
from support import CHECKOUT, REMOTE, Project
from support.tiny import UNSTABLE, add_builder

FOLDER, K1 = "rocke/k/gfx942", "rocke/k/gfx942/k1.hsaco"
ONLY_HEAD = ("--no-tags", "--no-branches", "--days", "0")


def publish(project, value=None):
    """Optionally change the kernel's factor, then regenerate, publish and commit."""
    if value is not None:
        project.write("rocke/k/factor.py", f"VALUE = {value}\n")
    project.regenerate()
    assert project.krepro("publish").code == 0
    return project.commit()


def blobs_of(project, folder=FOLDER):
    """Return the remote paths of a folder's listing and files."""
    listing = pointer.read((project / f"{folder}.dvc").read_bytes()).contents.md5
    return {
        blob_path(listing),
        *(project.blob_of(f"{folder}/{name}") for name in project.tree(folder)),
    }


def stored(project):
    """Return the paths of all blobs on the remote."""
    return {path for path in project.tree(REMOTE) if path.startswith("files/")}


def gc(project, *flags):
    """Run `krepro gc`, and return the JSON plan of its only remote."""
    outcome = project.krepro("gc", "--json", *flags)
    assert outcome.code == 0, outcome.text
    (plan,) = outcome.json["remotes"]
    return plan


@pytest.fixture(scope="module")
def _versions(_tiny, tmp_path_factory):
    project = _tiny.copy(tmp_path_factory.mktemp("versions") / "project")
    project.krepro("publish")
    project.sh("git tag -a v1 -m v1")
    blobs = [blobs_of(project)]
    for value in (2, 3):
        publish(project, value)
        blobs.append(blobs_of(project))
    project.append("rocke/k/op.yaml", "  - {n: 7}\n")
    publish(project)
    return project, [*blobs, blobs_of(project)]


@pytest.fixture
def versions(_versions, tmp_path):
    """A project with four published versions.

    The first is tagged, and the last adds a row to the third.
    """
    project, blobs = _versions
    copy = project.copy(tmp_path / "versions")
    copy.blobs = blobs
    return copy


@pytest.mark.long
def test_gc_only_plans_by_default_and_then_deletes_exactly_the_plan(versions):
    before = stored(versions)
    assert gc(versions)["freed_blobs"] == []
    plan = gc(versions, "--days", "0")
    assert stored(versions) == before and len(plan["freed"]) == 2
    assert "would delete 6 blobs" in versions.krepro("gc", "--days", "0").out
    assert gc(versions, "--days", "0", "--delete")["freed_blobs"] == plan["freed_blobs"]
    assert stored(versions) == versions.blobs[0] | versions.blobs[3]
    assert versions.krepro("audit", "--remote", "--days", "0").code == 0
    assert "nothing to free" in versions.krepro("gc", "--days", "0").out


@pytest.mark.parametrize(
    ("before", "flags", "kept"),
    [
        ("true", "--tags v* --commits 2", (0, 2, 3)),
        ("true", "--no-tags --days 0 --rev HEAD~2", (1, 3)),
        ("git branch old HEAD~2", "--no-tags --days 0", (1, 3)),
        ("git branch old HEAD~2", "--no-tags --days 0 --branches main", (3,)),
        (
            "git update-ref refs/remotes/team/old HEAD~2",
            "--no-tags --days 0 --branches old",
            (1, 3),
        ),
        pytest.param(
            "git update-ref refs/remotes/team/old HEAD~2 && git branch team/old HEAD",
            "--no-tags --days 0 --branches old",
            (1, 3),
            id="a local branch has the name of a fetched one",
        ),
        ("git worktree add -q --detach ../other HEAD~2", " ".join(ONLY_HEAD), (1, 3)),
        ("git checkout -q v1 rocke", " ".join(ONLY_HEAD), (0, 3)),
        ("git checkout -q v1 rocke && git stash -q", " ".join(ONLY_HEAD), (0, 3)),
        ("git show v1:rocke/k/gfx942.dvc > other.dvc", " ".join(ONLY_HEAD), (0, 3)),
    ],
)
def test_the_flags_and_the_state_of_git_decide_which_versions_are_kept(
    versions, before, flags, kept
):
    versions.sh(before)
    gc(versions, *flags.split(), "--delete")
    assert stored(versions) == set().union(*(versions.blobs[number] for number in kept))


def test_a_commits_date_decides_whether_it_is_kept(versions):
    versions.sh(
        "git rebase -q --root --exec 'git commit -q --amend --no-edit'",
        GIT_COMMITTER_DATE="2001-01-01T00:00:00",
    )
    assert gc(versions)["freed"] == []  # no commit here descends from those that were published
    shutil.rmtree(versions / REMOTE / "krepro")
    assert len(gc(versions)["freed"]) == 2 and gc(versions, "--days", "100000")["freed"] == []


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--tags", "v9"], "no tag is called 'v9'"),
        (["--branches", ""], "is empty"),
        (["--rev", "x"], "no commit"),
    ],
)
def test_a_mistyped_name_deletes_nothing(versions, flags, words):
    before = stored(versions)
    outcome = versions.krepro("gc", "--days", "0", "--delete", *flags)
    assert outcome.code == 2 and words in outcome.err and stored(versions) == before


def test_a_clone_that_is_shallow_or_behind_deletes_nothing(versions, tmp_path):
    assert "shallow" in versions.clone(tmp_path / "shallow", "--depth 1").krepro("gc").err
    clone = versions.clone(tmp_path / "clone", "--single-branch")
    clone.sh(f"dvc remote modify --local ingestor url {versions / REMOTE}")
    versions.sh("git branch release HEAD~2")
    before = stored(versions)
    outcome = clone.krepro("gc", "--days", "0", "--delete")
    assert outcome.code == 2 and stored(versions) == before
    clone.sh(outcome.err.split("`")[-2])
    gc(clone, "--days", "0", "--delete", "--exclusive")
    assert stored(versions) >= versions.blobs[1] and stored(versions) != before


def test_a_tag_that_differs_here_is_named_and_only_that_is_replaced(versions, tmp_path):
    clone = versions.clone(tmp_path / "clone")
    clone.sh(f"dvc remote modify --local ingestor url {versions / REMOTE}")
    clone.sh("git tag -f v1 HEAD")
    outcome = clone.krepro("gc", "--days", "0", "--delete")
    assert outcome.code == 2 and "'v1' is not the same here" in outcome.err
    clone.sh(outcome.err.split("`")[-2])
    gc(clone, "--days", "0", "--delete", "--exclusive")
    assert stored(versions) == versions.blobs[0] | versions.blobs[3]


def test_a_lock_without_a_pointer_or_an_op_is_not_taken_for_a_folder(versions):
    versions.write("tests/sample/gfx942.lock.json", (versions / f"{FOLDER}.lock.json").read_bytes())
    versions.commit()
    assert versions.krepro("audit", "--remote", "--revisions").code == 0
    assert versions.krepro("publish", "--rev", "HEAD").code == 0


def test_what_has_no_source_stays_although_its_op_is_gone(versions, tmp_path):
    (tmp_path / "vendor").mkdir()
    (tmp_path / "vendor/a.co").write_bytes((versions / K1).read_bytes() + b"vendor")
    versions.krepro("import", tmp_path / "vendor", "--op", "v", "--origin", "x", "--license", "MIT")
    publish(versions)
    imported = blobs_of(versions, "external/v/gfx942")
    shutil.rmtree(versions / "external")
    versions.commit()
    (spared,) = gc(versions, *ONLY_HEAD, "--delete")["spared"]
    assert "no source" in spared["reason"] and stored(versions) == imported | versions.blobs[3]

    (versions / REMOTE / min(imported)).unlink()
    audit = versions.krepro("audit", "--remote", *ONLY_HEAD, "--json")
    assert (audit.code, audit.codes) == (0, {"remote-missing"})


def test_an_object_that_was_ever_pinned_keeps_all_its_versions(versions):
    digest = (versions / f"{FOLDER}.sha256").read_text()[:64]
    versions.append(
        "rocke/k/op.yaml",
        f"pinned: [{{name: k1, target: gfx942, sha256: '{digest}', reason: r}}]\n",
    )
    versions.commit()
    versions.sh("git revert --no-edit HEAD")
    plan = gc(versions, *ONLY_HEAD)
    assert plan["freed_blobs"] == [] and {entry["reason"] for entry in plan["spared"]} == {
        "k1 does not reproduce"
    }


@pytest.mark.long
def test_a_version_whose_source_was_never_committed_stays(versions):
    versions.write("rocke/k/factor.py", "VALUE = 77\n")
    versions.regenerate()
    versions.krepro("publish")
    lost = blobs_of(versions)
    versions.write("rocke/k/factor.py", "VALUE = 78\n")
    versions.commit()
    publish(versions)
    (spared,) = gc(versions, *ONLY_HEAD, "--delete")["spared"]
    assert "lacks rocke/k/factor.py" in spared["reason"] and stored(versions) >= lost


@pytest.mark.long
def test_another_projects_data_stays_even_where_it_shares_a_blob(versions, tmp_path):
    other = Project.create(tmp_path / "other")
    shared = next(
        iter(versions.blobs[1] - {blob for blob in versions.blobs[1] if blob.endswith(".dir")})
    )
    other.write("data/copy", (versions / REMOTE / shared).read_bytes())
    other.write("single", "of no folder")
    other.sh(f"dvc remote modify ingestor url {versions / REMOTE}")
    other.sh("dvc add -q data single && dvc push -q data single")
    assert gc(versions, *ONLY_HEAD, "--delete")["unknown_listings"] == 1
    assert stored(versions) == versions.blobs[3] | blobs_of(other, "data") | {
        other.blob_of("single")
    }


def test_a_kept_version_that_has_lost_its_listing_keeps_its_files(versions):
    (listing,) = (blob for blob in versions.blobs[3] if blob.endswith(".dir"))
    (versions / REMOTE / listing).unlink()
    gc(versions, *ONLY_HEAD, "--delete")
    assert stored(versions) == versions.blobs[3] - {listing}


def test_an_interrupted_gc_leaves_no_listing_without_its_files_and_the_next_finishes(
    versions, monkeypatch
):
    remove = remote._Folder.remove

    def interrupt_before_the_files(self, md5s):
        if not md5s[0].endswith(".dir"):
            raise KeyboardInterrupt
        remove(self, md5s)

    with monkeypatch.context() as patch:
        patch.setattr(remote._Folder, "remove", interrupt_before_the_files)
        assert versions.krepro("gc", *ONLY_HEAD, "--delete").code == 130
    assert sum(blob.endswith(".dir") for blob in stored(versions)) == 1
    gc(versions, *ONLY_HEAD, "--delete")
    assert stored(versions) == versions.blobs[3]


@pytest.mark.long
def test_the_audit_sees_what_dvcs_own_gc_breaks_and_its_repair_compiles_it_again(versions):
    before = stored(versions)
    versions.sh("dvc gc -q -f -w --cloud")
    assert versions.krepro("audit", "--remote").code == 0
    audit = versions.krepro("audit", "--remote", "--revisions", "--json")
    assert audit.code == 1 and len(audit.json["findings"]) == 3
    assert any(finding["message"].startswith("at v1, ") for finding in audit.json["findings"])
    versions.repair_until_clean("--remote", "--revisions")
    assert stored(versions) == before and not versions.dirty()
    assert "add --remote" in versions.krepro("audit", "--tags", "v1").err


def test_a_stash_keeps_its_untracked_pointers(versions):
    versions.sh("git rm -rqf rocke && git commit -qm gone && git restore -s v1 rocke")
    versions.sh("git stash -q -u")
    gc(versions, *ONLY_HEAD, "--delete")
    assert stored(versions) == versions.blobs[0]


def test_every_git_remote_is_asked_whatever_its_name(versions, tmp_path):
    clone = versions.clone(tmp_path / "clone", "--origin team")
    versions.sh("git tag v2 HEAD~2")
    outcome = clone.krepro("gc", "--days", "0", "--delete")
    assert outcome.code == 2 and "refs/tags/v2" in outcome.err


def test_a_pin_counts_although_its_op_was_renamed(versions):
    digest = (versions / f"{FOLDER}.sha256").read_text()[:64]
    versions.sh("git mv rocke/k rocke/j")
    pin = f"pinned: [{{name: k1, target: gfx942, sha256: '{digest}', reason: r}}]\n"
    versions.append("rocke/j/op.yaml", pin)
    versions.commit()
    assert gc(versions, *ONLY_HEAD)["freed_blobs"] == []


@pytest.mark.long
def test_a_builder_that_gave_two_results_from_the_same_inputs_keeps_all_its_versions(
    empty, toolchain
):
    add_builder(empty, "rocke/k", f"return {UNSTABLE}")
    publish(empty)
    empty.regenerate(fresh=True)
    publish(empty)
    empty.append("rocke/k/kernel.py", "x = 1\n")
    publish(empty)
    plan = gc(empty, *ONLY_HEAD)
    assert plan["freed"] == [] and len(plan["spared"]) == 2


def test_a_version_stays_if_git_does_not_hold_its_library(empty, toolchain, tmp_path):
    checkout = shutil.copytree(CHECKOUT / "tests/support/rocke_double", tmp_path / "rocke")
    keys = "source: kernels/empty.py\nbuilder: build_empty\ntargets: [gfx950]\nname: e{size}\n"
    empty.write("rocke/empty/op.yaml", f"producer: rocke\n{keys}instances: [{{size: 4}}]\n")
    empty.add_library("rocke", checkout)
    publish(empty)
    empty.edit("rocke/empty/op.yaml", "size: 4", "size: 8")
    publish(empty)
    (spared,) = gc(empty, *ONLY_HEAD)["spared"]
    assert "toolchain.rocke, which git does not hold" in spared["reason"]


def test_a_version_stays_if_its_commit_is_on_no_branch(versions):
    versions.sh("git checkout -q --detach")
    publish(versions, 77)
    detached = blobs_of(versions)
    versions.sh("git update-ref refs/original/x HEAD && git checkout -q main")
    (spared,) = gc(versions, *ONLY_HEAD, "--delete")["spared"]
    assert "no branch" in spared["reason"] and stored(versions) >= detached


@pytest.mark.parametrize("flags", [("--days", "9" * 400), ("--commits", "9" * 30)])
def test_a_huge_number_is_accepted_and_a_range_is_refused(versions, flags):
    assert gc(versions, *flags)["freed"] == []
    assert "no commit" in versions.krepro("gc", "--rev", "v1..HEAD").err


def audit_codes(project):
    outcome = project.krepro("audit", "--remote", "--days", "0", "--json")
    assert outcome.code == bool(outcome.codes)
    return outcome.codes


def test_a_branch_with_a_tags_name_does_not_hide_the_tags_findings(versions):
    (listing,) = (blob for blob in versions.blobs[0] if blob.endswith(".dir"))
    (versions / REMOTE / listing).unlink()
    versions.sh("git branch v1 HEAD~1")
    assert audit_codes(versions) == {"remote-missing"}


@pytest.mark.parametrize(
    "damage", [f"rm {FOLDER}.lock.json", f"rm {FOLDER}.dvc", f"echo junk > {FOLDER}.lock.json"]
)
def test_a_kept_revision_with_invalid_records_fails_although_another_has_valid_ones(
    versions, damage
):
    versions.sh(f"git checkout -q -b release && {damage} && git commit -qam damage")
    versions.sh("git checkout -q main")
    assert audit_codes(versions) == {"record-mismatch"}
    assert versions.krepro("publish", "--rev", "release", "--json").codes == {"record-mismatch"}


def test_the_audit_skips_a_nested_workspace_and_a_commit_without_the_workspace(versions):
    versions.sh("mkdir inner && git archive v1 Snakefile params.yaml rocke | tar -x -C inner")
    versions.sh("sed -i 's/ingestor/inner/' inner/rocke/k/gfx942.dvc")
    versions.commit()
    versions.sh("git tag before $(git commit-tree -m before $(git mktree < /dev/null))")
    assert audit_codes(versions) == set()
    assert (
        "1 left out, with no workspace" in versions.krepro("audit", "--remote", "--days", "0").out
    )


def test_a_remote_that_others_may_use_needs_exclusive(versions, tmp_path):
    versions.sh(f"mv {REMOTE} ../team && dvc remote modify --local ingestor url ../team")
    before = versions.tree("../team")
    outcome = versions.krepro("gc", "--days", "0", "--delete")
    assert outcome.code == 2 and "--exclusive" in outcome.err and versions.tree("../team") == before
    assert gc(versions, "--days", "0", "--delete", "--exclusive")["freed_blobs"]


def test_an_absent_submodule_stops_gc(versions):
    commit = versions.sh("git rev-parse HEAD").out.strip().replace("a", "b").replace("1", "2")
    versions.sh(f"mkdir ops && git update-index --add --cacheinfo 160000,{commit},ops")
    versions.sh("git commit -qm submodule")
    before = stored(versions)
    outcome = versions.krepro("gc", "--days", "0", "--delete")
    assert (
        outcome.code == 2
        and "lacks the submodule ops" in outcome.err
        and stored(versions) == before
    )


def test_a_version_stays_if_git_does_not_hold_an_input(tiny, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/factor.py").write_text("VALUE = 4\n")
    tiny.sh(f"ln -sf {tmp_path}/outside/factor.py rocke/k/factor.py")
    publish(tiny)
    publish(tiny, 5)
    plan = gc(tiny, *ONLY_HEAD)
    assert plan["freed"] == [] and len(plan["spared"]) == 1


def test_what_a_colleague_has_just_published_again_stays(versions, tmp_path):
    colleague = versions.clone(tmp_path / "colleague")
    colleague.sh(f"dvc remote modify --local ingestor url {versions / REMOTE}")
    colleague.sh("git checkout -q HEAD~2 rocke")
    publish(colleague)
    assert gc(versions, *ONLY_HEAD, "--delete")["freed_blobs"]
    assert colleague.krepro("audit", "--remote").code == 0


def test_a_publish_waits_for_a_gc_and_then_puts_back_what_that_deleted(versions, monkeypatch):
    store = remote.open_remote(DvcProject(versions.root), "ingestor")
    with contextlib.ExitStack() as running:
        lease = running.enter_context(leases.Lease(store).held())

        def finish_the_gc(_seconds):
            lease.remove([pointer.md5((versions / K1).read_bytes())])
            running.close()

        monkeypatch.setattr(leases, "time", SimpleNamespace(time=time.time, sleep=finish_the_gc))
        assert versions.krepro("publish").code == 0
        assert store.read_note("gc.json") is None
    assert stored(versions) >= versions.blobs[3]


@pytest.mark.long
def test_a_folder_that_a_colleague_published_unchanged_stays_too(packed, tmp_path):
    publish(packed, 2)
    colleague = packed.clone(tmp_path / "colleague")
    colleague.sh(f"dvc remote modify --local ingestor url {packed / REMOTE} && dvc pull")
    packed.edit("rocke/second/kernel.py", "return 1", "return 2")
    publish(packed)
    publish(colleague, 3)
    gc(packed, *ONLY_HEAD, "--delete")
    assert colleague.krepro("audit", "--remote").code == 0
