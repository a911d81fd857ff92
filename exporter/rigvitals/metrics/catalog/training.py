"""What a training run publishes through the daemon's textfile folder."""

from rigvitals.metrics.model import Counter, Gauge

RUN = ("run", "rank", "namespace", "pod")
_POOL = (*RUN, "device", "allocator")

STEPS = Counter("training_steps_total", "Training steps that have finished.", RUN)
STEP_SECONDS = Counter("training_step_seconds_total", "Time in the steps that have finished.", RUN)
ENERGY = Counter("training_energy_joules_total", "Energy that the run's GPUs used during steps.", RUN)
ALLOCATOR = {  # by the field of an AllocatorReading
    "used_bytes": Gauge("training_allocator_used_bytes", "GPU memory in use at the end of a recent step.", _POOL),
    "peak_bytes": Gauge("training_allocator_peak_bytes", "The most GPU memory that has been in use.", _POOL),
    "pool_bytes": Gauge("training_allocator_pool_bytes", "GPU memory that the allocator holds, used or not.", _POOL),
}
