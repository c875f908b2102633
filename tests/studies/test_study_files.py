import pytest

import poise
from poise.errors import InputError
from poise.studies.plan import plan_study

AGENTS = ["q", "ng-q", "gng-q", "adhdp", "random"]
BAD = [
    ('learners = ["qq"]', "", "'qq' is not a learner. Did you mean 'q'"),
    ("", "", "learners: this key is missing"),
    ("learners = []", "", "learners"),
    ('learners = ["q"]\nseed = 3', "", "Did you mean 'seeds'"),
    ('learners = ["q"]\nscores = ["mean_reward"]', "", "no run of this study has the score"),
    ('learners = ["q"]\noptimum = true', "", "only for the ball"),
    ('learners = ["q"]\ntest_every = 9', "", "no test would fall within"),
    ('learners = ["q"]', "[scenarios.a]\n[scenarios.b]\nset.intervall = 2", "'b'.*'interval'"),
    ('learners = ["q"]', "[scenarios.a]\ninterval = 2", "scenarios.a: 'interval' is a task's key"),
    ('learners = ["q"]', "[scenarios.a]\nset.plant.effects.deadtime = 2", "'dead_time'"),
    ('learners = ["q"]', "[scenarios.a]\nset.plant.options.size = 2", "do not fit Tank"),
    ('learners = ["q"]', "[scenarios.a]\ntask = 'gone.toml'", "no such file"),
    ('learners = ["q"]', "[scenarios.a]\nlearners = ['pid']", "not a learner in this study"),
    ('learners = ["q"]', "[scenarios.a]\nepisodes = 0", "scenarios.a.episodes"),
    ('learners = ["q"]', '[scenarios."=1+1"]', "will not do"),
    ('learners = ["q"]', "[scenarios.a", "TOML"),
    ("", "[learners.q]\nsettings.rat = 1", "learner 'q'.*Did you mean 'rate'"),
    ("", "[learners.q.scenarios.defalt]", "Did you mean 'default'"),
    ("", "[learners.mine]", "'mine' is not a learner"),
]


@pytest.mark.parametrize(("top", "more", "words"), BAD)
def test_a_bad_file_is_refused_before_anything_runs(write_study, tmp_path, top, more, words):
    with pytest.raises(InputError, match=words) as refusal:
        poise.study(write_study(more, top), tmp_path / "out", jobs=1)
    assert "trial.toml" in str(refusal.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"seeds": 0}, "0 seeds"),
        ({"seeds": 1.5}, "1.5 seeds"),
        ({"jobs": 0}, "0 jobs"),
        ({"learners": ["randon"]}, "Did you mean 'random'"),
        ({"scenarios": ["windy"]}, "no scenario 'windy'"),
    ],
)
def test_a_bad_option_is_refused(write_study, tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        poise.study(write_study(), tmp_path / "out", **options)


def test_a_task_is_not_taken_for_a_study(write_study):
    with pytest.raises(InputError, match="a task, not a study"):
        poise.study(write_study().with_name("tank.toml"))


@pytest.mark.parametrize("change", ["class = 'LIVE'", "options.fault = 'turns live'"])
def test_a_live_plant_is_never_touched(write_study, tmp_path, change):
    log, change = tmp_path / "log", change.replace("LIVE", "rig.py:LiveTank")
    study = write_study(
        f"[scenarios.a]\n[scenarios.b]\nset.plant.{change}",
        f"learners = ['q']\nset.plant.options.log = '{log}'",
    )
    with pytest.raises(InputError, match="never drives a live plant"):
        poise.study(study, tmp_path / "out")
    assert not log.exists()


def test_the_most_particular_terms_count():
    study = {
        "task": "ball",
        "episodes": 9,
        "set": {"plant.effects": {"dead_time": 1, "gain": 2}},
        "scenarios": {
            "a": {"set": {"plant": {"effects": {"dead_time": 2}}}, "episodes": 8},
            "b": {},
        },
        "learners": {
            "q": {},
            "fast": {"method": "q", "settings": {"rate": 1}, "scenarios": {"b": {"episodes": 7}}},
        },
    }
    cells = plan_study(study, seeds=1, overrides={"plant.effects.gain": 3}).cells
    assert [(c.learner, c.terms.episodes, c.task.plant["effects"]) for c in cells] == [
        ("q", 8, {"dead_time": 2, "gain": 3}),
        ("fast", 8, {"dead_time": 2, "gain": 3}),
        ("q", 9, {"dead_time": 1, "gain": 3}),
        ("fast", 7, {"dead_time": 1, "gain": 3}),
    ]
    assert [cell.task.learner.get("q") for cell in cells[:2]] == [None, {"rate": 1}]


def test_real_world_has_the_papers_protocol():
    plan = plan_study("real-world")
    steps = [c.terms.episodes * c.task.episode_steps for c in plan.cells if c.learner in AGENTS]
    assert (len(steps), sum(steps)) == (10 * 5 * 10, 35_000_000)
    assert {c.terms.episodes for c in plan.cells if c.learner == "nfq-dyna"} == {5, 10}


def test_ten_steps_has_table_1_and_one_change_in_each_other_scenario():
    plan = plan_study("ten-steps")
    table = [cell.terms for cell in plan.cells if cell.scenario == "table-1"]
    assert [(terms.episodes, terms.test_every) for terms in table] == [(500, 1)] * 10
    others = [cell for cell in plan.cells if cell.scenario not in ("table-1", "default")]
    assert {len(cell.terms.set) for cell in others} == {1}
