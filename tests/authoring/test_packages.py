from krepro.common.inputs import files_of
from support.tiny import add_builder

BODY = """\
from krepro.authoring.packages import skip_init
skip_init("vendor.ops")
import vendor.ops.kernel
return vendor.ops.kernel.VALUE"""


def test_a_package_that_needs_rocm_is_imported_without_its_init_files(empty, toolchain):
    add_builder(empty, "rocke/k", BODY)
    for folder in ("vendor", "vendor/ops"):
        empty.write(f"rocke/k/{folder}/__init__.py", "raise RuntimeError('no ROCm')")
    empty.write("rocke/k/vendor/ops/kernel.py", "from ..common import VALUE")
    empty.write("rocke/k/vendor/common.py", "VALUE = 3")
    assert "rocke/k/vendor/common.py" in files_of(empty.compile()["k1"].built.inputs)
