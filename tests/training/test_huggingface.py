import gc
import json
import os
import pickle
import time
from types import SimpleNamespace as Fake

import pytest

from rigvitals.training import watch
from tests.support.driver import hopper
from tests.training.support import framework, need, published, run_ranks

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def tiny(monkeypatch):
    need("transformers", "accelerate")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return framework("tests.training.language_models")


@pytest.fixture
def vitals(tiny):
    return framework("rigvitals.training.huggingface").VitalsCallback


@pytest.fixture
def train(tiny, tmp_path):
    def train(*callbacks, **options):
        trainer = tiny.trainer(tmp_path, *callbacks, **options)
        trainer.train()
        return trainer

    return train


def steps_with(name, rows):
    return [row["step"] for row in rows if f"vitals/{name}" in row]


def test_the_figures_stand_beside_the_loss_in_the_loggers_and_the_history(driver, tiny, tmp_path, vitals, said):
    driver.install(hopper())
    trainer = tiny.trainer(tmp_path, callback := vitals(), eval_strategy="epoch")
    returned = trainer.train().metrics | trainer.evaluate()
    assert trainer.reported == trainer.state.log_history
    assert steps_with("process/rss_bytes", [row for row in trainer.reported if "loss" in row]) == [3, 6]
    assert steps_with("run/data_wait_percent", trainer.reported) == [3, 6]
    assert not any("vitals" in name for name in returned)
    assert (callback.latest["gpu0/power_watts"], said()) == (300, [])
    assert not any("joules" in name for name in callback.latest)


def test_a_run_that_ends_before_its_first_log_of_the_loss_has_one_record(no_driver, train, vitals):
    trainer = train(vitals(), logging_steps=500)
    for rows in (trainer.reported, trainer.state.log_history):
        assert steps_with("run/step_seconds", rows) == [6]
    assert "train_loss" in trainer.state.log_history[-1]


def test_a_callback_that_is_added_later_serves_each_run(no_driver, tiny, tmp_path, vitals):
    trainer = tiny.trainer(tmp_path)
    trainer.add_callback(vitals)
    for _ in range(2):
        trainer.train()
    assert steps_with("run/step_seconds", trainer.reported) == [3, 6, 3, 6]


@pytest.mark.parametrize(
    ("cadence", "key", "steps"),
    [
        ({"every_n_steps": 7}, "", [7, 14]),
        ({"every_n_steps": 8, "every_n_epochs": 2}, "", [8, 12, 16]),
        ({"hooks": "on_train_end"}, "on_train_end/", [18]),
    ],
)
def test_the_cadence_is_the_users_and_leaves_the_trainers_alone(no_driver, train, vitals, capsys, cadence, key, steps):
    trainer = train(vitals(**cadence), num_train_epochs=3, logging_steps=9)
    for rows in (trainer.reported, trainer.state.log_history):
        assert steps_with(f"{key}process/rss_bytes", rows) == steps
        assert [row["step"] for row in rows if "loss" in row] == [9, 18]
    assert "train_loss" in trainer.state.log_history[-1]
    assert "vitals" not in capsys.readouterr().out


