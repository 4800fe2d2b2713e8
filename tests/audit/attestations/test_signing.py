import base64
import json

from support.releases import key_pair

STATEMENT = "build/attestations/gfx942.intoto.json"


def test_a_signature_is_plain_dsse_and_only_the_right_key_passes(built, tmp_path):
    key, private, public = key_pair(tmp_path, "trusted")
    assert built.krepro("audit", "--key", public, "--json").codes == {"attestation-missing"}
    built.krepro("attest")
    assert built.krepro("audit", "--key", public, "--json").codes == {"attestation-invalid"}
    built.krepro("attest", "--key", key_pair(tmp_path, "untrusted")[1])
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
