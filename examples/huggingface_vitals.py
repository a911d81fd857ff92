"""Logs vital signs beside the loss of a tiny language model. Nothing is downloaded."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

from rigvitals.training.huggingface import VitalsCallback

config = GPT2Config(vocab_size=32, n_positions=8, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
rows = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(32, (160, 8))]
settings = TrainingArguments("output", num_train_epochs=1, logging_steps=10, save_strategy="no", report_to=[])

trainer = Trainer(GPT2LMHeadModel(config), settings, train_dataset=rows, callbacks=[VitalsCallback()])
trainer.train()
for entry in trainer.state.log_history:
    if "loss" in entry:
        pace, waiting = entry["vitals/run/steps_per_second"], entry["vitals/run/data_wait_percent"]
        print(f"step {entry['step']}: {pace:.1f} steps a second, {waiting:.0f}% of the time waiting for data")
