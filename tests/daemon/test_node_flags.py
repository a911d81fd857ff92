"""node_exporter's command line and dcgm-exporter's variables, from `main` to the settings that the daemon gets."""

import os
import re
import subprocess
import sys

import pytest

from rigvitals.cli import main, serve
from rigvitals.daemon import node_flags
from rigvitals.daemon.config import Config
from rigvitals.daemon.registry import enabled
from rigvitals.daemon.selection import select
from rigvitals.errors import InputError
from tests.support.needs import program
from tests.support.scrapes import write_tree


@pytest.fixture
def settings(monkeypatch, tmp_path):
    """Run a command line up to where the daemon would open its port."""
    monkeypatch.setattr(node_flags, "DEBIAN_TEXTFILES", tmp_path / "debian")

    def read(*words, program="/usr/bin/rigvitals", **environment):
        loaded = []
        monkeypatch.setattr(serve, "run", lambda given: loaded.append(serve.load_settings(given, environment)) or 0)
        monkeypatch.setattr(sys, "argv", [program, *map(str, words)])
        assert main() == (0 if loaded else 2)
        return loaded[0] if loaded else None

    return read


def test_every_flag_in_the_help_of_the_real_program_is_taken(settings, capsys):
    done = subprocess.run([program("prometheus-node-exporter"), "--help"], capture_output=True, text=True, check=True)
    flags = re.findall(r'^ {6}--(?:\[no-\])?(\w+\.[\w.-]+)(?:=(".*"|\S+))?', done.stdout + done.stderr, re.MULTILINE)
    assert len(flags) > 110
    for name, default in flags:
        value = default.strip('"').replace("\\\\", "\\")
        forms = [[f"--{name}={value}"], [f"--{name}", value]] if default else [[f"--{name}"], [f"--no-{name}"]]
        for form in forms:
            assert settings(*form), capsys.readouterr().err
        assert settings(*forms[0]) == settings(*forms[1]) or not default


def test_the_arguments_of_kube_prometheus_stack_need_no_change(settings, tmp_path, capsys):
    write_tree(tmp_path, {"proc/a": "", "sys/a": "", "root/a": ""})
    config = settings(
        f"--path.procfs={tmp_path}/proc",
        f"--path.sysfs={tmp_path}/sys",
        f"--path.rootfs={tmp_path}/root",
        f"--path.udev.data={tmp_path}/root/run/udev/data",
        "--web.listen-address=[0.0.0.0]:9100",
        "--collector.filesystem.mount-points-exclude=^/(dev|proc|sys|var/lib/docker/.+|var/lib/kubelet/.+)($|/)",
        "--collector.filesystem.fs-types-exclude=^(autofs|binfmt_misc|bpf|cgroup2?|overlay|tmpfs)$",
    )
    assert (config.procfs, config.sysfs, config.rootfs) == (tmp_path / "proc", tmp_path / "sys", tmp_path / "root")
    assert (config.listen, config.udev_data) == (("", 9100), tmp_path / "root/run/udev/data")
    assert [bool(config.mount_exclude.search(path)) for path in ("/var/lib/kubelet/x", "/data")] == [True, False]
    assert config.fstype_exclude.search("tmpfs")
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "options", "address"),
    [
        (["--collector.cpu"], {}, ("", 9100)),
        (["--interval", "1s", "--log.level", "warn"], {}, ("", 9100)),
        ([], {"program": "/usr/local/bin/node_exporter"}, ("", 9100)),
        ([], {"program": "/usr/bin/prometheus-node-exporter"}, ("", 9100)),
        (["--collector.cpu"], {"RIGVITALS_DEFAULT_LISTEN": ":9484"}, ("", 9100)),
        (["--collector.cpu"], {"RIGVITALS_LISTEN": "127.0.0.1:1"}, ("127.0.0.1", 1)),
        (["--web.listen-address", "[10.0.0.7]:1"], {"RIGVITALS_LISTEN": ":9484"}, ("10.0.0.7", 1)),
        (["serve", "--web.listen-address=[::]:1"], {}, ("", 1)),
        (["serve", "--collector.cpu"], {}, ("127.0.0.1", 9484)),
        (["serve"], {"program": "node_exporter"}, ("127.0.0.1", 9484)),
        (["serve"], {"RIGVITALS_DEFAULT_LISTEN": ":9484"}, ("", 9484)),
        (["serve"], {"RIGVITALS_DEFAULT_LISTEN": ":9484", "DCGM_EXPORTER_LISTEN": "[::1]:9400"}, ("::1", 9400)),
    ],
)
def test_port_9100_is_the_default_only_in_node_exporters_place(settings, words, options, address):
    assert settings(*words, **options).listen == address


