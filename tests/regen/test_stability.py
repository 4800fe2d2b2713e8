import pytest

from support.tiny import add_builder


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            "(HERE / str(len([*HERE.iterdir()]))).touch()\nreturn 1",
            "each compile leaves something new",
        ),
        (
            "try:\n    open(HERE / 'mark', 'x')\nexcept FileExistsError:\n    return 2\nreturn 1",
            "depends on whether rocke/k/mark exists",
        ),
    ],
)
def test_a_compile_whose_own_files_change_the_next_one_is_refused(empty, toolchain, body, cause):
    add_builder(empty, "rocke/k", body)
    assert cause in empty.compile()["k1"].cause
