"""`krepro verify`, on a release and on an installed tree, in a folder that is no clone."""

import json
import os
import shutil

import pytest

from krepro.audit.attestations import signing
from krepro.formats import kpack
from krepro.model.shard_layout import LOADER_ROOT
from krepro.release import sbom_reader
from support import Project
from support.releases import forge, key_pair, members_of, rewrite_sums, write_members

SUFFIXES = ("tar.zst", "cdx.json", "intoto.json")
FILES = [f"gfx942.{suffix}" for suffix in SUFFIXES]
SHARD = f"{LOADER_ROOT}/gfx942"
ARCHIVE = f"{SHARD}/kpack/hip_kernel_provider_gfx942.kpack"


def verify(receiver, *flags):
    return receiver.krepro("verify", "v1", "--json", *flags)


def assert_refused(receiver, code, text=""):
    """It must fail with a key and without, although SHA256SUMS is made to match."""
    rewrite_sums(receiver / "v1")
    assert verify(receiver, "--key", "key.pub").code == 1
    outcome = verify(receiver)
    assert outcome.code == 1 and code in outcome.codes and text in outcome.out, outcome.text
    assert (outcome.json["ok"], outcome.json["commit"]) == (False, None)


@pytest.fixture(scope="module")
def later(released, tmp_path_factory):
    """The release of the next commit, with the same objects and the same key."""
    project = released.project.copy(tmp_path_factory.mktemp("later") / "project")
    project.sh("GIT_COMMITTER_DATE=2001-02-03T04:05:06Z git commit -q --allow-empty -m Later")
    assert project.krepro("release", "--out", "../v2", "--key", released.private).code == 0
    return project / "../v2"


