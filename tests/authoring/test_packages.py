from krepro.common.inputs import files_of
from support.tiny import add_builder

BODY = """\
from krepro.authoring.packages import skip_init
skip_init("theirs.ops")
import theirs.ops.kernel
return theirs.ops.kernel.VALUE"""


def test_a_package_that_wants_rocm_is_entered_without_its_init_files(empty, toolchain):
    add_builder(empty, "rocke/k", BODY)
    for folder in ("theirs", "theirs/ops"):
        empty.write(f"rocke/k/{folder}/__init__.py", "raise RuntimeError('no ROCm')")
    empty.write("rocke/k/theirs/ops/kernel.py", "from ..common import VALUE")
    empty.write("rocke/k/theirs/common.py", "VALUE = 3")
    assert "rocke/k/theirs/common.py" in files_of(empty.compile()["k1"].built.inputs)
