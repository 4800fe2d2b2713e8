from krepro.audit.overview import overview
from krepro.model.filters import Filters
from krepro.workspace.selection import select
from support import SHARDS


def test_an_overview_has_the_selected_objects_their_shards_and_the_audits_findings(frozen):
    frozen.flip("rocke/store/gfx942/store_8.hsaco")
    workspace = frozen.workspace
    result = overview(workspace, select(workspace, Filters(arches=("gfx942",))), with_data=True)
    assert {traced.hit.folder.target for traced in result.objects} == {"gfx942"}
    assert list(result.shard_bytes) == ["gfx942"]
    assert "data-damaged" in {finding.code for finding in result.audit.findings}


def test_an_input_that_git_ignores_is_an_uncommitted_change(packed):
    packed.append(".gitignore", "factor.py\n")
    packed.sh("git rm -q --cached rocke/k/factor.py")
    packed.commit()
    workspace = packed.workspace
    assert overview(workspace, select(workspace), with_data=True).uncommitted == [
        "rocke/k/factor.py"
    ]


def test_a_deleted_op_is_an_uncommitted_change_although_git_assumes_it_unchanged(frozen):
    frozen.sh("git ls-files rocke/add | xargs git update-index --assume-unchanged; rm -r rocke/add")
    workspace = frozen.workspace
    result = overview(workspace, select(workspace), with_data=False)
    assert "rocke/add/gfx942.lock.json" in result.uncommitted


def test_filters_that_select_everything_relax_no_check(packed):
    packed.write(f"{SHARDS}/gfx90a/y.kdp.json", "x")
    assert packed.krepro("report", "--arch", "gfx942", "--json").json["verdict"] == "failed"
