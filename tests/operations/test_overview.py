from krepro.operations.overview import overview
from krepro.operations.selection import select


def test_an_overview_has_the_selected_objects_their_shards_and_the_audits_findings(frozen):
    frozen.flip("rocke/store/gfx942/store_8.hsaco")
    workspace = frozen.workspace
    found = overview(workspace, select(workspace, ["gfx942"]), with_data=True)
    assert {each.hit.folder.target for each in found.objects} == {"gfx942"}
    assert list(found.shard_bytes) == ["gfx942"]
    assert "data-damaged" in {finding.code for finding in found.findings}
