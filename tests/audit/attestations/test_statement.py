import json

from krepro.common.digests import sha256
from support import SCALE, SHARDS

STATEMENT = "build/attestations/gfx942.intoto.json"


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
