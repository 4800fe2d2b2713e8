from support.tiny import add_builder, lock_of


def test_a_listing_is_sorted_and_complete_even_if_it_takes_many_calls(empty, toolchain):
    names = [f"{number * 7919 % 3000:04}_{'x' * 40}" for number in range(3000)]
    for name in names:
        empty.write(f"rocke/k/many/{name}", "")
    body = "import os\nnames = os.listdir(HERE / 'many')\nassert names == sorted(set(names))\n"
    add_builder(empty, "rocke/k", body + "assert len(names) == 3000\nreturn 1")
    empty.regenerate()
    assert lock_of(empty, "rocke/k")["listings"] == {"rocke/k/many": sorted(names)}
