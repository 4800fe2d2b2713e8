"""A release, and ways to forge one as someone would who knows its format but not the key."""

import base64
import json
from types import SimpleNamespace

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from krepro.common.digests import sha256
from krepro.formats import sha256sums, tarball
from krepro.release import statements

TIME = 1_700_000_000
SAMPLED_ON_GFX950 = """
all_cases = cases

def cases(spec, arch):
    for case in all_cases(spec, arch):
        if arch == "gfx950":
            x, y = case.launches[0].arguments
            launch = Launch((2, 1, 1), [x, y], block=(64, 1, 1), workgroups=[(0, 0, 0)])
            case = Case("twice", [launch], [Expect(y, 2 * x[...])])
        yield case
"""


def key_pair(folder, name):
    """Return an Ed25519 key, and the paths of its private and its public file."""
    key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
    private, public = folder / f"{name}.pem", folder / f"{name}.pub"
    private.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    public.write_bytes(
        key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    )
    return key, private, public


def publish_and_release(twice, top):
    """Give a copy of `twice` objects of several origins, publish them, and make a signed release."""
    project = twice.copy(top / "project")
    project.edit(".dvc/config", "../.git/krepro/remote", str(top / "store"))
    project.edit("external/twice/op.yaml", "[gfx942]", "[gfx942, gfx950]")
    project.append("external/twice/reference.py", SAMPLED_ON_GFX950)
    pinned = project.workspace.lock(project.workspace.folders()[0]).objects["k5"].sha256
    pin = f"{{name: k5, target: gfx942, sha256: '{pinned}', reason: it alternates}}"
    project.append("rocke/k/op.yaml", f"pinned: [{pin}]\norigin: a friend\n")
    project.regenerate()

    (top / "vendor").mkdir()
    content = (project / "rocke/k/gfx942/k1.hsaco").read_bytes()
    (top / "vendor/a.co").write_bytes(content + b"theirs")
    credit = ("--origin", "A Vendor", "--license", "Apache-2.0 OR MIT")
    project.krepro("import", top / "vendor", "--op", "theirs", *credit)
    project.append("external/theirs/op.yaml", "archive: {name: theirs, install_to: asm}\n")
    commit = project.commit("Prepare a release")
    assert project.krepro("publish").code == 0

    _, private, public = key_pair(top, "key")
    outcome = project.krepro("release", "--out", top / "v1", "--key", private, "--json")
    assert outcome.code == 0, outcome.text
    return SimpleNamespace(
        project=project,
        commit=commit,
        folder=top / "v1",
        private=private,
        public=public,
        outcome=outcome,
    )


def rewrite_sums(folder):
    files = [path for path in folder.iterdir() if path.name != "SHA256SUMS"]
    digests = {path.name: sha256(path.read_bytes()) for path in files}
    (folder / "SHA256SUMS").write_bytes(sha256sums.write(digests))


def statement_in(path):
    document = json.loads(path.read_bytes())
    return json.loads(base64.b64decode(document["payload"])) if "payload" in document else document


def members_of(path):
    with path.open("rb") as file:
        return {member.name: b"".join(member.chunks) for member in tarball.read(file.read)}


def write_members(path, members):
    path.write_bytes(b"".join(tarball.write(sorted(members.items()), TIME)))


def forge(folder, *, signer=None, with_members=False, change=lambda statement: None):
    """Make the statements, the SBOMs' digests of the tarballs and SHA256SUMS agree with the files."""
    drafts = {}
    for path in folder.glob("*.intoto.json"):
        arch = path.name.partition(".")[0]
        statement = drafts[arch] = statement_in(path)
        del statement["predicate"]["runDetails"]["metadata"]
        digests = {each["name"]: each["digest"]["sha256"] for each in statement["subject"]}
        tar, sbom = folder / f"{arch}.tar.zst", folder / f"{arch}.cdx.json"
        old, new = digests[tar.name], sha256(tar.read_bytes())
        sbom.write_bytes(sbom.read_bytes().replace(old.encode(), new.encode()))
        if with_members:
            digests = {name: sha256(content) for name, content in members_of(tar).items()}
        digests |= {tar.name: new, sbom.name: sha256(sbom.read_bytes())}
        statement["subject"] = [
            {"name": name, "digest": {"sha256": digest}} for name, digest in digests.items()
        ]
        change(statement)
    for arch, content in statements.finish(drafts, signer).items():
        (folder / f"{arch}.intoto.json").write_bytes(content)
    rewrite_sums(folder)
