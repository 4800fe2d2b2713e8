OP = "rocke/k"
FOLDER = f"{OP}/gfx942"


def test_a_second_foreign_file_of_the_same_name_does_not_replace_the_first(tiny):
    for name, content in (("x", "one"), ("x", "two"), ("x", "one"), ("x/y", "three")):
        tiny.write(f"{FOLDER}/{name}", content)
        tiny.regenerate()
    assert tiny.quarantined == {
        f"{FOLDER}/x": b"one",
        f"{FOLDER}/x.2": b"two",
        f"{FOLDER}/x.3/y": b"three",
    }
