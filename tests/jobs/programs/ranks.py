"""Ranks under torchrun, which meet in an all-reduce after each step."""

import time

import torch
import torch.distributed as dist
from pacing import main, steps


def train(step):
    dist.init_process_group("gloo")
    clock = steps(0)
    for number in range(10**9):
        step(dist.get_rank(), number)
        ended = torch.tensor([float(next(clock, None) is None)])
        dist.all_reduce(ended)  # the wait for the others
        if ended.item():
            break
    dist.destroy_process_group()


def _compute(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:  # the work
        pass


def rank_1_computes_longer():
    train(lambda rank, _: _compute(0.12 if rank == 1 else 0.01))


def rank_1_sleeps():
    train(lambda rank, _: time.sleep(0.23 if rank == 1 else 0.02))


def in_step():
    train(lambda *_: time.sleep(0.23))


def slow_in_turn():
    train(lambda rank, step: time.sleep(0.23 if step % dist.get_world_size() == rank else 0.02))


if __name__ == "__main__":
    main(globals())
