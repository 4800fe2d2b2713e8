from krepro.descriptors.ids import descriptor_id


def test_ids_match_those_of_upstream():
    assert descriptor_id("flydsl", "ued/rmsnorm") == "43c4a81e-f427-56ec-b01f-688019b91f85"