def test_an_intact_release_passes_and_says_whether_its_origin_was_checked(released, receiver):
    before = receiver.tree(".")
    outcome = verify(receiver, "--key", "key.pub")
    assert (outcome.code, outcome.codes, outcome.json["origin_checked"]) == (0, set(), True)
    assert (outcome.json["commit"], outcome.json["objects"]) == (released.commit, 5)
    outcome = verify(receiver)
    assert (outcome.code, outcome.codes) == (0, {"release-unverified"})
    assert not outcome.json["origin_checked"]
    assert "origin was NOT CHECKED" in receiver.krepro("verify", "v1").out
    assert receiver.tree(".") == before


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("harm", ["flip", "append", "other arch", "other release"])
def test_a_changed_or_swapped_file_fails(receiver, later, name, harm):
    path = receiver / "v1" / name
    if harm == "flip":
        receiver.flip(path, offset=path.stat().st_size // 2)
    elif harm == "append":
        path.write_bytes(path.read_bytes() + b"\n")
    elif harm == "other arch":
        other = name.replace("gfx942", "gfx950")
        receiver.sh(f"cd v1 && mv {name} x && mv {other} {name} && mv x {other}")
    else:
        shutil.copy(later / name, path)
    assert_refused(receiver, "release-changed")


def test_a_whole_architecture_of_another_release_fails(receiver, later):
    for name in FILES:
        shutil.copy(later / name, receiver / "v1")
    assert_refused(receiver, "release-changed", "belongs to a release of")


@pytest.mark.parametrize("pattern", [*FILES, "gfx942.*", "*.json", "gfx*"])
def test_a_removed_file_fails(receiver, pattern):
    receiver.sh(f"rm v1/{pattern}")
    assert_refused(receiver, "release-missing")


@pytest.mark.parametrize("name", ["README", ".hidden", "gfx90a.tar.zst"])
def test_an_added_file_fails(receiver, name):
    receiver.write(f"v1/{name}", "")
    assert_refused(receiver, "release-extra")


@pytest.mark.parametrize("harm", ["rm", "sed -i 1d", "sed -i -E s/^.{4}/0000/", "echo >>"])
def test_the_list_of_digests_is_checked_too(receiver, harm):
    receiver.sh(f"{harm} v1/SHA256SUMS")
    assert {path for _, path in verify(receiver).findings} == {"v1/SHA256SUMS"}


@pytest.mark.parametrize(
    ("name", "make"),
    [
        (FILES[0], "ln -s ../real"),
        (FILES[1], "mkdir"),
        (FILES[2], "mkfifo"),
        ("SHA256SUMS", "mkfifo"),
    ],
)
def test_only_regular_files_are_read(receiver, name, make):
    receiver.sh(f"mv v1/{name} real && {make} v1/{name}")
    outcome = verify(receiver)
    assert outcome.code == 1 and "is not a regular file" in outcome.out


def test_only_the_given_key_passes(receiver, tmp_path):
    _, private, public = key_pair(tmp_path, "other")
    assert verify(receiver, "--key", public).codes == {"release-signature"}
    genuine = json.loads((receiver / "v1/gfx950.intoto.json").read_bytes())
    for signer in (None, signing.load_signer(private)):
        forge(receiver / "v1", signer=signer)
        assert verify(receiver).code == 0
        assert verify(receiver, "--key", "key.pub").codes == {"release-signature"}

    path = receiver / "v1/gfx942.intoto.json"
    envelope = json.loads(path.read_bytes())
    for signatures in (genuine["signatures"], [*envelope["signatures"], *genuine["signatures"]]):
        path.write_text(json.dumps(envelope | {"signatures": signatures}, indent=2) + "\n")
        rewrite_sums(receiver / "v1")
        assert verify(receiver, "--key", "key.pub", "--arch", "gfx942").code == 1
        assert verify(receiver).code == 1


def test_a_key_of_an_unknown_kind_is_refused(released, receiver):
    receiver.sh(
        "openssl genpkey -algorithm SM2 -out k.pem && openssl pkey -in k.pem -pubout >k.pub"
    )
    assert "of Ed25519" in verify(receiver, "--key", "k.pub").err
    flags = ("--out", receiver / "v2", "--key", receiver / "k.pem")
    assert "of Ed25519" in released.project.krepro("release", *flags).err


def test_an_attestation_is_no_statement_of_a_release_nor_the_reverse(released, receiver, publisher):
    publisher.krepro("pack")
    key = ("--key", released.public)
    outcome = publisher.krepro("audit", "--json", "--attestations", released.folder, *key)
    assert outcome.code == 1 and "attestation-invalid" in outcome.codes
    assert publisher.krepro("attest", "--key", released.private).code == 0
    receiver.sh(f"cp {publisher / 'build/attestations'}/*.json v1")
    assert_refused(receiver, "release-changed", "is not a statement of `krepro release`")


def test_an_edit_of_an_unsigned_statement_fails(receiver):
    forge(receiver / "v1")
    receiver.edit("v1/gfx942.intoto.json", "factor.py", "fiction.py")
    assert_refused(receiver, "release-changed", "release's id")


def test_a_deeply_nested_statement_is_refused(receiver):
    forge(
        receiver / "v1",
        change=lambda statement: statement.update(a=json.loads("[" * 20 + "]" * 20)),
    )
    assert_refused(receiver, "release-changed", "nested too deeply")


def test_a_newer_format_is_refused_as_such(receiver):
    def raise_version(statement):
        statement["predicate"]["buildDefinition"] = {"buildType": "urn:krepro:release:v2"}

    forge(receiver / "v1", change=raise_version)
    outcome = verify(receiver)
    assert outcome.code == 2 and "version 2 is newer" in outcome.err


def test_one_architecture_can_be_verified_alone(receiver):
    receiver.sh("rm v1/gfx950.*")
    outcome = verify(receiver, "--key", "key.pub", "--arch", "gfx942")
    assert (outcome.code, outcome.json["left_out"]) == (0, ["gfx950"])
    for arches in ("gfx950", "gfx942,gfx950", "gfx942,gfx90a"):
        assert verify(receiver, "--arch", arches).codes == {"release-missing"}


def with_entries(members, change):
    archive = kpack.read(members[ARCHIVE])
    objects = {entry.key: archive.extract(entry) for entry in archive.entries.values()}
    blobs = {key: kpack.Compressor()(content) for key, content in objects.items()}
    change(blobs, min(blobs))
    members[ARCHIVE] = kpack.write("group", "gfx942", blobs.items())


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (lambda members: members.pop(ARCHIVE), "lacks"),
        (lambda members: members.update({f"{SHARD}/more.json": b""}), "does not name"),
        (lambda members: members.update({"bin/sh": b""}), "does not name"),
        (lambda members: members.update({ARCHIVE: b""}), "has another"),
    ],
)
def test_the_inside_of_a_tarball_is_compared_with_the_statement(receiver, change, text):
    members = members_of(receiver / "v1/gfx942.tar.zst")
    change(members)
    write_members(receiver / "v1/gfx942.tar.zst", members)
    forge(receiver / "v1")
    assert_refused(receiver, "release-changed", text)


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (lambda blobs, key: blobs.pop(key), "other entries"),
        (lambda blobs, key: blobs.update({key: blobs[max(blobs)]}), "another object"),
        (lambda blobs, key: blobs.update({key: kpack.Blob(b"", 1 << 30)}), "expands"),
        (
            lambda blobs, key: blobs.update(dict.fromkeys(map(str, range(999)), blobs[key])),
            "lists more",
        ),
    ],
)
def test_the_objects_are_compared_with_the_sbom(receiver, change, text):
    members = members_of(receiver / "v1/gfx942.tar.zst")
    with_entries(members, change)
    write_members(receiver / "v1/gfx942.tar.zst", members)
    forge(receiver / "v1", with_members=True)
    assert_refused(receiver, "release-changed", text)


