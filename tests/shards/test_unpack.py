from krepro.formats import kpack


def test_keys_from_another_packer_cannot_leave_the_output_folder(empty):
    objects = {"../../escape": b"one", "/lib/libhip.so#0": b"two", "\x1b[2J": b"three"}
    entries = [(key, kpack.Blob(content, len(content))) for key, content in objects.items()]
    empty.write("other.kpack", kpack.write("blas", "gfx942:xnack-", entries, kpack.UNCOMPRESSED))
    listing = empty.krepro("kpack", "list", "other.kpack")
    assert "/lib/libhip.so#0" in listing.out and "\x1b" not in listing.out
    assert empty.krepro("kpack", "extract", "other.kpack", "--out", "out").code == 0
    assert sorted(empty.tree("out/gfx942%3Axnack-").values()) == sorted(objects.values())


def test_another_kind_of_file_is_refused(empty):
    outcome = empty.krepro("kpack", "list", "params.yaml")
    assert outcome.code == 2 and "params.yaml: is not a kpack archive" in outcome.err
