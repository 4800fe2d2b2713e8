import shutil

import pytest


def test_an_import_keeps_foreign_files_a_notice_and_comments(tiny, vendor):
    text = "# Ask before changing.\nproducer: prebuilt\ntargets:\n  - gfx950\n"
    text += "# why\norigin: old  # see mail\nlicense: MIT\n"
    tiny.write("external/v/op.yaml", text)
    tiny.write("external/v/NOTICE", "Ours, checked.")
    tiny.write("external/v/gfx942/a.co", "an older drop")
    tiny.write("external/v/gfx942.dvc", "someone's pointer")
    outcome = tiny.krepro("import", vendor, "--op", "v", "--origin", "1.10: #2")
    assert "NOTICE: is kept" in outcome.err and "moved external/v/gfx942/a.co" in outcome.err
    assert (tiny / "external/v/op.yaml").read_text() == (
        text.replace("\n  - gfx950", " [gfx942]").replace("old", '"1.10: #2"') + "notice: NOTICE\n"
    )
    tiny.write(
        "external/v/op.yaml",
        "{producer: prebuilt, targets: gfx942,  # one\n origin: x, license: MIT}",
    )
    assert tiny.krepro("import", vendor, "--op", "v", "--notice", vendor / "LICENSE").code == 0
    assert (tiny / "external/v/NOTICE").read_text() == "Theirs."
    kept = tiny.quarantined
    assert b"# one" in kept.pop("external/v/op.yaml") and kept == {
        "external/v/NOTICE": b"Ours, checked.",
        "external/v/gfx942.dvc": b"someone's pointer",
        "external/v/gfx942/a.co": b"an older drop",
    }


def test_an_origin_that_a_user_wrote_is_quarantined_when_an_import_detects_another(tiny, vendor):
    tiny.krepro("import", vendor, "--op", "v", "--origin", "drop 7")
    tiny.sh(f"cd {vendor} && git init -q && git add -A && git commit -qm drop")
    tiny.krepro("import", vendor, "--op", "v")
    assert b"drop 7" in tiny.quarantined["external/v/op.yaml"]


@pytest.mark.parametrize(
    "url", ["https://git.invalid/k.git?private_token=s3cr3t", "https://s3cr3t@git.invalid/k.git"]
)
def test_no_token_of_an_origin_is_recorded(tiny, vendor, url):
    tiny.sh(f"cd {vendor} && git init -q && git add -A && git commit -qm one")
    tiny.sh(f"git -C {vendor} remote add origin '{url}'")
    assert tiny.krepro("import", vendor, "--op", "found").code == 0
    assert tiny.krepro("import", vendor, "--op", "given", "--origin", url).code == 0
    assert tiny.krepro("pack").code == 0
    assert tiny.sh("grep -rl s3cr3t .", check=False).out == ""


@pytest.mark.parametrize(
    "url", ["https://h.invalid/x;jsessionid=s3cr3t", "me:s3cr3t@h.invalid/x.git"]
)
def test_an_origin_with_a_token_does_not_ship(tiny, url):
    tiny.append("rocke/k/op.yaml", f"origin: '{url}'\n")
    outcome = tiny.krepro("pack", "--json")
    assert "credentials-in-url" in outcome.codes and "s3cr3t" not in outcome.text


def test_a_licence_is_questioned_when_the_objects_come_from_another_repository(tiny, vendor):
    def import_from(repository, name):
        shutil.copy(tiny / f"rocke/k/gfx942/{name}.hsaco", vendor / "a.co")
        tiny.sh(f"cd {vendor} && git add -A && git commit -qm {name}")
        tiny.sh(f"git -C {vendor} config remote.origin.url https://git.invalid/{repository}.git")
        return tiny.krepro("import", vendor, "--op", "v").err

    tiny.sh(f"git init -q {vendor}")
    import_from("one", "k1")
    tiny.edit("external/v/op.yaml", "license: NOASSERTION", "license: MIT")
    assert "keeps the licence" not in import_from("one", "k5")
    assert "keeps the licence MIT" in import_from("two", "k1")


def test_an_origin_mentions_uncommitted_changes(tiny, vendor):
    tiny.sh(f"cd {vendor} && git init -q && git add -A && git commit -qm one && cp a.co b.co")
    tiny.krepro("import", vendor, "--op", "v")
    assert "with uncommitted changes" in (tiny / "external/v/op.yaml").read_text()


def test_a_file_that_git_would_ignore_is_refused(tiny, vendor):
    tiny.append(".gitignore", "NOTICE\n")
    assert (
        "external/v/NOTICE: git would ignore it" in tiny.krepro("import", vendor, "--op", "v").err
    )


def test_an_origin_is_never_guessed_from_a_folders_name(tiny, vendor):
    def origin(op, path):
        outcome = tiny.krepro("import", path, "--op", op)
        stated = tiny.workspace.ops[f"external/{op}"].origin
        assert ("no origin is known" in outcome.err) == (stated == "NOASSERTION")
        return stated

    assert origin("plain", vendor) == "NOASSERTION"
    tiny.sh(f"cd {vendor} && git init -q && git add -A && git commit -qm one && cp a.co b.co")
    assert origin("untracked", vendor / "b.co") == "NOASSERTION"
    tracked = origin("plain", vendor / "a.co")
    assert tracked.endswith(", a.co") and vendor.name not in tracked
    assert not tiny.quarantined