@pytest.mark.parametrize(
    "content",
    [
        b'{"a": ' + b"[         " * 20_000,
        b'{"a": [' + b"[]," * 20_000 + b"[]]}",
        b'{"a": 1, "a": 2}',
        b'{"payload": 1, "signatures": [[]]}',
        b'{"payload": "\\ud800", "signatures": [{"keyid": "", "sig": ""}]}',
        b"\xff",
    ],
    ids=lambda content: repr(content[:16]),
)
@pytest.mark.parametrize("name", FILES[1:])
def test_hostile_json_is_refused(receiver, name, content):
    receiver.write(f"v1/{name}", content)
    if name.endswith(".cdx.json"):
        forge(receiver / "v1")
    assert ("release-changed", f"v1/{name}") in verify(receiver).findings


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("]}\n  ]\n}\n", ']}\n  ],\n  "components": []\n}\n'),
        ("]}\n  ]", "]},\n  ]"),
        ("]}\n  ]", "]}, {}\n  ]"),
        ('  "components": [\n', '  "components": [{}],\n  "components": [\n'),
        ('  "components": [\n', '  "components": [{}], "a": {\n  "components": [\n'),
    ],
)
def test_an_sbom_has_no_component_but_those_on_its_lines(receiver, old, new):
    receiver.edit("v1/gfx950.cdx.json", old, new)
    forge(receiver / "v1")
    assert verify(receiver).findings == {("release-changed", "v1/gfx950.cdx.json")}


def test_an_sbom_has_a_limit_of_entries(receiver, monkeypatch):
    monkeypatch.setattr(sbom_reader, "MAX_ENTRIES", 2)
    assert_refused(receiver, "release-changed", "more than 2 entries")


@pytest.mark.parametrize("name", [*FILES, "SHA256SUMS"])
def test_a_huge_file_is_refused_unread(receiver, name):
    os.truncate(receiver / "v1" / name, 1 << 40)
    assert ("release-changed", f"v1/{name}") in verify(receiver).findings


def test_what_is_no_release_does_not_pass(tmp_path):
    here = Project(tmp_path)
    assert here.krepro("verify", "absent").code == here.krepro("verify", ".", "--shared").code == 2
    assert here.krepro("verify", ".", "--json").codes == {"release-missing"}
    for number in range(401):
        here.write(str(number), "")
    assert "more than 400 files" in here.krepro("verify", ".").out


@pytest.fixture
def installed(receiver):
    for name, content in members_of(receiver / "v1/gfx942.tar.zst").items():
        receiver.write(f"opt/{name}", content)
    return lambda *flags: verify(receiver, "--key", "key.pub", "--installed", "opt", *flags)


def test_an_install_may_have_only_some_architectures(receiver, installed, publisher):
    outcome = installed()
    assert (outcome.code, outcome.json["installed"]) == (0, ["gfx942"])
    assert "NOT INSTALLED: gfx950" in receiver.krepro("verify", "v1", "--installed", "opt").out
    assert installed("--arch", "gfx942,gfx950").codes == {"release-missing"}
    assert verify(receiver, "--installed", "opt/lib/hipdnn_plugins/engines").code == 0
    assert verify(receiver, "--installed", "v1").code == 1

    publisher.krepro("pack")
    packed = ("--installed", publisher / "build/install", "--arch", "gfx950")
    assert verify(receiver, *packed).code == 0
    publisher.flip(next(publisher.root.glob("build/install/**/gfx950/**/*.gz")))
    assert verify(receiver, *packed).code == 1


@pytest.mark.parametrize(
    ("harm", "code"),
    [
        (f"echo >>{ARCHIVE}", "release-changed"),
        (f"printf x | dd of={ARCHIVE} conv=notrunc", "release-changed"),
        (f"rm {ARCHIVE} && mkfifo {ARCHIVE}", "release-changed"),
        (f"echo >>{LOADER_ROOT}/../asm/gfx942/theirs_gfx942.kpack", "release-changed"),
        (f"rm {ARCHIVE}", "release-missing"),
        (f"rm -r {SHARD}", "release-missing"),
        (f"touch {SHARD}/more.json", "release-extra"),
        (f"touch {LOADER_ROOT}/more.json", "release-extra"),
        (f"touch {LOADER_ROOT}/../asm/gfx942/more.kpack", "release-extra"),
        (f"cp -r {SHARD} {LOADER_ROOT}/gfx90a", "release-extra"),
        (f"ln -s .. {SHARD}/link", "release-extra"),
        (f"ln -s .. {SHARD}/.krepro-link.receipt", "release-extra"),
    ],
)
def test_a_difference_in_an_installed_tree_fails(receiver, installed, harm, code):
    receiver.sh(f"cd opt && {harm}")
    outcome = installed()
    assert (outcome.code, outcome.codes) == (1, {code})
    assert installed("--shared").code == (0 if code == "release-extra" else 1)
