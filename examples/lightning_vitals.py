"""Logs vital signs beside the loss, and finds the phase of a model that leaks memory in validation."""

import lightning
import torch
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader

from rigvitals.training.lightning import VitalsCallback


class Leaky(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)
        self.kept = []

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def validation_step(self, batch):
        self.kept.append(torch.ones(2**21))  # the bug: 8 MiB a batch, never let go

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


vitals = VitalsCallback(every_n_steps=4, trace_memory=True)
trainer = lightning.Trainer(max_epochs=2, devices=1, callbacks=[vitals], logger=CSVLogger("logs"), log_every_n_steps=4)
batches = DataLoader(torch.randn(64, 8), batch_size=8)
trainer.fit(Leaky(), batches, batches)
print(f"\nmemory grows in: {vitals.growing_phase}")
