import pytest


@pytest.mark.parametrize("slip", ["--ops nonesuch", "--ops ''", "--nonesuch"])
def test_a_failed_run_leaves_no_earlier_verdict(frozen, slip):
    assert frozen.krepro("audit", "--junit", "audit.xml").code == frozen.krepro("report").code == 0
    frozen.sh(f"! krepro audit --junit audit.xml {slip} && ! krepro report {slip}")
    assert not (frozen / "audit.xml").exists()
    assert "No verdict" in (frozen / "build/report.html").read_text()


def test_a_wrong_command_line_removes_no_file_of_the_users(frozen):
    frozen.sh("! krepro audit --junit params.yaml --nonesuch")
    assert (frozen / "params.yaml").exists()


@pytest.mark.parametrize(
    "command",
    [
        "rebuild nonesuch --output",
        "compile k --targets , --output",
        "install-shards x --ops y --list",
    ],
)
def test_a_failed_run_leaves_no_earlier_output(frozen, command):
    frozen.write("result", "earlier")
    assert frozen.krepro(*command.split(), "result").code != 0
    assert not (frozen / "result").exists()


def test_the_file_that_was_given_to_rebuild_is_never_removed(frozen):
    frozen.write("given", "no object")
    assert frozen.krepro("rebuild", "given", "--output", "given").code != 0
    assert (frozen / "given").exists()


def test_a_regeneration_that_ends_early_leaves_no_earlier_summary(tiny):
    assert tiny.last_regeneration
    tiny.append("rocke/k/op.yaml", "nonesuch: 1\n")
    assert tiny.sh("snakemake regen", check=False).code == 2
    assert not (tiny / "build/regen.json").exists()


@pytest.mark.parametrize("slip", ["--key ''", "--ops nonesuch", "--nonesuch"])
def test_a_failed_attest_quarantines_the_earlier_statements(frozen, slip):
    statements = frozen.tree("build/attestations")
    frozen.sh(f"! krepro attest {slip}")
    assert frozen.tree("build/attestations") == {}
    assert (
        {f"build/attestations/{name}" for name in statements} <= frozen.quarantined.keys() != set()
    )


def test_but_not_those_of_other_architectures(frozen):
    before = frozen.tree("build/attestations").keys()
    assert frozen.krepro("attest", "--arch", "gfx950,gfx95").code != 0
    assert frozen.tree("build/attestations").keys() == before - {"gfx950.intoto.json"} != before


def test_a_failed_run_deletes_behind_a_link_only_what_krepro_wrote(frozen):
    frozen.write("mine", "my notes")
    (frozen / "link").symlink_to("mine")
    audit = ("audit", "--no-data", "--junit", "link")
    assert frozen.krepro(*audit, "--ops", "nope").code == 2
    assert frozen.krepro("install-shards", "plugins", "--ops", "nope", "--list", "link").code == 2
    assert (frozen / "mine").read_text() == "my notes"

    assert frozen.krepro(*audit).code == 0 and "<testsuites" in (frozen / "mine").read_text()
    assert frozen.krepro(*audit, "--ops", "nope").code == 2
    assert (frozen / "link").is_symlink() and not (frozen / "mine").exists()


def test_an_object_replaces_a_link_whether_or_not_it_dangles(tiny):
    tiny.write("mine", "my notes")
    for target in ("mine", "missing"):
        link = tiny / f"to-{target}"
        link.symlink_to(target)
        assert tiny.krepro("compile", "k1", "--output", link.name).code == 0
        assert link.is_file() and not link.is_symlink()
    assert (tiny / "mine").read_text() == "my notes" and not (tiny / "missing").exists()
