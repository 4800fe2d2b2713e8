from krepro.disassembly.addresses import locate_in_llvm_process
from krepro.disassembly.listing import Listing
from krepro.isa.disassembler import Llvm
from krepro.toolchain.llvm_wheel import find_llvm
from support.linting import assembly


def test_a_function_has_its_name_in_the_source_and_no_zeros_after_its_end(bench):
    source = assembly(["s_nop 1"] * 3, "gfx942", ending="s_endpgm; .long 0, 0")
    for number, symbol in enumerate(("_ZN3ops3oneEv", "_Z3twoIiEvv", "_Z3twoIfEvv")):
        source = source.replace(f"k{number}", symbol)
    llvm, code = Llvm(find_llvm()), bench.assemble(source, "gfx942")
    assert Listing(llvm, code).function("_Z3twoIiEvv").texts == ["s_nop 1", "s_endpgm"]
    one, two = locate_in_llvm_process(llvm, code, ["ops::one+4", "two+4"])
    assert one.instruction == "s_endpgm" and "several functions" in two
