import pytest

from expframe.config.overrides import expand, parse, without_glob


def test_a_sweep_expands_lists_and_ranges_but_not_quoted_commas():
    jobs = expand(["seed=range(2)", "a='x,y'", "b={c:1},null"])
    assert [[override.value for override in parse(job)] for job in jobs] == [
        [seed, "x,y", b] for seed in (0, 1) for b in ({"c": 1}, None)
    ]


def test_a_list_of_paths_that_hydra_rejects_is_a_sweep_too():
    assert expand(["path=été.txt,b.txt"]) == [["path=été.txt"], ["path=b.txt"]]


def test_an_interval_can_stand_for_its_ends():
    assert expand(["lr=interval(0.5,2)"], ends=True) == [["lr=0.5"], ["lr=2.0"]]


@pytest.mark.parametrize(
    ("values", "last", "last_for_optuna"),
    [
        ("range(1,4)", "3", "4"),
        ("range(0,10,4)", "8", "8"),
        ("range(0,0.3,0.1)", "0.2", "0.3"),
        ("range(1000000)", "999999", "1000000"),
    ],
)
def test_only_optunas_range_includes_its_end(values, last, last_for_optuna):
    assert expand([f"a={values}"], ends=True)[-1] == [f"a={last}"]
    assert expand([f"a={values}"], ends=True, closed_ranges=True)[-1] == [f"a={last_for_optuna}"]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [("*,exclude=s*", ["1e3", "adam"]), ("[a*,s*],exclude=[sgd]", ["adam", "so so"]), ("sg?", ["sgd"])],
)
def test_a_glob_lists_a_groups_options(pattern, names):
    listed = without_glob(f"+group=glob({pattern})", lambda group: ["1e3", "adam", "sgd", "so so"])
    assert [parse(job)[0].value for job in expand([listed])] == names
