"""A tiny language model in the real `Trainer`, with a logger that keeps what it is given."""

from unittest import mock

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments
from transformers.integrations.integration_utils import INTEGRATION_TO_CALLBACK


class Keeper(TrainerCallback):
    def __init__(self):
        self.rows = []

    def on_log(self, args, state, control, logs, **_):
        self.rows.append(logs | {"step": state.global_step})


class Rows(torch.utils.data.Dataset):
    def __init__(self, count, on_read=lambda: None):
        self.count, self.on_read = count, on_read

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.on_read()
        return dict.fromkeys(("input_ids", "labels"), torch.arange(8))


def trainer(folder, *callbacks, data=None, evaluation=None, **options):
    """An epoch has 6 steps. `reported` holds the rows of a logger that came in through `report_to`."""
    config = GPT2Config(vocab_size=32, n_positions=8, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
    usual = dict(use_cpu=True, num_train_epochs=1, per_device_train_batch_size=1, logging_steps=3, disable_tqdm=True)
    with mock.patch.dict(INTEGRATION_TO_CALLBACK, keeper=Keeper):
        settings = TrainingArguments(str(folder), save_strategy="no", report_to=["keeper"], **usual | options)
        datasets = dict(train_dataset=data or Rows(6), eval_dataset=evaluation or Rows(2))
        made = Trainer(GPT2LMHeadModel(config), settings, callbacks=list(callbacks), **datasets)
    (made.reported,) = (callback.rows for callback in made.callback_handler.callbacks if type(callback) is Keeper)
    return made
