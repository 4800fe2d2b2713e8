import pytest

from support import SCALE
from support.tiny import add_builder, locks
from support.ways import add_way

WALKS = """\
import glob, importlib.resources, inspect, os, pkgutil, traceback
found = [*(HERE / 'data').resolve().rglob('t.txt'), *HERE.glob('data/*/*.txt')]
found += map(Path, glob.glob(f'{HERE}/data/**/*.txt', recursive=True))
found += [importlib.resources.files('package') / 't.txt']
list(os.walk(HERE / 'data')), pkgutil.get_data('package', 't.txt'), traceback.format_stack()
return len(inspect.getsource(value)) + sum(len(path.read_text()) for path in found)"""


def test_a_source_keeps_its_package_if_import_path_names_it_through_a_link(empty, toolchain):
    add_builder(empty, "rocke/k", "from .factor import VALUE\nreturn VALUE")
    empty.write("lib/package/factor.py", "VALUE = 1\n")
    (empty / "rocke/k/kernel.py").rename(empty / "lib/package/kernel.py")
    (empty / "link").symlink_to("lib")
    source = "../../lib/package/kernel.py\nimport_path: [../../link]"
    empty.edit("rocke/k/op.yaml", "kernel.py", source)
    assert empty.compile()["k1"].built.definitions.builder.module == "package.kernel"


@pytest.mark.long
@pytest.mark.parametrize("version", ["3.12", "3.13"])
def test_a_lock_is_the_same_on_another_python(empty, optional_part, version, tmp_path, toolchain):
    python = optional_part(f"../*-python{version}/bin/python", f"python={version}")
    empty.add_op(SCALE)
    for name in ("failed_import", "failed_package", "shadowed_library", "glob", "sqlite", "link"):
        add_way(empty, name)
    late = "import copy, datetime, decimal, statistics\ndatetime.datetime.strptime('1', '%d')\nreturn 1"
    add_builder(empty, "rocke/late", late, more="import_path: [..]\n")
    add_builder(empty, "rocke/walks", WALKS)
    for name in ("data/a/t.txt", "data/b/u.txt", "package/__init__.py", "package/t.txt"):
        empty.write(f"rocke/walks/{name}", "")
    other = empty.sources_at(tmp_path / "other")
    empty.regenerate(targets=["gfx942"])

    toolchains = python.parents[1] / "toolchains"
    install = (
        "import sys; sys.executable = sys.argv[1]\n"
        "from krepro.cli.main import main; sys.exit(main(['toolchain', 'install']))"
    )
    other.sh(f'python -c "{install}" {python}', KREPRO_TOOLCHAIN_DIR=str(toolchains))
    assert list(toolchains.glob(f"*/lib/python{version}"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KREPRO_TOOLCHAIN_DIR", str(toolchains))
        other.regenerate(targets=["gfx942"])
    assert locks(other) == locks(empty)