def test_no_argument_serves_only_when_systemd_started_this_very_process(settings, monkeypatch, capsys):
    monkeypatch.setenv("SYSTEMD_EXEC_PID", str(os.getppid()))
    assert settings() is None
    assert "see 'rigvitals --help'" in capsys.readouterr().err
    monkeypatch.setenv("SYSTEMD_EXEC_PID", str(os.getpid()))
    assert settings().listen == ("", 9100)


def test_where_debians_package_was_its_defaults_hold_until_a_flag_says_otherwise(settings, tmp_path):
    assert (settings("--collector.cpu").textfile_dir, settings("--collector.cpu").enable) == (None, {"cpu"})
    (tmp_path / "debian").mkdir()
    config = settings(program="prometheus-node-exporter")
    assert (config.textfile_dir, "systemd" in enabled(config)) == ((tmp_path / "debian",), True)
    config = settings("--no-collector.systemd", "--collector.textfile.directory=")
    assert (config.textfile_dir, "systemd" in enabled(config)) == ((), False)
    assert settings("serve", "--log.level=info") == Config()


def test_repeated_addresses_and_folders_are_all_kept(settings, tmp_path):
    config = settings(*(f"--web.listen-address=127.0.0.1:{port}" for port in (1, 2, 3)))
    assert [address.port for address in (config.listen, *config.also_listen)] == [1, 2, 3]
    config = settings("--collector.textfile.directory", tmp_path, f"--collector.textfile.directory={tmp_path}/*")
    assert config.textfile_dir == (tmp_path, tmp_path / "*")


def test_collectors_add_to_the_file_and_processes_means_the_counts(settings, tmp_path):
    write_tree(tmp_path, {"c.yml": "enable: [ipmi]\ndisable: [hwmon, rapl]"})
    config = settings("--config", tmp_path / "c.yml", "--collector.processes", "--collector.rapl", "--no-collector.cpu")
    asked = {"ipmi", "hwmon", "rapl", "cpu", "processes", "process_counts"}
    assert asked & set(enabled(config)) == {"ipmi", "rapl", "process_counts"}


def test_without_the_defaults_only_what_is_named_runs(settings):
    words = ["--collector.cpu", "--collector.disable-defaults", "--collector.gpu", "--enable=health"]
    assert set(enabled(settings(*words))) == {"cpu", "gpu", "health", "process"}
    assert set(enabled(settings(*words, "--web.disable-exporter-metrics"))) == {"cpu", "gpu", "health"}


def test_what_we_lack_is_named_without_its_value_and_changes_nothing(settings, capsys):
    lacking = ["--collector.wifi", "--collector.perf", "--no-collector.cpu.guest", "--collector.supervisord.url"]
    assert settings("serve", "--collector.systemd.enable-task-metrics", *lacking, "http://a:hunter2@b") == Config()
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(f"have no effect: {', '.join(lacking)}")


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("web.config", "web.config.file"),
        ("collector.filesystem.ignored-mount-points", "collector.filesystem.mount-points-exclude"),
        ("collector.filesystem.ignored-fs-types", "collector.filesystem.fs-types-exclude"),
        ("collector.diskstats.ignored-devices", "collector.diskstats.device-exclude"),
        ("collector.netdev.device-blacklist", "collector.netdev.device-exclude"),
        ("collector.netdev.device-whitelist", "collector.netdev.device-include"),
        ("collector.systemd.unit-whitelist", "collector.systemd.unit-include"),
        ("collector.systemd.unit-blacklist", "collector.systemd.unit-exclude"),
    ],
)
def test_an_older_spelling_does_the_same(settings, older, newer):
    assert settings("serve", f"--{older}=x") == settings("serve", f"--{newer}=x") != Config()


