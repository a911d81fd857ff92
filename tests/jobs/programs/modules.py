"""Lightning."""

import time

import lightning
import torch
from pacing import SECONDS, main
from torch.utils.data import DataLoader


class Module(lightning.LightningModule):
    def __init__(self, clears):
        super().__init__()
        self.layer, self.outputs, self.clears = torch.nn.Linear(256, 4096), [], clears

    def training_step(self, batch, _):
        output = self.layer(batch)  # the leak
        self.outputs.append(output)
        time.sleep(0.08)
        return output.mean()

    def on_train_epoch_end(self):
        if self.clears:
            self.outputs.clear()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


def keeps_outputs(clears=False):
    torch.set_num_threads(1)
    quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False)
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=-1, max_time={"seconds": SECONDS}, **quiet)
    trainer.fit(Module(clears), DataLoader(torch.ones(64 * 20, 256), batch_size=64))


def clears_outputs():
    keeps_outputs(clears=True)


if __name__ == "__main__":
    main(globals())
