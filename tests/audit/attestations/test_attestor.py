import pytest

from krepro.common.digests import sha256
from support import SCALE, SHARDS

STATEMENT = "build/attestations/gfx942.intoto.json"


@pytest.mark.parametrize("claim", ["subject", "source", "commit"])
def test_a_forged_statement_is_found_and_attest_repairs_it(built, claim):
    built.krepro("attest")
    built.sh("git checkout -q --orphan other && git rm -rq --cached flydsl && git commit -qm other")
    other = built.sh("git rev-parse HEAD && git checkout -qf main").out.strip()
    true_value = {
        "subject": sha256(next((built / SHARDS / "gfx942").rglob("*.kpack")).read_bytes()),
        "source": sha256((built / SCALE / "kernel.py").read_bytes()),
        "commit": built.sh("git rev-parse HEAD").out.strip(),
    }[claim]
    built.edit(STATEMENT, true_value, other if claim == "commit" else "0" * 64)
    (finding,) = built.krepro("audit", "--json").json["findings"]
    assert (finding["code"], finding["path"]) == ("attestation-invalid", STATEMENT)
    built.sh(finding["repair"])
    assert built.krepro("audit").code == 0


def test_a_newer_statement_is_refused(built):
    built.krepro("attest")
    built.edit(STATEMENT, "urn:krepro:shard:v1", "urn:krepro:shard:v2")
    assert "upgrade krepro" in built.krepro("audit").err
