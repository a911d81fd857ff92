import csv
import json
import logging
import os
import pickle
import signal
import threading
import time
from contextlib import ExitStack
from unittest import mock

import pytest

from tests.support.driver import MIB, hopper
from tests.support.needs import ROOT
from tests.support.scrapes import eventually
from tests.training.support import framework, need, published, python, run, run_ranks

ENERGY = "training_energy_joules_total"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.fixture
def pl():
    return framework("lightning.pytorch")


@pytest.fixture
def tiny(pl):
    return framework("tests.training.models")


@pytest.fixture
def vitals(pl):
    return framework("rigvitals.training.lightning").VitalsCallback


@pytest.fixture
def fit(pl, tiny):
    def fit(*callbacks, training=lambda _: None, data=None, **options):
        trainer = tiny.trainer(pl, *callbacks, **options)
        trainer.fit(tiny.model(pl, training), data or tiny.loader(), tiny.loader(2))
        return trainer.logger.rows if trainer.logger else None

    return fit


@pytest.mark.parametrize("pl", ["lightning.pytorch", "pytorch_lightning"])
def test_cpu_and_gpu_figures_reach_the_logger_of_either_package(pl, driver, said):
    pl, tiny = framework(pl), framework("tests.training.models")
    vitals = framework("rigvitals.training.lightning").VitalsCallback
    driver.install(hopper(0), hopper(1))
    trainer = tiny.trainer(pl, vitals(devices=0), vitals(hooks=["on_fit_end"]), log_every_n_steps=3)
    trainer.fit(tiny.model(pl, lambda _: time.sleep(0.05)), tiny.loader())
    *rows, last = trainer.logger.rows
    assert ([row["step"] for row in rows], last["vitals/on_fit_end/gpu0/power_watts"]) == ([3, 6], 300)
    row = {name.removeprefix("vitals/"): value for name, value in rows[-1].items()}
    assert (row["gpu0/memory_used_bytes"], row["gpu0/utilization_percent"]) == (20000 * MIB, 80)
    assert all(row[f"process/{name}"] > 0 for name in ("rss_bytes", "user_seconds", "system_seconds"))
    assert all(0 <= row[f"host/{name}_percent"] <= 100 for name in ("cpu", "memory", "swap"))
    assert 0 < row["run/steps_per_second"] <= 20
    assert row["run/energy_joules"] > 0.5 * 300 * 6 * 0.05
    assert not any(name.startswith("gpu1") for name in row)
    assert said() == said("pool")


@pytest.mark.parametrize(
    ("cadence", "steps"),
    [
        ({"every_n_steps": 7}, [7, 14, 21]),
        ({"every_n_epochs": 2}, [12, 24]),
        ({"every_n_steps": 20, "every_n_epochs": 3}, [18, 20]),
        ({"hooks": ["setup", "on_validation_end"]}, [0, 6, 12, 18, 24]),
    ],
)
def test_the_cadence_is_the_users(no_driver, fit, vitals, cadence, steps):
    assert [row["step"] for row in fit(vitals(**cadence), max_epochs=4, log_every_n_steps=1)] == steps


@pytest.mark.parametrize(("devices", "watts"), [("all", {0: 300, 1: 120}), (1, {1: 120}), ([], {}), ([1, 4], {1: 120})])
def test_the_devices_are_the_users(driver, fit, vitals, said, devices, watts):
    driver.install(hopper(0), hopper(1, power_mw=120_000))
    (row,) = fit(vitals(every_n_epochs=1, devices=devices))
    assert {n: row[name] for n in range(5) if (name := f"vitals/gpu{n}/power_watts") in row} == watts
    assert len(said()) == len(said("no CUDA device 4")) == (devices == [1, 4])


def test_a_job_on_the_cpu_is_billed_no_gpu_energy(driver, fit, vitals, folder):
    driver.install(hopper(memory_used=0))
    billed, unbilled = (vitals(every_n_steps=1, devices=d, textfile_dir=folder, run=str(d)) for d in (0, None))

    def training(module):
        if module.global_step == 5:
            scrape = published(folder, lambda s: s.get("training_steps_total", run="None") == 5 and ENERGY in s.names)
            assert list(scrape.by("run", ENERGY)) == ["0"]

    fit(billed, unbilled, training=training)
    assert billed.latest["run/energy_joules"] > 0
    assert ([name for name in unbilled.latest if "joules" in name], unbilled.latest["gpu0/power_watts"]) == ([], 300)


