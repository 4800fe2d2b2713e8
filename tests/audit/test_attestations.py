import base64
import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from krepro.common.digests import sha256
from support import SCALE, SHARDS

STATEMENT = "build/attestations/gfx942.intoto.json"


def key_pair(folder, name):
    key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
    private, public = folder / f"{name}.pem", folder / f"{name}.pub"
    private.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    public.write_bytes(
        key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    )
    return key, private, public


def test_a_statement_names_the_shard_its_commit_and_its_sources(built):
    assert built.krepro("attest").code == 0
    statement = json.loads((built / STATEMENT).read_text())
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["predicateType"] == "https://slsa.dev/provenance/v1"
    for subject in statement["subject"]:
        assert subject["digest"]["sha256"] == sha256(
            (built / SHARDS / subject["name"]).read_bytes()
        )
    inputs = {
        d["name"]: d["digest"]
        for d in statement["predicate"]["buildDefinition"]["resolvedDependencies"]
    }
    assert inputs["workspace"] == {"gitCommit": built.sh("git rev-parse HEAD").out.strip()}
    assert f"{SCALE}/half_factor.py" in inputs
    assert built.dirty() == "" and built.krepro("audit").code == 0


@pytest.mark.parametrize("claim", ["subject", "source", "commit"])
def test_a_forged_statement_is_found_and_attest_repairs_it(built, claim):
    built.krepro("attest")
    built.sh("git checkout -q --orphan other && git rm -rq --cached flydsl && git commit -qm other")
    other = built.sh("git rev-parse HEAD && git checkout -qf main").out.strip()
    true = {
        "subject": sha256(next((built / SHARDS / "gfx942").rglob("*.kpack")).read_bytes()),
        "source": sha256((built / SCALE / "kernel.py").read_bytes()),
        "commit": built.sh("git rev-parse HEAD").out.strip(),
    }[claim]
    built.edit(STATEMENT, true, other if claim == "commit" else "0" * 64)
    (finding,) = built.krepro("audit", "--json").json["findings"]
    assert (finding["code"], finding["path"]) == ("attestation-invalid", STATEMENT)
    built.sh(finding["repair"])
    assert built.krepro("audit").code == 0


def test_a_signature_is_plain_dsse_and_only_the_right_key_passes(built, tmp_path):
    key, private, public = key_pair(tmp_path, "ours")
    assert built.krepro("audit", "--key", public, "--json").codes == {"attestation-missing"}
    built.krepro("attest")
    assert built.krepro("audit", "--key", public, "--json").codes == {"attestation-invalid"}
    built.krepro("attest", "--key", key_pair(tmp_path, "theirs")[1])
    (repair,) = {
        f["repair"] for f in built.krepro("audit", "--key", public, "--json").json["findings"]
    }
    built.sh(repair, KREPRO_SIGNING_KEY=str(private))
    assert built.krepro("audit", "--key", public, "--json").findings == set()
    assert built.krepro("audit", "--json").codes == {"attestation-unverified"}

    envelope = json.loads((built / STATEMENT).read_text())
    payload, kind = base64.b64decode(envelope["payload"]), envelope["payloadType"].encode()
    signed = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    key.public_key().verify(base64.b64decode(envelope["signatures"][0]["sig"]), signed)


def test_uncommitted_inputs_are_not_attested(built):
    built.append("params.yaml", "# an edit\n")
    outcome = built.krepro("attest")
    assert outcome.code == 1 and "params.yaml: differs from HEAD" in outcome.err


def test_a_newer_statement_is_refused(built):
    built.krepro("attest")
    built.edit(STATEMENT, "urn:krepro:shard:v1", "urn:krepro:shard:v2")
    assert "upgrade krepro" in built.krepro("audit").err
