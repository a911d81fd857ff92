"""Who must act on each XID, by NVIDIA's catalogue."""

from rigvitals.actions import NONE, REBOOT, REPAIR, RESET, WATCH

# In place of a code, for the driver's events that carry none.
UNAVAILABLE, RECOVERY_CHANGED = 0, -1

OF_APPLICATIONS = (8, 11, 13, 25, 31, 32, 39, 40, 41, 60, *range(68, 73), 75, 76, 77, 80, *range(82, 87), 88, 89, 94)
OF_APPLICATIONS += (*range(96, 106), *range(126, 136), 139)
_HARMLESS = (14, 37, 38, 43, 44, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141, 152, 153, 157, 160, 161)
_ECHOES = (45, 154)  # of another XID, or of the recovery action
_FATAL_IF_MARKED = (144, 145, 146, 149)
ONLY_IN_THE_LOG = (79, 119, 120, 140)  # as events they come late, only under a job, or never

XID_ACTIONS = {  # any other code is one to watch
    **dict.fromkeys((*OF_APPLICATIONS, *_HARMLESS, *_ECHOES), NONE),
    **dict.fromkeys((46, 48, 62, 64, 74, 95, 109, 110, 119, 120, 136, 140, 143, 150, 155, 156, 158), RESET),
    **dict.fromkeys((79, 151), REBOOT),
    **dict.fromkeys((54, 78, 142, 159), REPAIR),
}


def action_for(code: int, is_fatal: bool = False) -> str:
    """`is_fatal` is the kernel's mark, which only its log has."""
    return RESET if code == UNAVAILABLE or (is_fatal and code in _FATAL_IF_MARKED) else XID_ACTIONS.get(code, WATCH)