def test_a_job_on_a_gpu_is_billed_that_cards_energy(driver, pl, tiny, vitals):
    """torch cannot train on a stand-in card, so only the callback is told of one."""
    driver.install(hopper(0), hopper(1, power_mw=120_000))

    class OnTheSecondCard(vitals):
        def setup(self, trainer, *arguments, **options):
            with mock.patch.object(trainer.strategy, "_root_device", tiny.torch.device("cuda:1")):
                super().setup(trainer, *arguments, **options)

    callback = OnTheSecondCard(every_n_steps=3)
    tiny.trainer(pl, callback).fit(tiny.model(pl, lambda _: time.sleep(0.03)), tiny.loader())
    assert {name: value for name, value in callback.latest.items() if name.endswith("/power_watts")} == {
        "gpu1/power_watts": 120
    }
    assert callback.latest["run/energy_joules"] > 0


def test_own_metrics_are_logged_and_bad_ones_warn_once(no_driver, fit, vitals, said):
    metrics = {"inputs": lambda _, module: module.layer.in_features, "nan": lambda *_: float("nan")}
    rows = fit(vitals(every_n_steps=2, metrics=metrics | {"broken": lambda *_: 1 / 0, "none": lambda *_: None}))
    assert [row["vitals/inputs"] for row in rows] == [4] * 3
    assert not {"vitals/nan", "vitals/broken", "vitals/none"} & rows[0].keys()
    assert len(said()) == 2


def test_a_slow_loader_shows_as_waiting_for_data_and_its_workers_are_counted(no_driver, fit, tiny, vitals):
    (slow,) = fit(vitals(every_n_steps=6), data=tiny.loader(wait_s=0.05))
    assert slow["vitals/run/data_wait_seconds"] >= 0.04
    (forked,) = fit(vitals(every_n_steps=6), data=tiny.loader(num_workers=2, persistent_workers=True))
    assert forked["vitals/process/processes"] >= slow["vitals/process/processes"] + 2
    assert forked["vitals/process/rss_bytes"] > 1.5 * slow["vitals/process/rss_bytes"]


def test_validation_is_not_taken_for_waiting_for_data(no_driver, pl, tiny, vitals):
    trainer = tiny.trainer(pl, vitals(every_n_steps=2), val_check_interval=1)
    trainer.fit(tiny.model(pl, validation=lambda m: time.sleep(m.global_step == 1)), tiny.loader(2), tiny.loader(1))
    assert 2 * trainer.logger.rows[0]["vitals/run/data_wait_seconds"] < 1


def test_without_a_logger_records_go_to_pythons_logging(no_driver, fit, vitals, caplog):
    callback = vitals(every_n_steps=3)
    with caplog.at_level(logging.INFO, "rigvitals"):
        fit(callback, logger=False)
    records = [record for record in caplog.records if record.name == "rigvitals.training"]
    assert [record.getMessage().partition(":")[0] for record in records] == ["rank 0, step 3", "rank 0, step 6"]
    assert records[-1].vitals == callback.latest
    assert callback.latest["process/rss_bytes"] > 0


def test_a_logger_that_fails_does_not_end_the_run(no_driver, pl, tiny, fit, vitals, said):
    broken, callback = tiny.logger(pl), vitals(every_n_steps=1)
    broken.log_metrics = lambda *_, **__: 1 / 0
    working = tiny.logger(pl)
    fit(callback, logger=[broken, working])
    assert (len(working.rows), len(said())) == (6, 1)


@pytest.mark.parametrize("fails", [False, True])
def test_what_set_up_starts_is_ended_however_the_run_ends(no_driver, pl, tiny, vitals, folder, said, fails):
    callback = vitals(textfile_dir=folder, run="tiny", trace_memory=True)

    def training(module):
        if module.global_step == 2:
            published(folder, lambda scrape: scrape.get("training_steps_total", run="tiny", rank=0) == 2)
            assert pickle.loads(pickle.dumps(callback)).latest == {}
            if fails:
                raise KeyError

    trainer, model = tiny.trainer(pl, callback), tiny.model(pl, training)
    with pytest.raises(KeyError) if fails else ExitStack():
        trainer.fit(model, tiny.loader(3))
    assert os.listdir(folder) == []
    for stage in (trainer.validate, trainer.test, trainer.predict):
        stage(model, tiny.loader(2))
    eventually(lambda: not any(thread.name.startswith("rigvitals") for thread in threading.enumerate()))
    hooks = [next(iter(row)).split("/")[1] for row in trainer.logger.rows]
    assert hooks.count("setup") == hooks.count("teardown") + hooks.count("on_exception") == 4
    assert (os.listdir(folder), said()) == ([], [])


