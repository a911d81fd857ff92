"""The health of the whole node: one module for each kind of hardware, and the collector that gives the verdict."""
