"""Tests of the versions that merges and renames make, as `krepro.history` and `trace` show them."""

import pytest

import krepro
from support.locks import record

K = "rocke/k/gfx942"


def rows(project, *columns, **selection):
    table = krepro.history(project.root, **selection)
    return [tuple(row) for row in table[list(columns)].to_numpy()]


def blamed(project, op):
    """Return the subject of each commit that `trace` blames, with the kinds of its regressions."""
    commits = project.krepro("trace", op, "--history", "--json").json["commits"]
    return {one["commit"]["subject"]: [r["kind"] for r in one["regressions"]] for one in commits}


def assert_history_ends_at_the_catalog(project):
    last = krepro.history(project.root).groupby("object").tail(1).dropna(subset="sha256")
    columns = ["op", "target", "name", "sha256"]
    catalog = krepro.catalog(project.root)
    assert sorted(last[columns].to_numpy().tolist()) == catalog[columns].to_numpy().tolist()


def change(project, subject, name="k1", folder=K, **resources):
    record(project, folder, name, **resources)
    project.commit(subject)


def add_op(project, path, **resources):
    """Add a copy of the op `k` whose objects have other bytes."""
    project.sh(f"cp -r rocke/k {path}")
    for index, name in enumerate(("k1", "k5")):
        record(project, f"{path}/gfx942", name, sgprs=20 + index, **resources)
    project.commit(f"Add {path}")


@pytest.mark.parametrize(("into", "other"), [("main", "side"), ("side", "main")])
def test_a_merge_that_loses_a_fix_is_blamed_for_that_alone(tiny, into, other):
    change(tiny, "spill", vgpr_spills=5)
    tiny.sh("git checkout -qb side")
    change(tiny, "scratch", scratch_bytes=8)
    tiny.sh("git checkout -q main")
    change(tiny, "fix", vgpr_spills=0)
    tiny.sh(f"git checkout -q {into} && git merge -q -s ours --no-commit {other}")
    tiny.sh("git checkout side -- rocke")
    tiny.commit("merge")
    assert blamed(tiny, "k") == {"spill": ["spills"], "scratch": ["scratch"], "merge": ["spills"]}
    for rev in (None, "HEAD^1..HEAD", "HEAD^2..HEAD"):
        assert rows(tiny, "subject", "regressions", rev=rev)[-1] == ("merge", "spills 0 -> 5")
    assert_history_ends_at_the_catalog(tiny)


def test_a_clean_merge_ends_the_history_if_a_later_change_was_reverted(tiny):
    tiny.sh("git checkout -qb side")
    change(tiny, "spill", vgpr_spills=5)
    tiny.sh("git checkout -q main")
    change(tiny, "try", vgprs=9)
    tiny.sh("git revert --no-edit HEAD && git merge -q side -m merge")
    assert rows(tiny, "subject", "regressions")[-1] == ("merge", "")
    assert_history_ends_at_the_catalog(tiny)


def test_a_merge_that_discards_a_rename_undoes_it(tiny):
    tiny.sh("git checkout -qb side && git mv rocke/k rocke/j")
    tiny.commit("move")
    tiny.sh("git checkout -q main && git merge -q -s ours side -m merge")
    assert rows(tiny, "subject", "op", names="k1")[1:] == [
        ("move", "rocke/j"),
        ("merge", "rocke/k"),
    ]
    assert tiny.krepro("trace", "j", "--history", "--json").json["op"] == "rocke/k"
    assert_history_ends_at_the_catalog(tiny)


@pytest.mark.parametrize(("into", "other"), [("main", "side"), ("side", "main")])
def test_a_merge_of_a_move_is_not_blamed_for_the_other_branchs_spills(tiny, into, other):
    tiny.sh("git checkout -qb side && git mv rocke/k rocke/j")
    tiny.commit("move")
    tiny.sh("git checkout -q main")
    change(tiny, "spill", vgpr_spills=9)
    tiny.sh(f"git checkout -q {into} && git merge -q {other} -m merge")
    assert blamed(tiny, "j") == {"spill": ["spills"]}
    assert_history_ends_at_the_catalog(tiny)