@pytest.mark.parametrize("fails", [False, True])
def test_tracing_leaves_the_strategy_as_it_was_and_its_hook_called(no_driver, pl, tiny, vitals, capsys, fails):
    trainer, model = tiny.trainer(pl, vitals(trace_memory="hooks"), vitals(trace_memory="hooks")), tiny.model(pl)
    trainer.strategy.on_validation_end = users = mock.Mock()
    model.on_validation_end = mock.Mock(side_effect=KeyError if fails else None)
    with pytest.raises(KeyError) if fails else ExitStack():
        trainer.fit(model, tiny.loader(2), tiny.loader(2))
    hooks = {name: value for name, value in vars(trainer.strategy).items() if name.startswith("on_")}
    assert (hooks, users.called) == ({"on_validation_end": users}, not fails)
    assert capsys.readouterr().err.count("the end of validation: ") == (0 if fails else 2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"hooks": ["on_train_bach_end"]}, "did you mean 'on_train_batch_end'"),
        ({"hooks": True}, "hooks must be a list"),
        ({"every_n_steps": 0}, "every_n_steps must be 1 or more"),
        ({"every_n_epochs": "1"}, "every_n_epochs must be a whole number"),
        ({"devices": "cuda:0"}, "devices must be"),
        ({"metrics": {"a": 1}}, "metrics must map"),
        ({"trace_memory": "hook"}, "trace_memory must be"),
    ],
)
def test_a_bad_argument_is_named(vitals, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        vitals(**options)


def test_a_run_killed_for_a_leak_in_validation_has_said_where(no_driver, tmp_path):
    need("pytorch_lightning")
    code = """
        import os, sys
        sys.modules["lightning"] = None  # as if only the other package were installed
        import pytorch_lightning as pl, torch
        from rigvitals.training.lightning import VitalsCallback
        from tests.training import models
        kept, warm_up = [], []
        def leak(_):
            if len(kept) == 10:
                os.kill(os.getpid(), 9)  # as the kernel does when memory runs out
            kept.append(torch.ones(2**22))
        model = models.model(pl, lambda _: warm_up or warm_up.append(torch.ones(2**26)), leak)
        logger = pl.loggers.CSVLogger(sys.argv[1])
        trainer = models.trainer(pl, VitalsCallback(trace_memory="hooks"), max_epochs=9, logger=logger)
        trainer.fit(model, models.loader(3), models.loader(4))
    """
    lines = run(python(code, tmp_path), status=-signal.SIGKILL, cwd=ROOT).stderr.splitlines()
    assert lines[-1].startswith("rigvitals: rank 0, epoch 2, step 9: on_validation_batch_start: ")
    verdicts = [line for line in lines if "memory grows in" in line]
    assert verdicts
    assert all("grows in validation" in line and line.endswith("and on_validation_batch_end") for line in verdicts)
    rows = csv.DictReader(next(tmp_path.rglob("metrics.csv")).read_text().splitlines())
    sizes = [float(size) for row in rows if (size := row["vitals/on_validation_batch_end/process/rss_bytes"])]
    assert len(sizes) == 10
    assert sizes[-1] - sizes[0] > 8 * 16 * MIB


def test_under_ddp_each_rank_reports_its_own_gpu_to_rank_zeros_logger(driver):
    need("lightning")
    driver.install(hopper(0), hopper(1, power_mw=120_000))
    code = """
        import lightning.pytorch as pl
        from rigvitals.training.lightning import VitalsCallback
        from tests.training import models
        join()
        vitals = VitalsCallback(every_n_steps=2)
        trainer = models.trainer(pl, vitals, strategy="ddp", devices=2)
        trainer.fit(models.model(pl), models.loader(8))
        print(json.dumps([vitals.latest, trainer.logger.rows]))
    """
    (zero, rows), (one, _) = map(json.loads, run_ranks(code))
    assert [{n: v for n, v in each.items() if n.endswith("/power_watts")} for each in (zero, one)] == [
        {"gpu0/power_watts": 300},
        {"gpu1/power_watts": 120},
    ]
    for name, watts in (("vitals/gpu0/power_watts", 300), ("vitals/rank1/gpu1/power_watts", 120)):
        assert [(row["step"], row[name]) for row in rows if name in row] == [(2, watts), (4, watts)]
