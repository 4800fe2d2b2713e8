import pytest

from support import REQUIREMENTS


@pytest.mark.parametrize(
    ("line", "cause"),
    [("numpy>=2", "lacks `==` or a hash"), ("rocke==0.1.0 --hash=sha256:00", "is not AMD's rocKE")],
)
def test_loose_requirements_or_a_strangers_package_are_refused(empty, line, cause):
    empty.write(REQUIREMENTS, line)
    assert cause in empty.krepro("toolchain", "install").err
