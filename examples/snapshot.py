"""Logs one line on the host, this process and its GPUs."""

import logging

import rigvitals

logging.basicConfig(level=logging.INFO)

vitals = rigvitals.snapshot()
logging.info("%s", vitals)
for note in vitals.notes:
    logging.info("note: %s", note)
print(vitals.as_dict())
