import pytest

from support.tiny import add_builder


@pytest.mark.long
def test_keep_going_records_complete_folders_and_saves_the_objects_of_failed_ones(tiny):
    add_builder(tiny, "rocke/new")
    tiny.append("rocke/k/kernel.py", "\ndef supports(spec, arch): return spec.n != 7\n")
    tiny.edit("rocke/k/kernel.py", "return VALUE", "return VALUE // (spec.n - 9)")
    tiny.append("rocke/k/op.yaml", "  - {n: [7, 9]}\n")
    lock = (tiny / "rocke/k/gfx942.lock.json").read_text()
    outcome = tiny.sh("snakemake regen --keep-going", check=False)
    assert outcome.code == 1 and "2 FAILED" in outcome.err and "1 folder recorded" in outcome.err
    assert tiny.krepro("status", "--ops", "new").code == 0
    assert (tiny / "rocke/k/gfx942.lock.json").read_text() == lock
    assert tiny.tree("build/partial/rocke/k/gfx942").keys() == {"k1.hsaco", "k5.hsaco"}
    assert tiny.tree("build/logs/rocke/k/gfx942").keys() == {"k7.log", "k9.log"}

    tiny.edit("rocke/k/op.yaml", "[7, 9]", "9")
    tiny.edit("rocke/k/kernel.py", "- 9", "+ 9")
    tiny.regenerate()
    assert tiny.tree("build/partial") == tiny.tree("build/logs/rocke") == {}
