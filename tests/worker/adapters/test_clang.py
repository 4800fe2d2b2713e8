from support import ASSEMBLY, HIP, counts


def test_included_files_are_inputs_and_so_are_files_that_would_shadow_them(examples):
    assert counts(examples.regenerate()) == (6, 0, 0)
    examples.krepro("pack")
    assert examples.krepro("audit", "--rebuild", "all").code == 0
    examples.append(f"{HIP}/include/device.h", "// a remark\n")
    examples.edit(f"{ASSEMBLY}/arguments.inc", "BETA, 16", "BETA, 20")
    assert counts(examples.regenerate()) == (2, 4, 0)
    examples.write(f"{HIP}/device.h", "")
    assert examples.krepro("status", "--json").findings == {("stale-source", f"{HIP}/device.h")}
