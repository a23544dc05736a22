from expframe.config.overrides import expand, parse


def test_a_sweep_expands_lists_and_ranges_but_not_quoted_commas():
    jobs = expand(["seed=range(2)", "a='x,y'", "b={c:1},null"])
    assert [[override.value for override in parse(job)] for job in jobs] == [
        [seed, "x,y", b] for seed in (0, 1) for b in ({"c": 1}, None)
    ]


def test_a_list_of_paths_that_hydra_rejects_is_a_sweep_too():
    assert expand(["path=été.txt,b.txt"]) == [["path=été.txt"], ["path=b.txt"]]


def test_an_interval_can_stand_for_its_ends():
    assert expand(["lr=interval(0.5,2)"], ends=True) == [["lr=0.5"], ["lr=2.0"]]
