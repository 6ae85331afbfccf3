import json

import pytest
import scipy.stats
from PIL import Image

from masked_rnn.settings import load_settings
from masked_rnn.storage.run import Run

from policies import PROJECT

LSTM, GRU = [1.0, 2.0, 4.0], [10.0, 10.5, 11.0, 12.0]


@pytest.fixture
def runs(tmp_path):
    """Writes a run for each final return, with seeds from 0."""

    def runs(core, returns, steps=20, more=None, held_out=None):
        folders = [tmp_path / f"{core}-{seed}" for seed in range(len(returns))]
        for seed, (folder, final) in enumerate(zip(folders, returns, strict=True)):
            changes = {"model.core": core, "train.seed": seed, "train.steps": 20}
            Run(folder).write_config(load_settings(PROJECT, overrides=changes | (more or {})))
            rows = [
                {"steps": 5, "return_mean": None, "info/won": None},
                {"steps": steps, "return_mean": final, "info/won": final / 100},
            ]
            rows[0] |= {"eval/return_mean": 9.0} if held_out else {}
            rows[-1] |= {f"eval/{held_out}": final, "eval/return_mean": final} if held_out else {}
            (folder / "metrics.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))
        return folders

    return runs


@pytest.mark.pictures
def test_runs_that_differ_only_in_their_seed_are_one_group(cli, runs, tmp_path):
    folders = [*runs("lstm", LSTM), *runs("gru", GRU)]
    result = json.loads(cli("compare", *folders, folders[0], "--json").out)
    lstm, gru = result["groups"]
    assert (lstm["settings"], gru["settings"]) == ({"model.core": "lstm"}, {"model.core": "gru"})
    assert lstm["return_mean"].pop("values") == LSTM
    assert lstm["return_mean"] == pytest.approx({"mean": 7 / 3, "std": (7 / 3) ** 0.5})
    low, high = scipy.stats.ttest_ind(GRU, LSTM, equal_var=False).confidence_interval()
    (verdict,) = result["verdicts"]
    assert verdict.endswith(
        f"leads group 1 (model.core=lstm) by 8.54 (95%: {low:.3g} to {high:.3g})."
    )

    table = cli("compare", *folders, "--out", tmp_path / "all.png").out.splitlines()
    assert table[0].split() == ["group", "model.core", "runs", "steps", "return_mean", "info/won"]
    assert table[1].split()[:7] == ["1", "lstm", "3", "20", "2.333", "±", "1.5"]
    colours = {c for _, c in Image.open(tmp_path / "all.png").convert("RGB").getcolors(2**24)}
    assert any(r > 240 and b < 80 for r, _, b in colours)  # the second group's orange


@pytest.mark.parametrize("gru", [GRU[:2], [2.0, 3.0, 4.0]])
def test_it_says_when_there_are_too_few_seeds_to_tell(cli, runs, gru):
    assert "too few seeds" in cli("compare", *runs("lstm", LSTM), *runs("gru", gru)).out


@pytest.mark.parametrize("figure", ["info/won", "length_mean"])
def test_groups_are_ranked_by_the_metric_that_they_share(cli, runs, figure):
    less = {"eval.metric": f"-{figure}", "env.info_keys": ["won"]}
    lstm = runs("lstm", LSTM, more=less, held_out=figure)
    output = cli("compare", *lstm, *runs("gru", GRU, more=less, held_out=figure)).out
    low, high = scipy.stats.ttest_ind(GRU, LSTM, equal_var=False).confidence_interval()
    assert f"By eval/{figure}, group 1" in output
    assert f"by 8.54 (95%: {low:.3g} to {high:.3g})." in output
    by_return = runs("gru", GRU, held_out=figure)
    assert "By eval/return_mean, group 2" in cli("compare", *lstm, *by_return).out


def test_poker_runs_are_ranked_by_what_chose_their_best_policy(cli, runs):
    poker = {"more": {"eval.metric": "auto"}, "held_out": "exploitability"}
    output = cli("compare", *runs("lstm", LSTM, **poker), *runs("gru", GRU, **poker)).out
    assert "By eval/exploitability, group 1" in output


def test_runs_on_other_envs_are_not_ranked(cli, runs):
    output = cli("compare", *runs("lstm", LSTM), *runs("gru", GRU, more={"env.kwargs.size": 3})).out
    assert "differ in env.kwargs" in output and "leads" not in output


@pytest.mark.parametrize(
    "change", [{"env.empty_mask": "end_episode"}, {"players.opponents": "random"}]
)
def test_runs_whose_returns_mean_other_things_are_not_ranked(cli, runs, change):
    output = cli("compare", *runs("lstm", LSTM), *runs("gru", GRU, more=change)).out
    assert f"differ in {next(iter(change))}" in output and "leads" not in output


def test_a_run_that_stopped_between_evaluations_counts_with_its_latest(cli, runs):
    less = {"more": {"eval.metric": "-length_mean"}, "held_out": "length_mean"}
    folders = [*runs("lstm", LSTM, **less), *runs("gru", GRU, **less)]
    before = json.loads(cli("compare", *folders, "--json").out)["verdicts"]
    with (folders[0] / "metrics.jsonl").open("a") as file:
        file.write('{"steps": 21, "return_mean": 1.0}\n')
    assert json.loads(cli("compare", *folders, "--json").out)["verdicts"] == before


def test_self_play_is_not_ranked_by_its_return_in_training(cli, train, tmp_path):
    for core in ("lstm", "gru"):
        train("env.id=open_spiel:kuhn_poker", f"model.core={core}", steps=1, out=tmp_path / core)
    output = cli("compare", tmp_path / "lstm", tmp_path / "gru").out
    assert "not ranked" in output and "leads" not in output


def test_an_unfinished_run_is_named_and_a_folder_without_one_refused(cli, runs, tmp_path):
    assert "gru-0 is unfinished" in cli("compare", *runs("gru", [1.0], steps=10)).err
    assert "holds no run" in cli("compare", tmp_path, status=2).err
