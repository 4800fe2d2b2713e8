"""Check `krepro trace` on a library."""

from support.provider import sample, with_features

K1 = "rocke/k/gfx942/k1.hsaco"


def test_a_library_is_split_into_what_this_repository_made_and_the_rest(tiny, workshop):
    ours = (tiny / K1).read_bytes()
    pair = {f"gfx950:xnack{sign}": with_features(sample("gfx950"), xnack=sign) for sign in "+-"}
    tiny.write("../vendor.so", workshop.library(pair | {"gfx942": sample("gfx942", 256)}))
    tiny.krepro("import", "../vendor.so", "--op", "v", "--targets", "gfx950")
    tiny.write("../lib.so", workshop.library(ours, pair | {"gfx942": sample("gfx942", 256)}))

    outcome = tiny.krepro("trace", "../lib.so", "--json")
    assert (outcome.code, outcome.json["ok"], len(outcome.json["objects"])) == (1, False, 2)
    assert [(one["name"], one["status"], one["file"]) for one in outcome.json["members"]] == [
        ("bundle1/gfx942", "built", K1),
        ("bundle2/gfx950:xnack+", "imported", "external/v/gfx950/bundle1.co"),
        ("bundle2/gfx950:xnack-", "imported", "external/v/gfx950/bundle1.co"),
        ("bundle2/gfx942", "unknown", None),
    ]
    text = tiny.krepro("trace", "../lib.so").out
    assert "4 objects: 1 built here, 2 imported, 1 unknown to this repository" in text
    assert tiny.krepro("trace", "../lib.so", "--targets", "gfx950").code == 0

    for entry in ("bundle1/gfx942", "k"):
        assert tiny.krepro("trace", "../lib.so", entry, "--json").only_object["file"] == K1
    assert tiny.krepro("trace", "../lib.so", "bundle2/gfx942").code == 1
    assert "matches 2 objects" in tiny.krepro("trace", "../lib.so", "gfx942").err
    assert "such as bundle1/gfx942" in tiny.krepro("trace", "../lib.so", "--pc", "k+0").err
    assert "such as bundle1/gfx942" in tiny.krepro("rebuild", "../lib.so").err
    answer = tiny.krepro("trace", "../lib.so", "k", "--pc", "k+0", "--json").json
    assert answer["addresses"][0]["instruction"].startswith("s_")


def test_a_library_with_an_unread_part_or_no_code_is_not_known(tiny, workshop):
    tiny.write("../lib.so", workshop.library((tiny / K1).read_bytes(), b"BC\xc0\xde"))
    outcome = tiny.krepro("trace", "../lib.so", "--json")
    assert (outcome.code, [one["status"] for one in outcome.json["members"]]) == (
        1,
        ["built", "unread"],
    )
    tiny.write("../host.o", workshop.host_object(b"text", ".rodata"))
    outcome = tiny.krepro("trace", "../host.o")
    assert outcome.code == 1 and "holds no code object" in outcome.out
