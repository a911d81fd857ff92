"""XGBoost on a Dask cluster: each worker measures itself, and its lines come out here."""

import logging

import dask.array
import xgboost.dask
from distributed import Client, LocalCluster
from xgboost.collective import Config

from rigvitals.training.dask import gather
from rigvitals.training.xgboost import VitalsCallback

# Left alone, Dask and XGBoost would listen on the machine's outside address.
ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}

if __name__ == "__main__":
    logging.basicConfig()
    logging.getLogger("rigvitals").setLevel(logging.INFO)
    with LocalCluster(n_workers=2, threads_per_worker=1, **ON_LOOPBACK) as cluster, Client(cluster) as client:
        features = dask.array.random.random((2000, 10), chunks=(500, 10))
        xgboost.dask.train(
            client,
            {},
            xgboost.dask.DaskDMatrix(client, features, features.sum(axis=1)),
            num_boost_round=10,
            callbacks=[VitalsCallback(every_n_steps=5)],
            coll_cfg=Config(tracker_host_ip="127.0.0.1"),
        )
        print(gather(client))
