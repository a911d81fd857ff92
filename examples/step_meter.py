"""The time and energy of a training step. With RIGVITALS_TEXTFILE_DIR set, the steps also go to Grafana."""

import time

import rigvitals

meter = rigvitals.StepMeter(skip_steps=10, profile_steps=100, device_id=0, run="example")
while not meter.is_done:
    with meter.step():
        time.sleep(0.02)  # forward, backward, optimiser

print(f"{meter.avg_time * 1000:.1f} ms a step")
try:
    print(f"{meter.avg_energy:.2f} J a step, within {meter.energy_uncertainty / meter.total_energy:.0%}")
except RuntimeError as error:  # there is no GPU, or it has no sensor
    print(error)
