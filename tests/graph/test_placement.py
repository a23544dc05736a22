from expframe.graph.placement import Placement


def test_partitions_are_spread_over_the_servers_and_the_rest_goes_to_the_emptiest():
    placement = Placement(["/a", "/b"])
    assert placement.devices(300, 3, is_table=True) == ["/a/device:CPU:0", "/b/device:CPU:0", "/a/device:CPU:0"]
    assert [placement.devices(60, 1, is_table=False)[0][:2] for _ in range(3)] == ["/b", "/b", "/a"]


def test_tables_go_to_the_host_once_the_gpu_has_no_room_for_them_and_their_optimizer_state():
    placement = Placement(gpu_bytes=1000)
    assert [placement.devices(size, 1, is_table=True)[0] for size in (100, 100, 50)] == ["", "/device:CPU:0", ""]
    assert placement.devices(5000, 1, is_table=False) == [""]
