import pytest

from krepro.errors import FormatError
from krepro.formats import code_object, elf
from support import SCALE, SCALE_F32


def test_reads_a_compiled_object(pristine):
    code = code_object.read((pristine / SCALE_F32).read_bytes())
    (kernel,) = code.kernels
    assert (code.target.name, code.version, kernel.symbol) == ("gfx942", 6, "scale_0")
    assert [argument.to_json() for argument in kernel.arguments] == [
        {"kind": "global_buffer", "size": 8, "offset": 0}
    ]
    assert (kernel.block, kernel.wave_size) == ((64, 1, 1), 64)


def test_a_generic_object_carries_its_version_and_no_linker_signature(pristine):
    content = (pristine / SCALE / "gfx12-generic/scale_f32_n64.hsaco").read_bytes()
    assert elf.read(content).header.flags == 0x1000059
    assert ".comment" not in elf.read(content).named_sections()


def test_every_truncation_is_refused(pristine):
    content = (pristine / SCALE_F32).read_bytes()
    for length in range(0, len(content), 7):
        with pytest.raises(FormatError):
            code_object.read(content[:length])


def test_a_host_executable_is_refused():
    with open("/bin/sh", "rb") as shell, pytest.raises(FormatError, match="not an AMDGPU"):
        code_object.read(shell.read())
