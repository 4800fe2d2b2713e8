"""`krepro rebuild` and `krepro trace` of a release."""

import pytest

from support.releases import forge, members_of, write_members


@pytest.mark.long
def test_a_clone_with_no_objects_makes_the_same_tarballs_after_the_sources_moved_on(
    released, tmp_path
):
    clone = released.project.clone(tmp_path / "clone")
    clone.sh("git rm -qr external/twice && echo 'VALUE = 7' >rocke/k/factor.py")
    clone.commit()
    outcome = clone.krepro("rebuild", released.folder, "--output", "../again", "--json")
    answer = outcome.json
    assert (outcome.code, answer["kind"], answer["commit"]) == (0, "release", released.commit)
    assert (answer["objects"], answer["without_source"]) == (3, 1)
    assert "k5 is pinned" in answer["notes"][0]
    tarballs = {path.name: path.read_bytes() for path in released.folder.glob("*.tar.zst")}
    assert clone.tree("../again") == tarballs


@pytest.mark.long
def test_a_forgery_that_agrees_with_itself_does_not_rebuild(publisher, receiver):
    tarball = receiver / "v1/gfx950.tar.zst"
    members = members_of(tarball)
    name = next(name for name in members if name.endswith(".kdp.json"))
    write_members(tarball, members | {name: members[name] + b" "})
    outcome = publisher.krepro("rebuild", tarball)
    assert outcome.code == 1 and "than its statement names" in outcome.err

    forge(receiver / "v1", with_members=True)
    assert receiver.krepro("verify", "v1").code == 0
    outcome = publisher.krepro("rebuild", tarball, "--output", "../again.tar.zst")
    assert outcome.code == 1 and ".kdp.json differs" in outcome.out
    assert members_of(publisher / "../again.tar.zst") == members


def test_what_a_release_settles_cannot_be_asked_for(released, tiny, receiver):
    for flags in (("--rev", "HEAD"), ("--ops", "k")):
        assert "names its own commit" in tiny.krepro("rebuild", released.folder, *flags).err
    assert "git knows no commit" in tiny.krepro("rebuild", released.folder).err
    receiver.sh("cp v1/gfx942.tar.zst .")
    assert "no statement beside it" in tiny.krepro("rebuild", receiver / "gfx942.tar.zst").err


@pytest.mark.parametrize(
    ("what", "output"),
    [
        ("v1", "key.pub"),
        ("v1", "v1/again"),
        ("v1/gfx942.tar.zst", "v1/gfx942.tar.zst"),
        ("v1/gfx942.tar.zst", "v1/SHA256SUMS"),
        ("v1/gfx942.tar.zst entry", "v1/gfx942.intoto.json"),
    ],
)
def test_the_output_takes_the_place_of_no_file_of_the_release_or_of_another_kind(
    receiver, what, output
):
    before = receiver.tree(".")
    outcome = receiver.krepro("rebuild", *what.split(), "--output", output)
    assert outcome.code == 2 and "give --output" in outcome.err
    assert receiver.tree(".") == before


def test_a_statement_and_not_a_list_of_sums_marks_the_folder_of_a_release(receiver):
    receiver.sh("cp v1/gfx942.tar.zst . && mv v1/SHA256SUMS .")
    lone = receiver.krepro("rebuild", "gfx942.tar.zst", "entry", "--output", "entry.hsaco")
    assert "give --output" not in lone.err
    (receiver / "v1/gfx942.intoto.json").unlink()
    inside = receiver.krepro("rebuild", "v1/gfx942.tar.zst", "--output", "v1/gfx950.intoto.json")
    assert "give --output" in inside.err and (receiver / "v1/gfx950.intoto.json").exists()


def test_trace_and_lint_look_into_a_tarball(released, receiver):
    tarball = released.folder / "gfx942.tar.zst"
    outcome = released.project.krepro("trace", tarball, "--json")
    statuses = sorted(member["status"] for member in outcome.json["members"])
    assert (outcome.code, statuses) == (0, ["built"] * 3 + ["imported"])
    assert receiver.krepro("lint", tarball, "--json").json["clean"] == 4
    receiver.write("cut.tar.zst", tarball.read_bytes()[:-9])
    assert released.project.krepro("trace", receiver / "cut.tar.zst").code == 1
