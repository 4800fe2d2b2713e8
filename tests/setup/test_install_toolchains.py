from support import REQUIREMENTS


def test_the_toolchain_of_a_commit_comes_from_that_commits_requirements(empty):
    empty.write(REQUIREMENTS, "older>=1\n")
    empty.commit()
    empty.write(REQUIREMENTS, "newer>=1\n")
    assert "'older>=1' lacks" in empty.krepro("toolchain", "install", "--rev", "HEAD").err
    assert "'newer>=1' lacks" in empty.krepro("toolchain", "install").err
