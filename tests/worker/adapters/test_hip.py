from support import HIP


def test_a_host_header_is_never_found(examples, monkeypatch):
    monkeypatch.setenv("CPATH", "/usr/include")
    examples.edit(f"{HIP}/saxpy.hip", "<device.h>", "<device.h>\n#include <stdio.h>")
    assert "'stdio.h' file not found" in examples.compile(ops=["saxpy"])["saxpy_t64"].cause
