def test_status_lists_what_a_regeneration_would_build_and_changes_nothing(frozen):
    frozen.append("rocke/store/rows.csv", "20,0,\n")
    before = frozen.tree(".")
    outcome = frozen.krepro("status", "--json")
    assert (outcome.code, outcome.json["to_build"]) == (1, 1)
    assert outcome.json["stale"] == [{"path": "rocke/store/gfx942", "objects": ["store_20"]}]
    assert frozen.tree(".") == before
