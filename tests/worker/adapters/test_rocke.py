import shutil

import pytest

from krepro.errors import KreproError
from support import OPS, TILE


def test_a_kernel_def_is_lowered_by_the_named_checkout(empty, tmp_path, toolchain):
    checkout = shutil.copytree(OPS.with_name("rocke_double"), tmp_path / "checkout")
    empty.write(
        "rocke/empty/op.yaml",
        "producer: rocke\nsource: kernels/empty.py\nbuilder: build_empty\n"
        "targets: [gfx950]\nname: 'empty_{size}'\ninstances: [{size: 4}]\n",
    )
    empty.add_library("rocke", checkout)
    assert empty.vet() == []
    (kernel,) = empty.compile()["empty_4"].built.kernels
    assert (kernel.symbol, kernel.arguments[0].name) == ("empty_4", "python_llvm22_gfx950")

    (checkout / "VERSION").write_text("1")
    empty.write("rocke/empty/kernels/empty.py", (checkout / "library/kernels/empty.py").read_text())
    empty.append("rocke/empty/kernels/empty.py", f"open('{checkout}/VERSION')\n")
    empty.write("rocke/empty/kernels/__init__.py", "")
    assert empty.compile()["empty_4"].built.gap == "outside"  # the digest does not cover that file

    (checkout / "library/kernels/table.json").write_text("{}")
    with pytest.raises(KreproError, match=r"but toolchain\.rocke gives"):
        empty.vet()


def test_rocke_is_never_found_unless_the_toolchain_names_it(empty, toolchain):
    empty.add_op(TILE)
    empty.append(f"{TILE}/kernel.py", "import rocke\n")
    assert "the toolchain has no rocKE" in empty.vet()[0].cause
