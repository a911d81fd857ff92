"""What an operator should do about a problem, from the least to the most."""

ACTIONS = NONE, WATCH, RESET, REBOOT, REPAIR, REPLACE = "none", "watch", "reset", "reboot", "repair", "replace"
NEEDS_OPERATOR = (RESET, REBOOT, REPAIR, REPLACE)
