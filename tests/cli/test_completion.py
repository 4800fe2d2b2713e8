import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("krepro reb", ["rebuild"]),
        ("krepro toolchain in", ["install"]),
        ("krepro trace --hi", ["--history"]),
        ("krepro status --ops s", ["scale"]),
        ("krepro pack --targets gfx942,gfx120", ["gfx942,gfx1200", "gfx942,gfx1201"]),
        ("krepro compile scale_f3", ["scale_f32_n64"]),
        ("krepro compile gfx942/scale_f3", ["gfx942/scale_f32_n64"]),
        ("krepro trace Snake", ["Snakefile"]),
    ],
)
def test_bash_completes(unbuilt, line, expected):
    unbuilt.write(
        "tab.sh",
        'eval "$(krepro completion bash)"\n'
        "function=$(complete -p krepro | sed 's/.*-F //; s/ .*//')\n"
        'COMP_LINE="$LINE" COMP_POINT=${#LINE} $function krepro\n'
        'printf "%s\\n" "${COMPREPLY[@]}"\n',
    )
    assert unbuilt.sh("bash tab.sh", LINE=line).out.split() == expected
