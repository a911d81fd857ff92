import pytest

from rigvitals.cli import main
from rigvitals.daemon.config import Config, load_config
from rigvitals.daemon.registry import enabled
from rigvitals.errors import InputError

CLEAN = "listen: ':9999'\ninterval: 1m30s\ndisable: [hwmon]\ndemo: yes\ncollectors:\n  gpu: {interval: 250ms}\n"
BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 9)}]\n" for old, new in zip("abcdefghi", "bcdefghij", strict=True)
)


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "rigvitals.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize(
    "content", [CLEAN, "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.encode("utf-16"), "---\n" + CLEAN.strip()]
)
def test_a_file_reads_the_same_however_it_was_saved(file, content):
    config = load_config(file(content), {}, {})
    assert (config.listen, config.interval, config.demo) == (("", 9999), 90, True)
    assert (config.timing("gpu"), config.timing("cpu")) == ((0.25, 3), (90, 10))
    assert "hwmon" not in enabled(config)


@pytest.mark.parametrize("content", ["", "\ufeff", "# nothing\n", "---\n", "interval:\n"])
def test_an_empty_file_gives_the_defaults(file, content, capsys):
    assert load_config(file(content), {}, {}) == Config()
    assert main(["check-config", str(file(content))]) == 0
    assert capsys.readouterr().out.endswith("OK\n")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("demo: true\nintervall: 5s\n", ":2: unknown key 'intervall'; did you mean 'interval'?"),
        ("textfile-dir: /x\n", "did you mean 'textfile_dir'?"),
        ("interval: 5\n", ":1: interval: '5' is not a duration; write a number and a unit"),
        ("interval: -5s\n", "not a duration"),
        ("interval: 0s\n", "out of range"),
        ("interval: [5s]\n", "a single value"),
        ("interval: 5s\n\ninterval: 6s\n", ":3: duplicate key 'interval', also on line 1"),
        ("listen: 9484\n", "not HOST:PORT"),
        ("listen: localhost:99999\n", "not HOST:PORT"),
        ("demo: maybe\n", "neither true nor false"),
        ("disable: [gpus]\n", "did you mean 'gpu'?"),
        ("enable: gpu\ndisable: gpu\n", "both enabled and disabled"),
        ("disk_exclude: '('\n", "not a regular expression"),
        ('procfs: "a\\0"\n', "NUL"),
        ("collectors:\n  gpu:\n    timeuot: 1s\n", ":3: unknown key 'timeuot'; did you mean 'timeout'?"),
        ("collectors:\n  gpu: 5s\n", ":2: gpu: expected an interval"),
        ("collectors:\n\tgpu: {}\n", ":2: not valid YAML"),
        ("- interval\n", "'key: value'"),
        ("demo: true\n---\ndemo: false\n", "not valid YAML"),
        ("? [a]\n: b\n", "plain name"),
        ('"\\e[31m\\n": 1\n', "unknown key"),
        ("a: \x00\n", "control characters"),
        (b"demo: true\n# \xe9\n", ":2: not UTF-8"),
        ("a: &a [*a]\n", "with its aliases"),
        pytest.param(BOMB, "more than 10000 values with its aliases", id="alias bomb"),
        pytest.param("a: " + "[" * 30 + "]" * 30, "more than 20 levels", id="deep"),
        pytest.param("a: " + "[" * 100_000, ":1: ", id="very deep"),
        pytest.param("#" * (2**20 + 1), "larger than 1 MiB", id="large"),
    ],
)
@pytest.mark.parametrize("command", [["check-config"], ["serve", "--config"]])
def test_a_bad_file_gets_one_line_with_its_place(file, capsys, monkeypatch, command, content, words):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    path = file(content)
    assert main([*command, str(path)]) == 2
    message = capsys.readouterr().err
    assert message.startswith(f"rigvitals: {path}")
    assert words in message
    assert message[:-1].isprintable()


def test_a_missing_file_and_a_folder_are_named(tmp_path, capsys):
    assert main(["check-config", str(tmp_path / "none.yaml")]) == main(["check-config", str(tmp_path)]) == 2
    first, second = capsys.readouterr().err.splitlines()
    assert "none.yaml: No such file" in first
    assert "Is a directory" in second


def test_a_flag_beats_a_variable_which_beats_the_file(file):
    path = file("interval: 1s\ngpu_timeout: 1s\ngpu_peak_window: 1s\ndisable: gpu, cpu\n")
    environment = {"RIGVITALS_INTERVAL": "2s", "RIGVITALS_GPU_TIMEOUT": "2s", "RIGVITALS_PORT": "tcp://a:1"}
    config = load_config(path, environment, {"interval": "3s", "enable": "gpu"})
    assert (config.interval, config.gpu_timeout, config.gpu_peak_window, config.disable) == (3, 2, 1, {"cpu"})


def test_a_wrong_variable_or_flag_is_named():
    with pytest.raises(InputError, match=r"^RIGVITALS_INTERVAL: 'soon'"):
        load_config(None, {"RIGVITALS_INTERVAL": "soon"}, {})
    with pytest.raises(InputError, match=r"^--compat: .*'dcgm'"):
        load_config(None, {}, {"compat": "dcgn"})
