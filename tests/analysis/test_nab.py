import json

import pytest

from benchmarks.anomalies import Tally, evaluate, leave_one_out, load, main, rigvitals, tally, total
from rigvitals.analysis import anomalies
from tests.support.needs import shared_data


@pytest.fixture(scope="module")
def data():
    return list(load(shared_data("traces/nab")))


def test_the_scorer_gives_the_worked_example_of_the_scoring_rule():
    result = tally([100, 800, 1050, 1060, 1149], rows=4032, windows=[(1000, 1099)])
    assert result.raw == pytest.approx(0.6561, abs=1e-4)
    assert result.score == pytest.approx(82.80, abs=0.01)
    assert (result.caught, result.false_alarms) == (1, 2)


def test_silence_scores_0_and_an_alarm_at_the_start_of_each_window_100():
    windows = [(1000, 1099), (2000, 2099)]
    assert tally([], 4032, windows).score == 0
    assert tally([1000, 2000], 4032, windows).score == pytest.approx(100)


def test_the_whole_set_is_read(data):
    assert sum(len(series.values) for series in data) == 85_790
    assert sum(len(series.windows) for series in data) == 31


def test_the_score_on_the_development_series_does_not_collapse(data):
    assert total(evaluate(rigvitals, data)).score > 72.3


def test_a_window_that_ends_in_probation_is_neither_hit_nor_missed():
    assert tally([1000], 4032, [(100, 199), (1000, 1099)]).score == pytest.approx(100)


def chosen(**raws):
    runs = {name: [Tally(raw, 1, 0, 0) for raw in run] for name, run in raws.items()}
    return [(name, result.raw) for name, result in leave_one_out(runs)]


def test_a_change_that_helps_one_series_alone_gets_no_credit_for_it():
    assert chosen(before=[0, 0, 0], after=[2, -0.1, -0.1]) == [("before", 0), ("after", -0.1), ("after", -0.1)]


def test_a_change_that_helps_every_series_is_chosen_and_a_tie_goes_to_no_change():
    assert chosen(before=[0, 0], after=[1, 2]) == [("after", 1), ("after", 2)]
    assert chosen(before=[1, 2], after=[1, 2]) == [("before", 1), ("before", 2)]


def write_series(folder, labels, spikes):
    """Flat series with a window on rows 200 to 219, and a spike on the row given for each."""
    times = [f"2014-04-01 {row // 60:02}:{row % 60:02}:00" for row in range(300)]
    for name, spike in spikes.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        rows = (f"{time},{90 if row == spike else 20}\n" for row, time in enumerate(times))
        (folder / name).write_text("timestamp,value\n" + "".join(rows))
    labels.parent.mkdir(exist_ok=True)
    labels.write_text(json.dumps({name: [[f"{times[200]}.000000", f"{times[219]}.000000"]] for name in spikes}))


def printed(capsys):
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_of_a_nab_checkout_only_the_series_that_were_not_tuned_on_are_scored(tmp_path, capsys):
    spikes = {
        "realAWSCloudwatch/grok_asg_anomaly.csv": 100,
        "realKnownCause/cpu_utilization_asg_misconfiguration.csv": 100,
        "realKnownCause/nyc_taxi.csv": 200,
        "realTraffic/speed_6005.csv": None,
    }
    write_series(tmp_path / "data", tmp_path / "labels/combined_windows.json", spikes)
    main(["--held-out", str(tmp_path)])
    assert "rigvitals 50.0 1 of 2 0" in printed(capsys)


def test_settings_cannot_be_chosen_on_the_held_out_series(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["--held-out", str(tmp_path), "--sweep"])
    assert "not allowed" in capsys.readouterr().err


def test_a_change_is_judged_against_an_earlier_copy_of_the_detector(tmp_path, capsys):
    write_series(tmp_path, tmp_path / "windows.json", {"a.csv": 200, "b.csv": None})
    silent = "class Detector:\n    anomaly = False\n    def update(self, value): return self\n"
    (tmp_path / "before.py").write_text(silent)
    main(["--data", str(tmp_path), "--against", str(tmp_path / "before.py")])
    assert printed(capsys)[3:6] == [
        "no change 0.0 0 of 2 0",
        "the change 50.0 1 of 2 0",
        "each series left out in turn 0.0 0 of 2 0",
    ]


def test_the_sweep_can_vary_the_smoothing(data, monkeypatch):
    values = data[0].values + data[3].values
    shipped = list(rigvitals(values))
    monkeypatch.setattr(anomalies, "SMOOTHING", 4)
    assert list(rigvitals(values)) != shipped