def test_flags_come_from_a_file_however_it_was_saved(settings, tmp_path):
    write_tree(tmp_path, {"args": "\ufeff# ours\r\n--web.listen-address=:1\r\n\r\n--log.level\r\nwarn"})
    config = settings(f"@{tmp_path}/args")
    assert (config.listen, config.log_level) == (("", 1), "warning")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--web.listen-adress=:1"], "unknown flag '--web.listen-adress'; did you mean --web.listen-address?"),
        (["--web.config-file=a"], "did you mean --web.config.file?"),
        (["--no-collector.hwmonn"], "did you mean --no-collector.hwmon?"),
        (["--no-path.procfs"], "unknown flag"),
        (["--collector.cpu", "stray"], "unrecognized arguments: stray"),
        (["--collector.cpu=false"], "takes no value; write --collector.cpu or --no-collector.cpu"),
        (["--collector.cpu", "--no-collector.cpu"], "--no-collector.cpu repeats --collector.cpu"),
        (["--web.config=a", "--web.config.file="], "--web.config.file repeats --web.config"),
        (["--web.config.file", "--collector.cpu"], "--web.config.file needs a value"),
        (["--web.config.file"], "--web.config.file needs a value"),
        (["--web.listen-address=:1", "--listen=:2"], "--web.listen-address and --listen are the same setting"),
        (["--web.listen-address=vsock://:9100"], "--web.listen-address: 'vsock://:9100' is not HOST:PORT"),
        (["--web.telemetry-path=/healthz"], "--web.telemetry-path: /healthz is a probe"),
        (["--web.telemetry-path=metrics"], "is not the path of a URL"),
        (["--collector.vmstat.fields=("], "--collector.vmstat.fields: '(' is not a regular expression"),
        ([r"--collector.vmstat.fields=\pL"], "Unicode classes"),
        (["--collector.vmstat.fields=[[:digits:]]"], "there is no class [:digits:]"),
        (["--log.level=loud"], "--log.level: unknown name 'loud'"),
        (["@/nowhere"], "/nowhere: No such file"),
    ],
)
def test_a_mistake_gets_one_line_and_no_daemon(settings, capsys, words, complaint):
    assert settings(*words) is None
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line


@pytest.mark.parametrize("given", [r"^[\w-.]+$", r"^[[:alnum:]-.]+$", r"^[a-z\d-.]+$"])
def test_a_dash_after_a_class_is_itself(settings, given):
    pattern = settings(f"--collector.netdev.device-exclude={given}").network_exclude
    assert [name for name in ("br-1.2", "eth0", "a/b", "a:1") if pattern.search(name)] == ["br-1.2", "eth0"]


def test_our_own_patterns_read_gos_classes_too(settings):
    pattern = settings("serve", r"--disk-exclude=^sda[[:digit:]]\z").disk_exclude
    assert [name for name in ("sda1", "sda", "sdad]", "sda12") if pattern.search(name)] == ["sda1"]


def test_a_scrape_may_name_collectors_as_node_exporter_does():
    running = ("cpu", "loadavg", "process_counts")
    assert select(["cpu", "wifi", "processes"], [], running) == {"cpu", "process_counts"}
    assert select(["wifi"], [], running) == set()
    assert select([], ["cpu", "wifi", "hwmon"], running) == {"loadavg", "process_counts"}
    assert select(["processes"], [], (*running, "processes")) == {"processes"}
    for wanted, unwanted in ((["hwmon"], []), (["cpus"], []), ([], ["cpus"]), ([""], [])):
        with pytest.raises(InputError, match="no enabled collector is named"):
            select(wanted, unwanted, running)