def test_a_rename_on_another_branch_does_not_rename_the_op_here(tiny):
    tiny.sh("git checkout -qb side && git mv rocke/k rocke/j")
    tiny.commit("move")
    tiny.sh("cp -r rocke/j rocke/k")
    tiny.commit("another k")
    tiny.sh("git checkout -q main")
    change(tiny, "spill", vgpr_spills=9)
    for name in ("k", "j"):
        found = tiny.krepro("trace", f"rocke/{name}", "--history", "--json", "--ops", name).json
        assert (found["op"], found["former_paths"], found["changes"]) == ("rocke/k", [], 3)


@pytest.mark.parametrize(
    ("moves", "successors"),
    [("k:t b:k t:b", {"k": "b", "b": "k"}), ("k:old b:k", {"k": "old", "b": "k"})],
)
def test_a_swap_or_a_chain_of_names_in_one_commit_is_only_renames(tiny, moves, successors):
    add_op(tiny, "rocke/b", vgpr_spills=5)
    for move in moves.split():
        tiny.sh("git mv rocke/{} rocke/{}".format(*move.split(":")))
    tiny.commit("move")
    assert set(rows(tiny, "change", "regressions", rev="HEAD~..")) == {("renamed", "")}
    for old, new in successors.items():
        found = tiny.krepro("trace", f"rocke/{new}", "--history", "--json").json
        assert (found["former_paths"], found["commits"]) == ([f"rocke/{old}"], [])
        versions = tiny.krepro("trace", f"{new}/k1", "--history", "--json").only_object["history"]
        assert [one["object"].split("/")[1] for one in versions] == [new, old]
    assert_history_ends_at_the_catalog(tiny)


@pytest.mark.parametrize("edited", ["k", "k b"])
def test_a_merge_that_discards_edits_after_a_swap_keeps_each_object_apart(tiny, edited):
    add_op(tiny, "rocke/b")
    tiny.sh("git branch side && cd rocke && git mv k t && git mv b k && git mv t b")
    tiny.commit("swap")
    tiny.sh("git checkout -q side")
    for op in edited.split():
        change(tiny, "edit", folder=f"rocke/{op}/gfx942", vgprs=8)
    tiny.sh("git checkout -q main && git merge -q -s ours side -m merge")
    change(tiny, "later", vgprs=10)
    table = krepro.history(tiny.root, names="k1").set_index("subject")
    assert table.object["later"] == table.object["Add rocke/b"] != table.object["Add k"]
    assert_history_ends_at_the_catalog(tiny)


def test_a_merge_ends_an_edited_object_whose_name_another_has_taken(tiny):
    add_op(tiny, "rocke/b")
    tiny.sh("git branch side && git rm -rq rocke/k && rm -rf rocke/k && git mv rocke/b rocke/k")
    tiny.commit("take")
    tiny.sh("git checkout -q side")
    record(tiny, K, "k1", vgprs=8)
    tiny.sh("git commit -qam edit", GIT_COMMITTER_DATE="@4000000000 +0000")
    tiny.sh("git checkout -q main && git merge -q -s ours side -m merge")
    assert_history_ends_at_the_catalog(tiny)


def move(project, subject, moves, **environment):
    for one in moves.split():
        old, new = one.split(":")
        # Another branch may have left ignored files there.
        project.sh(f"rm -rf rocke/{new} && git mv rocke/{old} rocke/{new}")
    project.sh(f"git commit -qm {subject}", **environment)


def merge_side(project, *ops):
    """Merge the branch `side`, taking these ops from it and the rest from this branch."""
    project.sh("git merge -q -s ours --no-commit side")
    for op in ops:
        project.sh(f"git checkout side -- rocke/{op}")


def subjects_by_object(project):
    table = krepro.history(project.root, names="k1")
    groups = table.groupby("object").subject.agg(set)
    return {name.split("/")[1]: subjects for name, subjects in groups.items()}


