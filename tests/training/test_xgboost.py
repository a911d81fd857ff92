import gc
import json
import logging
import os
import pickle
import signal
import time
from contextlib import closing, contextmanager

import pytest

from tests.support.driver import MIB, Driver, hopper, uuid
from tests.support.scrapes import eventually
from tests.training.support import framework, need, published


@pytest.fixture
def xgboost():
    return framework("xgboost")


@pytest.fixture
def vitals(xgboost):
    return framework("rigvitals.training.xgboost").VitalsCallback


@pytest.fixture
def rows():
    features = framework("numpy").random.default_rng(0).random((400, 5))
    return features, features.sum(axis=1)


@pytest.fixture
def lines(caplog):
    caplog.set_level(logging.INFO, "boosting")
    return lambda: [record.getMessage() for record in caplog.records if record.name == "boosting"]


def test_a_pickled_callback_logs_its_rounds_and_leaves_the_model_alone(driver, xgboost, vitals, rows, lines, said):
    driver.install(hopper())
    callback = pickle.loads(pickle.dumps(vitals(every_n_steps=2, logger=logging.getLogger("boosting"))))
    watched, plain = (xgboost.train({"nthread": 1}, xgboost.DMatrix(*rows), 12, callbacks=c) for c in ([callback], []))
    assert watched.save_raw() == plain.save_raw()
    assert [(r["iteration"], r["gpu0/power_watts"]) for r in callback.records] == [(i, 300) for i in range(1, 12, 2)]
    assert lines()[0].startswith("rank 0, round 1: ")
    assert lines()[0].endswith("memory 19.5 GiB of 79.6 GiB")
    assert len(said()) == len(said("pool allocator")) == 1


@pytest.mark.parametrize("train", ["train", "cv"])
@pytest.mark.parametrize(
    ("settings", "devices", "billed"),
    [
        (None, None, None),
        (None, 1, 1),
        ({"device": "cuda:1"}, None, 1),
        ({"device": "cuda"}, None, 0),
        ({"device": "sycl:gpu:1"}, None, None),
        ({"gpu_id": "1"}, None, 1),
        ({"gpu_id": "-1"}, None, None),
    ],
    ids=str,
)
def test_only_a_card_in_use_or_named_is_billed(
    driver, xgboost, vitals, rows, lines, monkeypatch, train, settings, devices, billed
):
    driver.install(hopper(0), hopper(1))
    if settings:  # a build without CUDA puts every booster on the CPU
        config = json.dumps({"learner": {"generic_param": settings}})
        monkeypatch.setattr(xgboost.Booster, "save_config", lambda _: config)
    callback = vitals(devices=devices, logger="boosting")

    def slowly(predictions, _):
        time.sleep(0.02)
        return predictions, predictions * 0 + 1

    getattr(xgboost, train)(
        {"nthread": 1, "device": "cpu"}, xgboost.DMatrix(*rows), 2, obj=slowly, callbacks=[callback]
    )
    energies = {name for name in callback.records[-1] if "joules" in name}
    assert energies == (set() if billed is None else {"run/energy_joules", f"gpu{billed}/energy_joules"})
    assert ("the job uses no GPU" in lines()[-1]) == (billed is None)


def test_it_serves_cross_validation_and_a_second_run(no_driver, xgboost, vitals, rows, said):
    callback = vitals()
    xgboost.cv({"nthread": 1}, xgboost.DMatrix(*rows), 2, callbacks=[callback])
    xgboost.train({"nthread": 1}, xgboost.DMatrix(*rows), 1, callbacks=[callback])
    assert [record["iteration"] for record in callback.records] == [0, 1, 0]
    assert said() == []


