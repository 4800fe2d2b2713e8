from krepro.descriptors.ids import descriptor_id


def test_ids_are_upstreams():
    assert descriptor_id("flydsl", "ued/rmsnorm") == "43c4a81e-f427-56ec-b01f-688019b91f85"
