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
