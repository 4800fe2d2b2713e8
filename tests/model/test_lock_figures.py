import pytest

from krepro.model import lock_figures

ENTRY = '{"lock_version": 3, "objects": {"k": %s}}'


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"lock_version": 99, "objects": {}}',
        ENTRY % "1",
        ENTRY % '{"kernels": []}',
        ENTRY % '{"bytes": "1", "kernels": []}',
        ENTRY % '{"bytes": 1, "kernels": [{"vgprs": Infinity}]}',
    ],
)
def test_a_malformed_or_later_lock_has_no_figures(text):
    assert lock_figures.read(text.encode()) is None
