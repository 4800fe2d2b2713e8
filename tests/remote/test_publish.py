from support import REMOTE

OP = "rocke/k"


def test_publish_names_an_ignored_input_and_uploads_nothing(packed):
    packed.append(".gitignore", "factor.py\n")
    packed.sh(f"git rm -q --cached {OP}/factor.py {OP}/NOTICE")
    outcome = packed.krepro("publish", "--json")
    reported = {
        (entry["code"], entry["path"], entry["severity"]) for entry in outcome.json["findings"]
    }
    assert outcome.code == 1 and reported == {
        ("input-ignored", f"{OP}/factor.py", "error"),
        ("input-untracked", f"{OP}/NOTICE", "warning"),
    }
    assert packed.tree(REMOTE) == {}
    for finding in outcome.json["findings"]:
        packed.sh(finding["repair"])
    assert packed.krepro("publish", "--json").codes == set()


def test_records_that_git_does_not_track_are_named(tiny):
    tiny.sh("git rm -q --cached rocke/k/gfx942.*")
    findings = tiny.krepro("publish", "--json").json["findings"]
    (finding,) = (entry for entry in findings if entry["code"] == "input-untracked")
    tiny.sh(finding["repair"])
    assert not tiny.dirty()


def test_records_are_added_from_inside_their_submodule(tiny):
    tiny.sh("git rm -rq --cached rocke/k && git -C rocke/k init -q")
    tiny.sh("cd rocke/k && git add -A && git rm -q --cached gfx942.* && git commit -qm k")
    tiny.sh("git submodule add -q ./unused rocke/k")
    findings = tiny.krepro("publish", "--json").json["findings"]
    (finding,) = (entry for entry in findings if entry["code"] == "input-untracked")
    tiny.sh(finding["repair"])
    assert "input-untracked" not in tiny.krepro("publish", "--json").codes


def test_nothing_is_uploaded_unless_every_kernel_with_a_reference_passes(twice):
    twice.edit("external/twice/twice.hip", "2 * x", "3 * x")
    twice.regenerate()
    outcome = twice.krepro("publish", "--json")
    assert (outcome.code, outcome.codes, twice.tree(REMOTE)) == (1, {"numerics-failed"}, {})
    twice.edit("external/twice/twice.hip", "3 * x", "2 * x")
    twice.regenerate()
    published = twice.krepro("publish", "--json").json
    assert (published["folders"], published["passed_numerics"]) == (2, 1)
    assert published["no_reference"] == ["rocke/k"]
    assert twice.krepro("numerics", "--ops", "twice", "--json").json["cached"] == 1


def test_a_pointers_keys_are_honoured_and_kept_or_refused(tiny):
    pointer, keys = f"{OP}/gfx942.dvc", "  push: false\n  desc: under embargo\n"
    tiny.append(pointer, keys)
    tiny.write(f"{OP}/factor.py", "VALUE = 2\n")
    tiny.regenerate()
    assert (tiny / pointer).read_text().endswith(keys)
    assert tiny.krepro("publish", "--json").json["not_pushed"] == [f"{OP}/gfx942"]
    assert tiny.tree(REMOTE) == {} and tiny.krepro("audit", "--remote").code == 0
    tiny.append(pointer, "  cache: false\n")
    assert "`cache: false` is not supported" in tiny.krepro("publish").err


def test_a_remote_that_git_clean_would_delete_is_refused(tiny):
    tiny.sh("dvc remote modify ingestor url store")
    outcome = tiny.krepro("publish", "--json")
    assert (outcome.code, outcome.codes, tiny.tree("store")) == (1, {"remote-inside"}, {})