def test_only_loading_training_data_is_waiting_for_data(no_driver, train, tiny, vitals, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(watch, "time", Fake(monotonic=lambda: now[0]))

    def rows(count, seconds):
        return tiny.Rows(count, lambda: now.append(now.pop() + seconds))

    options = dict(gradient_accumulation_steps=2, eval_strategy="steps", eval_steps=1)
    train(callback := vitals(), data=rows(6, 1), evaluation=rows(2, 100), **options)
    assert callback.latest["run/data_wait_seconds"] == 2


def test_own_metrics_and_a_named_card_are_logged_though_a_logger_fails(driver, train, tiny, vitals, said):
    class Broken(tiny.TrainerCallback):
        def on_log(self, args, state, control, logs, **_):
            assert not any("vitals" in name for name in logs)

    driver.install(hopper(0), hopper(1, power_mw=120_000))
    metrics = {"layers": lambda state, model: model.config.n_layer + state.global_step}
    rows = train(Broken, vitals(every_n_steps=2, devices=1, metrics=metrics)).reported
    assert [(row["vitals/layers"], row["vitals/gpu1/power_watts"]) for row in rows if "vitals/layers" in row] == [
        (layers, 120) for layers in (3, 5, 7)
    ]
    assert "vitals/run/energy_joules" in rows[-3]
    assert len(said()) == len(said("logging to Broken")) == 1


@pytest.mark.parametrize(
    ("device", "n_gpu", "weights", "cards"),
    [
        ("cuda:1", 1, ["cuda:1"], [1]),
        ("cuda:0", 2, ["cuda:0"], [0, 1]),
        ("cuda:0", 1, ["cuda:1", "cuda:2", "cpu"], [1, 2]),
        ("cuda:2", 1, ["cpu"], [2]),
    ],
    ids=["a rank", "DataParallel", "device_map", "offloaded"],
)
def test_the_cards_that_the_rank_trains_on_are_billed(driver, tiny, vitals, device, n_gpu, weights, cards):
    """torch cannot train on a stand-in card, so the trainer's part is played here."""
    driver.install(*map(hopper, range(3)))
    transformers, place = framework("transformers.trainer_callback"), tiny.torch.device
    model = Fake(parameters=lambda: [Fake(device=place(name)) for name in weights])
    handler = transformers.CallbackHandler([callback := vitals(every_n_steps=1)], model, None, None, None)
    args = Fake(device=place(device), n_gpu=n_gpu, process_index=0, local_process_index=0, world_size=1)
    for event in (handler.on_train_begin, handler.on_step_begin, handler.on_step_end, handler.on_train_end):
        event(args, transformers.TrainerState(), transformers.TrainerControl())
        time.sleep(0.03)
    assert [card for card in range(3) if f"gpu{card}/power_watts" in callback.latest] == cards
    assert callback.latest["run/energy_joules"] > 0


@pytest.mark.parametrize("fails", [False, True])
def test_steps_are_published_until_training_ends_or_its_trainer_goes(no_driver, train, tiny, vitals, folder, fails):
    callbacks = [vitals(textfile_dir=folder, run="tiny")]

    class Onlooker(tiny.TrainerCallback):
        def on_epoch_end(self, *_, **__):
            published(folder, lambda scrape: scrape.get("training_steps_total", run="tiny", rank=0) == 6)
            assert pickle.loads(pickle.dumps(callbacks[0])).latest == callbacks[0].latest
            if fails:
                raise KeyError

    try:
        train(*callbacks, Onlooker)
    except KeyError:
        callbacks.clear()
    gc.collect()
    assert (os.listdir(folder), not callbacks) == ([], fails)


def test_a_hook_of_another_framework_is_refused(vitals):
    with pytest.raises(ValueError, match="no hook 'on_train_start'"):
        vitals(hooks=["on_train_start"])


def test_each_rank_reports_to_rank_zeros_loggers(driver, tmp_path):
    driver.install(hopper(0), hopper(1, power_mw=120_000))
    code = f"""
        from rigvitals.training.huggingface import VitalsCallback
        from tests.training import language_models as tiny
        join()
        trainer = tiny.trainer({str(tmp_path)!r}, VitalsCallback(), data=tiny.Rows(12), ddp_backend="gloo")
        trainer.train()
        print(json.dumps([trainer.reported, trainer.state.log_history]))
    """
    reported, history = json.loads(run_ranks(code)[0])
    for rows in (reported, history):
        for name, watts in (("vitals/gpu0/power_watts", 300), ("vitals/rank1/gpu1/power_watts", 120)):
            assert [(row["step"], row[name]) for row in rows if name in row] == [(3, watts), (6, watts)]
    assert "train_loss" in history[-1]
