"""A tiny model and a logger that keeps what it is given, for either of Lightning's packages."""

import time

import torch
from torch.utils.data import DataLoader, Dataset


class Rows(Dataset):
    def __init__(self, count, wait_s):
        self.count, self.wait_s = count, wait_s

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(self.wait_s)
        return torch.ones(4)


def loader(count=6, wait_s=0, **options):
    return DataLoader(Rows(count, wait_s), **options)


def model(pl, training=lambda _: None, validation=lambda _: None):
    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)

        def training_step(self, batch, batch_idx):
            training(self)
            return self.layer(batch).sum()

        def validation_step(self, batch, batch_idx):
            validation(self)

        test_step = predict_step = validation_step

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    return Model()


def logger(pl):
    class Keeper(pl.loggers.Logger):
        name, version = "keeper", 0

        def __init__(self):
            super().__init__()
            self.rows = []

        def log_metrics(self, metrics, step=None):
            self.rows.append(metrics | {"step": step})

        def log_hyperparams(self, params):
            pass

    return Keeper()


def trainer(pl, *callbacks, **options):
    quiet = dict(enable_progress_bar=False, enable_model_summary=False, enable_checkpointing=False)
    usual = dict(accelerator="cpu", max_epochs=1, num_sanity_val_steps=0, logger=logger(pl))
    return pl.Trainer(callbacks=list(callbacks), **quiet | usual | options)