OPERATOR = {
    "DCGM_EXPORTER_LISTEN": ":9400",
    "DCGM_EXPORTER_KUBERNETES": "true",
    "DCGM_EXPORTER_COLLECTORS": "/etc/dcgm-exporter/dcp-metrics-included.csv",
}


def test_the_gpu_operators_variables_give_dcgms_series_on_its_port(settings, capsys, monkeypatch):
    monkeypatch.setattr("os.path.lexists", lambda _: False)  # this machine may have dcgm-exporter
    config = settings("serve", **OPERATOR)
    assert (config.listen, config.compat, config.dcgm_pod_labels) == (("", 9400), "dcgm", True)
    assert "dcp-metrics-included.csv, so the default fields are served" in capsys.readouterr().err


def test_dcgms_variables_beat_the_file_and_yield_to_ours_and_to_flags(settings, tmp_path):
    write_tree(tmp_path, {"c.yml": "listen: ':1'\ninterval: 1s", "f.csv": "DCGM_FI_DEV_GPU_TEMP, gauge, Heat."})
    given = {"LISTEN": ":2", "INTERVAL": "30000", "KUBERNETES": "false", "DEBUG": "true", "WEB_CONFIG_FILE": "/w.yml"}
    given = {f"DCGM_EXPORTER_{name}": value for name, value in (given | {"COLLECTORS": f"{tmp_path}/f.csv"}).items()}
    config = settings("serve", f"--config={tmp_path}/c.yml", **given)
    assert (config.listen.port, config.interval, config.dcgm_pod_labels, config.log_level) == (2, 30, False, "debug")
    assert (str(config.web_config_file), bool(config.dcgm_counters)) == ("/w.yml", True)
    config = settings("serve", "--listen=:3", RIGVITALS_INTERVAL="2s", RIGVITALS_COMPAT="none", **given)
    assert (config.listen.port, config.interval, config.compat, config.dcgm_counters) == (3, 2, "none", None)


def test_a_variable_that_we_lack_is_named_unless_it_is_off_or_needless(settings, capsys):
    given = {
        "DCGM_EXPORTER_DEVICES_STR": "g:0",
        "KUBERNETES_VIRTUAL_GPUS": "true",
        "DCGM_EXPORTER_NO_HOSTNAME": "false",
    }
    assert settings("serve", DCGM_EXPORTER_KUBERNETES_GPU_ID_TYPE="device-name", **given).compat == "dcgm"
    assert capsys.readouterr().err.endswith("no effect: DCGM_EXPORTER_DEVICES_STR, KUBERNETES_VIRTUAL_GPUS\n")


def test_the_variables_of_a_service_named_dcgm_exporter_mean_nothing(settings, capsys):
    names = ("PORT", "PORT_9400_TCP_ADDR", "SERVICE_HOST", "SERVICE_PORT_METRICS", "OLD_SERVICE_PORT")
    assert settings("serve", **{f"DCGM_EXPORTER_{name}": "1" for name in names}) == Config()
    assert not capsys.readouterr().err


@pytest.mark.parametrize(("name", "value"), [("INTERVAL", "30s"), ("LISTEN", "9400"), ("KUBERNETES", "maybe")])
def test_a_wrong_variable_of_dcgm_is_named(settings, capsys, name, value):
    assert settings("serve", **{f"DCGM_EXPORTER_{name}": value}) is None
    assert capsys.readouterr().err.startswith(f"rigvitals: DCGM_EXPORTER_{name}: '{value}'")


def test_a_missing_counters_file_of_the_users_own_is_an_error(settings, tmp_path):
    assert settings("serve", DCGM_EXPORTER_COLLECTORS=f"{tmp_path}/mine.csv") is None
