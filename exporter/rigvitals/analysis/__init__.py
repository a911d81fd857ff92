"""Pure streaming analysis: constant memory, no I/O, no clock."""