@pytest.mark.parametrize("fails", [False, True])
def test_rounds_are_published_until_training_ends_or_raises(no_driver, xgboost, vitals, rows, folder, fails):
    callback = vitals(textfile_dir=folder, run="trees")

    class Onlooker(xgboost.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            published(folder, lambda scrape: scrape.get("training_steps_total", run="trees") == 1)
            assert pickle.loads(pickle.dumps(callback)).records == []
            if fails:
                raise KeyError

    try:
        model = xgboost.train({"nthread": 1}, xgboost.DMatrix(*rows), 1, callbacks=[callback, Onlooker()])
    except KeyError:
        model = None
    gc.collect()
    assert (model is None, os.listdir(folder)) == (fails, [])


@contextmanager
def local_cluster(workers, **options):
    need("pandas", "pyarrow")
    distributed = framework("distributed")
    options |= {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    options |= {"n_workers": workers, "threads_per_worker": 1, "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def client(driver_library, tmp_path_factory):
    """Two worker processes. Both see the first GPU, and one the second too."""
    driver = Driver(driver_library, tmp_path_factory.mktemp("cluster")).install(hopper(0), hopper(1, power_mw=120_000))
    with local_cluster(2, env=driver.environment) as client:
        for address, visible in zip(sorted(client.nthreads()), ("0", "1,0"), strict=True):
            client.run(lambda v: __import__("os").environ.update(CUDA_VISIBLE_DEVICES=v), visible, workers=[address])
        yield client


def train_on(client, rows, callback, rounds):
    boosting, array = framework("xgboost.dask"), framework("dask.array")
    halves = [
        (slice(0, 200), address) if i else (slice(200, 400), address) for i, address in enumerate(client.nthreads())
    ]
    # Each half is pinned to a worker, or one might get both and train alone.
    parts = [[client.persist(array.from_array(a[half]), workers=[to]) for half, to in halves] for a in rows]
    data = boosting.DaskDMatrix(client, *map(array.concatenate, parts))
    loopback = framework("xgboost.collective").Config(tracker_host_ip="127.0.0.1")
    boosting.train(client, {}, data, rounds, callbacks=[callback], coll_cfg=loopback)


def test_each_worker_measures_itself_and_the_client_hears_it(no_driver, client, vitals, rows, lines, said):
    callback = vitals(logger="boosting")
    train_on(client, rows, callback, 6)
    eventually(lambda: len(lines()) == 12)
    by_rank = [[record for record in callback.records if record["rank"] == rank] for rank in (0, 1)]
    assert [[record["iteration"] for record in records] for records in by_rank] == [list(range(6))] * 2
    assert {records[-1]["gpu0/power_watts"] for records in by_rank} == {300, 120}  # the client itself has no driver
    assert not any("run/energy_joules" in record for record in callback.records)
    assert len(said()) == len(said("on a Dask worker, the memory of GPU 0 never changes")) == 1


def test_a_cluster_counts_each_host_and_gpu_once(client):
    cluster = framework("rigvitals.training.dask").gather()
    flat = cluster.as_dict()
    assert [flat[f"{group}/count"] for group in ("workers", "processes", "hosts", "gpus")] == [2, 2, 1, 2]
    assert (flat["gpus/power_watts"], flat["gpus/memory_used_bytes"]) == (420, 40000 * MIB)
    assert flat["hosts/memory_total_bytes"] == framework("psutil").virtual_memory().total
    assert flat[f"{uuid(1)}/power_watts"] == 120
    assert {process.pid for process in cluster.processes} == set(client.run(os.getpid).values())
    assert str(cluster).count("GPU-") == 2


def test_a_frozen_worker_is_left_out(client, said):
    gather = framework("rigvitals.training.dask").gather
    gather(client)
    (frozen, pid), (other, _) = client.run(os.getpid).items()
    os.kill(pid, signal.SIGSTOP)
    try:
        cluster = gather(client, timeout_s=3)
    finally:
        os.kill(pid, signal.SIGCONT)
    assert list(cluster.workers) == [other]
    assert f"no readings from the worker {frozen}: it did not answer in time" in cluster.notes
    assert len(said(frozen)) == 1


def test_workers_that_are_threads_count_as_one_process_and_log_once(no_driver, vitals, rows, lines):
    callback = vitals(logger="boosting")  # before there is any client
    with local_cluster(2, processes=False) as client:
        flat = framework("rigvitals.training.dask").gather(client).as_dict()
        train_on(client, rows, callback, 2)
        eventually(lambda: len(callback.records) == 4)
    assert (flat["workers/count"], flat["processes/count"], flat["gpus/count"]) == (2, 1, 0)
    assert "gpus/power_watts" not in flat
    assert len(lines()) == 4


def test_records_come_through_a_client_that_is_not_the_current_one(no_driver, client, vitals, lines, said):
    distributed, forward_records = framework("distributed"), framework("rigvitals.training.dask").forward_records
    callback = vitals(logger="boosting")

    def one_round(callback):
        callback.before_iteration(callback.before_training(set()), 0, {})
        callback.after_iteration(None, 0, {})
        callback.after_training(None)

    client.unsubscribe_topic("rigvitals")
    try:
        with closing(distributed.Client(client.scheduler.address, set_as_default=False)) as other:
            forward_records(other)
            other.submit(one_round, callback).result()
            assert len(eventually(lines)) == 1
    finally:
        framework("rigvitals.training.forwarding")._listening.discard(client)
    with pytest.raises(TypeError, match=r"must be a distributed\.Client"):
        forward_records("tcp://127.0.0.1:1")
