from support.tiny import add_builder, objects


def test_what_a_builder_writes_for_the_assembler_is_not_served_from_the_cache(empty, toolchain):
    body = "import os, tempfile\nos.chdir(tempfile.mkdtemp())\nPath('g.inc').write_text('s_nop 1')"
    add_builder(empty, "rocke/k", f"{body}\nreturn 1")
    include = 'call void asm sideeffect \\".include \\\\22g.inc\\\\22\\", \\"\\"() store i32'
    empty.edit("rocke/k/kernel.py", "store i32", include)
    empty.regenerate()
    before = objects(empty)
    empty.edit("rocke/k/kernel.py", "s_nop 1", "s_nop 2")
    empty.regenerate()
    assert objects(empty) != before
