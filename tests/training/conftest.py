import gc
import threading

import pytest

from rigvitals.once import Once
from rigvitals.training import feed, notices, probe

_SETTINGS = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "RIGVITALS_TEXTFILE_DIR", "RANK", "LOCAL_RANK")
_SETTINGS += ("SLURM_PROCID", "KUBERNETES_SERVICE_HOST", "POD_NAME", "POD_NAMESPACE")


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch, tmp_path):
    """As in a program that has measured nothing yet, on a machine without RAPL."""
    for name in _SETTINGS:
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "sys").mkdir()
    monkeypatch.setenv("RIGVITALS_SYSFS", str(tmp_path / "sys"))
    monkeypatch.setattr(feed, "_feed", feed.Feed())
    monkeypatch.setattr(feed, "_START_WITHIN_S", 30)  # a busy test machine is no stuck driver
    monkeypatch.setattr(notices, "_once", Once())
    monkeypatch.setattr(notices, "_said", [])
    monkeypatch.setattr(probe, "_shared", {})
    yield
    for thread in threading.enumerate():  # or its warnings would turn up in the next test
        if thread.name.startswith("rigvitals-"):
            thread.join(0.3)
            if thread.is_alive():
                gc.collect()
                thread.join(10)
    feed.feed().supervisor.close()


@pytest.fixture
def no_driver(monkeypatch, tmp_path):
    """Hides a real one, should this machine have it: the loader takes the first file of the name."""
    (tmp_path / "libnvidia-ml.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))


@pytest.fixture
def said(recwarn):
    """The text of our warnings so far that hold the given words."""
    ours = notices.MonitoringWarning
    return lambda words="": [str(w.message) for w in recwarn if w.category is ours and words in str(w.message)]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "textfiles").mkdir()
    return tmp_path / "textfiles"
