"""Logs vital signs every fifth boosting round."""

import logging

import numpy
import xgboost

from rigvitals.training.xgboost import VitalsCallback

logging.basicConfig(level=logging.INFO)

features = numpy.random.default_rng(0).random((2000, 10))
data = xgboost.DMatrix(features, features.sum(axis=1))
xgboost.train({"nthread": 1}, data, num_boost_round=10, callbacks=[VitalsCallback(every_n_steps=5)])
