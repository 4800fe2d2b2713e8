"""Lower instructions to the interpreter's steps. The entry point is `lowering.lower`.

Each family of instructions has a module. Its table `LOWERINGS` maps a pattern of mnemonics to the
function that lowers them. An instruction that matches no other pattern is looked up by name in the
tables of `native/tables/`, so a new arithmetic instruction usually needs only a row there.
"""
