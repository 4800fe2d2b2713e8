OP = "rocke/k"


def test_publish_names_an_ignored_input_and_a_remote_that_git_clean_would_take(packed):
    packed.append(".gitignore", "factor.py\n")
    packed.sh(f"git rm -q --cached {OP}/factor.py {OP}/NOTICE")
    outcome = packed.krepro("publish", "--json")
    found = {(each["code"], each["path"], each["severity"]) for each in outcome.json["findings"]}
    assert outcome.code == 1 and found == {
        ("input-ignored", f"{OP}/factor.py", "error"),
        ("input-untracked", f"{OP}/NOTICE", "warning"),
        ("remote-inside", ".dvc-remote", "warning"),
    }
    for finding in outcome.json["findings"][1:]:
        packed.sh(finding["repair"])
    assert packed.krepro("publish", "--json").codes == {"remote-inside"}


def test_records_that_git_does_not_track_are_named(tiny):
    tiny.sh("git rm -q --cached rocke/k/gfx942.*")
    findings = tiny.krepro("publish", "--json").json["findings"]
    (finding,) = (each for each in findings if each["code"] == "input-untracked")
    tiny.sh(finding["repair"])
    assert not tiny.dirty()


def test_records_are_added_from_inside_their_submodule(tiny):
    tiny.sh("git rm -rq --cached rocke/k && git -C rocke/k init -q")
    tiny.sh("cd rocke/k && git add -A && git rm -q --cached gfx942.* && git commit -qm k")
    tiny.sh("git submodule add -q ./unused rocke/k")
    findings = tiny.krepro("publish", "--json").json["findings"]
    (finding,) = (each for each in findings if each["code"] == "input-untracked")
    tiny.sh(finding["repair"])
    assert "input-untracked" not in tiny.krepro("publish", "--json").codes