def test_a_name_that_one_branch_has_left_belongs_to_the_other_branchs_object(tiny):
    add_op(tiny, "rocke/b")
    tiny.sh("git checkout -qb side")
    move(tiny, "take", "b:c")
    tiny.sh("git checkout -q main")
    move(tiny, "visit", "k:c")
    move(tiny, "leave", "c:k", GIT_COMMITTER_DATE="@4000000000 +0000")
    merge_side(tiny, "c")
    tiny.sh("git rm -rq rocke/b")
    tiny.commit("merge")
    change(tiny, "later", folder="rocke/c/gfx942", vgpr_spills=3)
    subjects = subjects_by_object(tiny)
    assert {"Add rocke/b", "take", "later"} <= subjects["c"] and "later" not in subjects["k"]
    assert tiny.krepro("trace", "c", "--history", "--json").json["former_paths"] == ["rocke/b"]
    assert_history_ends_at_the_catalog(tiny)


def test_a_merge_of_an_edit_and_a_swap_keeps_each_object_apart(tiny):
    add_op(tiny, "rocke/b")
    tiny.sh("git checkout -qb side")
    move(tiny, "swap", "k:t b:k t:b")
    tiny.sh("git checkout -q main")
    change(tiny, "edit", folder="rocke/b/gfx942", vgprs=8)
    merge_side(tiny)
    move(tiny, "merge", "k:t b:k t:b")
    change(tiny, "later", folder="rocke/b/gfx942", vgprs=10)
    subjects = subjects_by_object(tiny)
    assert subjects["b"] == {"Add k", "swap", "later"}
    assert subjects["k"] == {"Add rocke/b", "edit", "swap", "merge"}
    assert_history_ends_at_the_catalog(tiny)


def test_a_merge_follows_an_edited_object_whose_old_name_is_reused(tiny):
    tiny.sh("git checkout -qb side")
    move(tiny, "move", "k:c")
    tiny.sh("git checkout main -- rocke/k")
    for index, name in enumerate(("k1", "k5")):
        record(tiny, K, name, sgprs=20 + index)
    tiny.commit("reuse")
    tiny.sh("git checkout -q main")
    change(tiny, "spill", vgpr_spills=9)
    merge_side(tiny)
    tiny.sh("rm -rf rocke/c && git mv rocke/k rocke/c")
    tiny.sh("git checkout side -- rocke/k")
    tiny.commit("merge")
    assert subjects_by_object(tiny) == {"c": {"Add k", "move", "spill", "merge"}, "k": {"reuse"}}
    assert [row for row in rows(tiny, "subject", "regressions") if row[1]] == [
        ("spill", "spills 0 -> 9")
    ]
    assert_history_ends_at_the_catalog(tiny)


def test_an_object_that_is_copied_and_then_edited_keeps_its_history(tiny):
    tiny.sh("cp -r rocke/k rocke/backup")
    change(tiny, "spill", vgpr_spills=7)
    assert blamed(tiny, "k") == {"spill": ["spills"]}


@pytest.mark.parametrize("in_one_commit", [True, False])
def test_an_object_that_lost_its_name_to_another_has_a_label_of_its_own(tiny, in_one_commit):
    add_op(tiny, "rocke/b")
    tiny.sh("git rm -rq rocke/k && rm -rf rocke/k")
    if not in_one_commit:
        tiny.commit("drop")
    tiny.sh("git mv rocke/b rocke/k")
    tiny.commit("take")
    changes = krepro.history(tiny.root, names="k1").groupby("object").change.agg(list)
    dropped = tiny.sh(f"git rev-parse HEAD~{int(not in_one_commit)}").out[:12]
    assert changes.to_dict() == {
        f"{K}/k1": ["added", "renamed"],
        f"{K}/k1@{dropped}": ["added", "removed"],
    }
    assert blamed(tiny, "k") == {}


def test_empty_locks_are_unreadable_and_each_is_compared_with_its_own_past(tiny):
    add_op(tiny, "rocke/b", vgpr_spills=5)
    for op in ("k", "b"):
        tiny.write(f"rocke/{op}/gfx942.lock.json", "")
    with pytest.raises(krepro.errors.KreproError, match=r"rocke/b/gfx942\.lock\.json: is not"):
        krepro.catalog(tiny.root)
    tiny.commit("truncate")
    tiny.sh("git revert --no-edit HEAD")
    assert set(rows(tiny, "cause", "regressions", rev="HEAD~..")) == {
        ("its lock can be read again", "")
    }
    assert_history_ends_at_the_catalog(tiny)
