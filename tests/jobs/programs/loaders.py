"""PyTorch with a DataLoader."""

import ctypes
import itertools
import time

import numpy as np
import torch
from pacing import main, steps
from torch.utils.data import DataLoader, Dataset

ROWS = 1_500_000
M_MMAP_THRESHOLD = -3
kept = []


class Rows(Dataset):
    def __init__(self, rows, decode_s=0):
        self.rows, self.decode_s = rows, decode_s

    def __len__(self):
        return 1000

    def __getitem__(self, index):
        until = time.process_time() + self.decode_s
        while time.process_time() < until:  # the decoding
            pass
        chunk = len(self.rows) // len(self)
        return torch.full([256], float(sum(len(self.rows[i]) for i in range(index * chunk, (index + 1) * chunk, 10))))


def train(dataset, workers=2, pause_s=0.1, keep=False, tidy=True):
    if tidy:  # else glibc before 2.38 cannot use the freed tensors again, and grows by 2 MiB a step
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 128 * 1024)
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(256, 2048), torch.nn.ReLU())
    loader = DataLoader(dataset, batch_size=6, num_workers=workers, persistent_workers=True)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    for _, batch in zip(steps(pause_s), batches, strict=False):  # the wait for a batch
        output = model(batch.repeat(20, 1))  # the leak
        output.mean().backward()
        if keep:
            kept.append(output)


def keeps_tensors():
    train(Rows(["a"] * 1000), keep=True)


def keeps_nothing():
    train(Rows(["a"] * 1000))


def fragments_the_heap():
    train(Rows(["a"] * 1000), tidy=False)


def rows_in_a_list():
    train(Rows([f"{number:050}" for number in range(ROWS)]))


def rows_in_an_array():
    train(Rows(np.full(ROWS, b"x" * 100)))


def slow_worker():
    train(Rows(["a"] * 1000, decode_s=0.02), workers=1, pause_s=0)


if __name__ == "__main__":
    main(globals())
