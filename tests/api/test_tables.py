import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from krepro import catalog, history
from krepro.api import columns
from krepro.common.digests import sha256
from krepro.errors import KreproError
from support import CHECKOUT
from support.locks import record


def types_of(table):
    return {name: str(dtype) for name, dtype in table.dtypes.items()}


def test_importing_the_package_is_light_and_no_module_shadows_a_function():
    script = """if True:
        import pkgutil, sys
        import krepro
        assert issubclass(krepro.errors.KreproError, Exception)
        assert "pandas" not in sys.modules
        modules = {module.name for module in pkgutil.iter_modules(krepro.__path__)}
        assert "api" in modules and modules.isdisjoint(krepro.__all__)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_revision_may_be_a_search_but_must_have_the_workspace(tiny):
    assert len(catalog(tiny.root, ":/Add k")) == 2
    tiny.sh("mkdir inner && git mv params.yaml rocke inner")
    tiny.commit("down")
    for function in (catalog, history):
        with pytest.raises(KreproError, match=r"inner: has no params\.yaml in commit"):
            function(tiny / "inner", "HEAD~")


def test_a_date_in_the_far_future_is_kept_or_missing(tiny):
    for vgprs, seconds in ((8, 99_999_999_999), (9, 999_999_999_999)):
        record(tiny, "rocke/k/gfx942", "k1", vgprs=vgprs)
        tiny.sh("git commit -qam late", GIT_COMMITTER_DATE=f"@{seconds} +0100")
    *_, late, too_late = history(tiny.root).date
    assert late.year == 5138 and pd.isna(too_late)


def test_the_catalog_of_any_revision_needs_only_git(evolved, tmp_path):
    clone = evolved.clone(tmp_path / "clone")
    table = catalog(clone / "rocke/k")
    assert types_of(table) == columns.CATALOG
    assert list(table.name) == ["n", "k1", "k5"] and table.spec[1] == {"n": 1}
    assert list(table.sha256) == [sha256((evolved / file).read_bytes()) for file in table.file]
    row = catalog(clone.root, "HEAD~3").iloc[0]
    assert (row.op, row.target, row["name"], row.kernel) == ("external/old", "gfx942", "m", "k")
    assert (row.vgprs, row.spills, row.scratch_bytes, row.occupancy) == (256, 268, 64, 2)

    clone.sh("git sparse-checkout set .dvc workflow")
    pd.testing.assert_frame_equal(catalog(clone.root), table)


def test_each_kernel_of_an_object_has_a_row():
    table = catalog(CHECKOUT)
    assert table.file.duplicated().any() and not table.duplicated(["file", "kernel"]).any()


def test_what_an_old_lock_lacks_is_missing_and_not_zero(frozen):
    assert catalog(frozen.root).agprs.isna().all() and history(frozen.root).agprs.isna().all()


def test_an_edited_entry_is_marked_and_a_broken_lock_is_an_error(tiny):
    tiny.edit("rocke/k/gfx942.lock.json", '"spec": {"n": 1}', '"spec": {"n": 2}')
    assert list(catalog(tiny.root).is_altered) == [True, False]
    tiny.append("rocke/k/gfx942.lock.json", "=======\n")
    with pytest.raises(KreproError, match=r"rocke/k/gfx942\.lock\.json: is not valid JSON"):
        catalog(tiny.root)
    assert list(history(tiny.root).change) == ["added", "added", "unknown", "unknown"]


def test_history_has_a_row_for_each_version_under_every_name(evolved):
    table = history(evolved.root, ops="new")
    assert types_of(table) == columns.HISTORY
    assert list(table.subject) == ["Add", "Spill", "Move", "Rename", "Improve"]
    assert list(table.spills) == [0, 268, 268, 268, 4] and list(table.name) == list("mmmnn")
    assert set(table.object) == {"external/new/gfx942/n"}
    assert list(table.regressions != "") == [False, True, False, False, False]
    assert table.renamed_from[2] == "external/old/gfx942/m"
    pd.testing.assert_frame_equal(history(evolved.root, names=["m"]), table)
    assert list(history(evolved.root, "HEAD~4..HEAD~2").change) == ["changed", "renamed"]
    assert history(evolved.root, "HEAD~2..", ops="k", names="k1").empty


def test_no_commit_no_git_and_a_shallow_clone(empty, evolved, tmp_path):
    assert types_of(catalog(empty.root)) == columns.CATALOG
    assert types_of(history(empty.root)) == columns.HISTORY
    shallow = evolved.clone(tmp_path / "shallow", "--depth", "1")
    with pytest.warns(UserWarning, match="git fetch --unshallow"):
        assert len(history(shallow.root)) == 3
    shutil.rmtree(shallow / ".git")
    table = history(shallow.root)
    assert len(table) == 3 and table.commit.isna().all() and table.date.isna().all()


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (catalog, {"path": None}, TypeError, "path must be a str or a Path"),
        (catalog, {"path": "HEAD~1"}, KreproError, "HEAD~1: is no folder"),
        (catalog, {"path": ".."}, KreproError, "no params.yaml in"),
        (catalog, {"rev": 1}, TypeError, "rev must be a str"),
        (catalog, {"rev": ""}, KreproError, "names no revision"),
        (catalog, {"rev": "--all"}, KreproError, "git knows no commit '--all'"),
        (catalog, {"rev": "v1..v2"}, KreproError, "is a range"),
        (history, {"rev": "v1..v2"}, KreproError, "git knows no commit 'v1'"),
        (history, {"ops": 3}, TypeError, "ops must be a str or a list"),
        (history, {"ops": "k"}, KreproError, "unknown op 'k'"),
        (history, {"names": "k*"}, KreproError, "no object is called"),
    ],
)
def test_a_bad_argument_is_named(empty, function, arguments, error, message):
    with empty.entered(), pytest.raises(error, match=re.escape(message)):
        function(**arguments)


def test_the_manual_lists_each_column_with_its_type():
    page = (CHECKOUT / "docs/reference/python.md").read_text()
    for name, types in (("catalog", columns.CATALOG), ("history", columns.HISTORY)):
        section = page.split(f"## `krepro.{name}")[1].split("\n## ")[0]
        documented = {}
        for names, dtype in re.findall(r"(?m)^\| (`.*?`) \| `(.*?)` \|", section):
            documented |= dict.fromkeys(re.findall(r"`(\w+)`", names), dtype)
        assert documented == types
