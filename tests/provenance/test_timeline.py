from support.locks import record


def history(project, what="k1", *flags):
    """Return the commit's subject, the change and its cause for each version of an object."""
    versions = project.krepro("trace", what, "--history", "--json", *flags).only_object["history"]
    rows = []
    for version in versions:
        subject = version["commit"]["subject"] if version["commit"] else None
        rows.append((subject, version["change"], version["cause"]))
    return rows


def change(project, path, old, new, subject=None):
    """Edit a file of the op and regenerate. With a subject, commit and return the commit's id."""
    project.edit(f"rocke/k/{path}", old, new)
    project.regenerate()
    return project.commit(subject) if subject else None


def test_each_version_has_its_commit_its_cause_and_its_registers(tiny):
    first = tiny.krepro("trace", "k1", "--json").only_object["sha256"]
    second = change(tiny, "factor.py", "1", "2", "two")
    change(tiny, "factor.py", "\n", "  # the same bytes\n", "remark")
    change(tiny, "op.yaml", "{n: 1}", "{n: 9}", "drop")
    change(tiny, "op.yaml", "{n: 9}", "{n: 1}", "again")
    change(tiny, "factor.py", "2", "1")
    expected = [
        (None, "changed", "rocke/k/factor.py"),
        ("again", "added", "new row"),
        ("drop", "removed", "row removed"),
        ("two", "changed", "rocke/k/factor.py"),
        ("Add k", "added", "new op or target"),
    ]
    assert history(tiny) == history(tiny, first) == expected
    assert history(tiny, "k1", "--rev", second) == expected[-2:]
    _, headings, newest, *_ = tiny.krepro("trace", "k1", "--history").out.splitlines()
    assert "VGPRs" in headings and newest.split()[:3] == ["uncommitted", first[:12], "2"]
    assert (
        "--history needs a single object" in tiny.krepro("trace", "rocke/k/gfx942", "--history").err
    )


def test_a_branch_is_marked_and_a_merge_is_no_version_of_its_own(tiny):
    tiny.sh("git checkout -qb side")
    change(tiny, "factor.py", "1", "2", "side")
    tiny.sh("git checkout -q main")
    assert "(krepro tests: side), on another branch" in tiny.krepro("trace", "k1", "--history").out
    tiny.sh("git merge -q --no-ff side -m merge")
    assert [subject for subject, *_ in history(tiny)] == ["side", "Add k"]
    assert "another branch" not in tiny.krepro("trace", "k1", "--history").out


def test_a_version_whose_lock_cannot_be_read_is_listed_as_unknown(tiny):
    tiny.edit("rocke/k/gfx942.lock.json", '"lock_version": 3', '"lock_version": 99')
    tiny.commit("newer")
    tiny.append("rocke/k/gfx942.lock.json", "=======\n")
    tiny.commit("garbled")
    change(tiny, "factor.py", "1", "2", "two")
    changes = [change for _, change, _ in history(tiny)]
    assert changes == ["changed", "unknown", "unknown", "added"]


def test_the_current_version_is_marked_even_in_a_sparse_checkout(tiny):
    tiny.sh("git checkout -qb side")
    change(tiny, "factor.py", "1", "2", "side")
    tiny.sh("git checkout -q main && git merge -q -s ours side -m merge")
    for step in ("true", "git sparse-checkout set .dvc workflow"):
        tiny.sh(step)
        versions = tiny.krepro("trace", "k1", "--history", "--json").only_object["history"]
        marks = [(version["commit"]["subject"], version["current"]) for version in versions]
        assert marks == [("merge", True), ("side", False), ("Add k", False)]


def test_an_earlier_revisions_version_is_not_marked_as_current(tiny):
    change(tiny, "factor.py", "1", "2", "two")
    assert "here now" in tiny.krepro("trace", "k1", "--history", "--rev", "HEAD").out
    assert "here now" not in tiny.krepro("trace", "k1", "--history", "--rev", "HEAD~").out


def test_an_object_is_followed_across_renames_from_any_of_its_names(evolved):
    expected = [
        ("Improve", "changed", "SPILLS in its row"),
        ("Rename", "renamed", "renamed from external/new/gfx942/m"),
        ("Move", "renamed", "renamed from external/old/gfx942/m"),
        ("Spill", "changed", "SCRATCH in its row; SPILLS in its row; VGPRS in its row"),
        ("Add", "added", "new op or target"),
    ]
    assert history(evolved, "n") == history(evolved, "old/m") == expected
    lines = evolved.krepro("trace", "n", "--history").out.splitlines()
    assert lines[1].split()[7:10] == ["spills", "scratch", "occupancy"]
    assert lines[-2].split()[7:10] == ["268", "64", "2"] and "here now" in lines[2]


def test_a_new_object_does_not_inherit_the_history_of_a_name_that_was_vacated(tiny):
    tiny.sh("git mv rocke/k rocke/j")
    assert history(tiny)[0] == (None, "renamed", "renamed from rocke/k/gfx942/k1")
    tiny.commit("move")
    tiny.sh("cp -r rocke/j rocke/k")
    tiny.commit("copy")
    assert [subject for subject, *_ in history(tiny, "k/k1")] == ["copy"]
    assert [subject for subject, *_ in history(tiny, "j/k1")] == ["move", "Add k"]


def test_a_merge_of_a_rename_and_an_edit_keeps_one_history(tiny):
    tiny.sh("git checkout -qb side && git mv rocke/k rocke/j")
    tiny.commit("move")
    tiny.sh("git checkout -q main")
    record(tiny, "rocke/k/gfx942", "k1", vgprs=9)
    tiny.commit("edit")
    tiny.sh("git merge -q side -m merge")
    subjects = [subject for subject, *_ in history(tiny)]
    assert sorted(subjects) == ["Add k", "edit", "merge", "move"]
    assert [subject for subject, *_ in history(tiny, "k5")] == ["move", "Add k"]
