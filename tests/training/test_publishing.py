import gc
import os
import signal
import subprocess
import time

import pytest

from rigvitals import StepMeter
from rigvitals.collectors.textfile import TextfileCollector
from rigvitals.training import progress
from tests.support.driver import hopper
from tests.support.needs import program
from tests.support.scrapes import collected, eventually
from tests.training.support import published, python, run, take_steps

STEPS, SECONDS, ENERGY = "training_steps_total", "training_step_seconds_total", "training_energy_joules_total"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(progress, "_EVERY_S", 0.05)


@pytest.mark.parametrize("card", [{}, {"energy_mj": None}], ids=["counter", "power"])
def test_every_step_is_published_with_its_time_and_energy(driver, folder, monkeypatch, card):
    driver.install(hopper(**card))
    for name, value in {"RANK": "3", "POD_NAMESPACE": "ml", "POD_NAME": "bert-0"}.items():
        monkeypatch.setenv(name, value)
    meter = StepMeter(1, 1, textfile_dir=folder, run="bert")
    for _ in range(4):
        with meter.step():
            time.sleep(0.2)
        time.sleep(0.2)
    scrape = published(folder, lambda scrape: scrape.get(STEPS) == 4)
    assert scrape.select(STEPS)[0].labels == {"run": "bert", "rank": "3", "namespace": "ml", "pod": "bert-0"}
    assert scrape.get(SECONDS) >= 0.8
    assert scrape.get(ENERGY) / scrape.get(SECONDS) == pytest.approx(300, rel=0.2)  # with the pauses it would be 600
    meter.close()
    assert os.listdir(folder) == []


def test_the_file_passes_promtool_whatever_the_runs_name(no_driver, folder):
    name = '../"a"\\\n{%s} é'
    meter = take_steps(StepMeter(0, 1, textfile_dir=folder, run=name))
    scrape = published(folder, lambda scrape: scrape.get(STEPS))
    assert scrape.by("run", STEPS) == {name: 1}
    assert ENERGY not in scrape.names
    (path,) = folder.glob("*.prom")
    assert path.stat().st_mode & 0o777 == 0o644
    run([program("promtool"), "check", "metrics"], input=path.read_text())
    meter.close()


def test_a_reader_never_finds_half_a_file_or_none(no_driver, folder, monkeypatch):
    monkeypatch.setattr(progress, "_EVERY_S", 0.0001)
    meter = take_steps(StepMeter(0, 1, textfile_dir=folder))
    published(folder, lambda scrape: scrape.get(STEPS))
    collector, counts = TextfileCollector(folder, "gpu_up"), []
    while len(set(counts)) < 100:
        with meter.step():
            counts.append(collected(collector).get(STEPS))
    assert counts == sorted(filter(None, counts))
    meter.close()


def test_two_runs_of_one_name_are_told_apart_and_go_with_their_meters(no_driver, folder, monkeypatch):
    monkeypatch.setenv("RIGVITALS_TEXTFILE_DIR", str(folder))
    meters = [take_steps(StepMeter(0, 1, run="a")) for _ in range(2)]
    scrape = published(folder, lambda scrape: len(scrape.select(STEPS)) == 2)
    assert (scrape.by("run", STEPS).keys(), scrape.get("node_textfile_scrape_error")) == ({"a", "a-2"}, 0)
    meters.clear()
    gc.collect()
    assert os.listdir(folder) == []


def test_energy_is_absent_while_the_gpu_is_lost(driver, folder, said):
    driver.install(hopper(0), hopper(1))
    meter = StepMeter(9, 1, textfile_dir=folder)
    with meter.step():
        before = published(folder, lambda scrape: scrape.get(ENERGY)).get(ENERGY)
        driver.set({"fault": 15}, 0)
        assert published(folder, lambda scrape: ENERGY not in scrape.names).get(STEPS) == 0
        driver.set({"fault": None}, 0)
        assert published(folder, lambda scrape: scrape.get(ENERGY)).get(ENERGY) > before
    meter.close()


def test_a_missing_folder_warns_once_and_is_used_when_it_comes(no_driver, tmp_path, said):
    meter = take_steps(StepMeter(0, 3, textfile_dir=tmp_path / "later"), 0.1)
    eventually(said)
    (tmp_path / "later").mkdir()
    published(tmp_path / "later", lambda scrape: scrape.get(STEPS) == 3)
    assert len(said()) == len(said("publishing to")) == 1
    meter.close()


@pytest.mark.parametrize("killed", [True, False])
def test_the_daemon_serves_a_run_until_it_ends_though_its_child_lives_on(no_driver, serve, folder, killed):
    code = """
        import os, sys, rigvitals
        meter = rigvitals.StepMeter(textfile_dir=sys.argv[1], run="doomed")
        with meter.step():
            pass
        input()
        if os.fork() == 0:  # as a data loader's worker, which ends when the test says
            print(flush=True)
            os.read(int(sys.argv[2]), 1)
            sys.exit()
        input()
    """
    daemon = serve("--textfile-dir", folder, "--interval", "200ms")
    theirs, ours = os.pipe()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [theirs], "bufsize": 0}
    with open(ours), open(theirs), subprocess.Popen(python(code, folder, theirs), **pipes) as trainer:
        daemon.until(lambda scrape: scrape.get(STEPS, run="doomed") == 1)
        trainer.stdin.write(b"\n")
        trainer.stdout.readline()
        trainer.kill() if killed else trainer.stdin.write(b"\n")
        assert trainer.wait() == (-signal.SIGKILL if killed else 0)
        daemon.until(lambda scrape: STEPS not in scrape.names and scrape.get("node_textfile_scrape_error") == 0)
    assert len(list(folder.glob("*.prom"))) == killed
    meter = take_steps(StepMeter(0, 1, textfile_dir=folder, run="next"))
    published(folder, lambda scrape: scrape.get(STEPS))
    assert len(list(folder.glob("*.prom"))) == 1  # the next run has cleared up
    meter.close()
