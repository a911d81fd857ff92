"""Starts the agent, and then makes way for the job's own `sitecustomize`. Any Python must be able to parse this."""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
_this = sys.modules.pop("sitecustomize")  # Python 2 empties a module that nothing refers to
sys.modules["rigvitals_sitecustomize"] = _this

if sys.hexversion >= 0x03080000 and "rigvitals_agent" not in sys.modules:
    _loaded = set(sys.modules)
    try:
        sys.modules["rigvitals_agent"] = type(sys)("rigvitals_agent")
        sys.modules["rigvitals_agent"].__path__ = [_here]
        __import__("rigvitals_agent.lifecycle").lifecycle.install()
    except Exception:  # the job runs all the same, and the recorder says that no agent answered
        pass
    for _name in {"resource"} - _loaded:  # the job may have a module of that name
        sys.modules.pop(_name, None)

__import__("sitecustomize")  # if the job has none, `site` passes over the error as it would have anyway
