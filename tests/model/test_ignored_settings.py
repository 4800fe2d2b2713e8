import pytest

from krepro.errors import KreproError
from support.tiny import add_builder, add_native

LIBRARY = f"{{path: anywhere, sha256: '{'0' * 64}'}}"


@pytest.mark.parametrize(
    ("is_hip", "setting", "message"),
    [
        (True, f"toolchain: {{device_libs: {LIBRARY}}}", "device_libs has no effect on a hip op"),
        (True, "options: ['-Wl,--strip-all']", "would not reach the linker"),
        (True, "skip_refused: true", "has no predicate"),
        (False, f"toolchain: {{comgr: {LIBRARY}}}", "without `rocke_backend: comgr`"),
        (False, "toolchain: {llvm_flavor: llvm20}", "without toolchain.rocke"),
        (False, "environment: {PYTHONPATH: x}", "cannot set the variable PYTHONPATH"),
        (False, "labels: {m: {null: any}}", "labels.m has no effect"),
        (False, "ship: winners", "no engine.knobs"),
    ],
)
def test_a_setting_with_no_effect_is_reported_and_builds_nothing(empty, is_hip, setting, message):
    if is_hip:
        add_native(empty, "external/k", "k.hip", "", f"{setting}\n")
    else:
        add_builder(empty, "rocke/k", more=f"{setting}\n")
    status = empty.krepro("status", "--json")
    assert "setting-ignored" in status.codes and message in status.out
    with pytest.raises(KreproError, match=r"op\.yaml:\d"):
        empty.prepare()
