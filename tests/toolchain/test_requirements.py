import pytest

from support import REQUIREMENTS


@pytest.mark.parametrize(
    ("line", "cause"),
    [("numpy>=2", "lacks `==` or a hash"), ("rocke==0.1.0 --hash=sha256:00", "is not AMD's rocKE")],
)
def test_a_requirement_without_a_hash_or_an_unofficial_rocke_is_refused(empty, line, cause):
    empty.write(REQUIREMENTS, line)
    assert cause in empty.krepro("toolchain", "install").err
