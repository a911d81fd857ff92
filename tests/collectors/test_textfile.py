import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigvitals.collectors import textformat
from rigvitals.collectors.textfile import TextfileCollector
from rigvitals.failures import Cause, Effect
from tests.support.scrapes import collected, write_tree

GOOD = '# HELP jobs_total Jobs.\n# TYPE jobs_total counter\njobs_total{queue="a"} 3\n'
HISTOGRAM = '# TYPE wait histogram\nwait_bucket{le="1"} 2\nwait_bucket{le="+Inf"} 3\nwait_sum 4.5\nwait_count 3\n'


def read(folder, **files):
    write_tree(folder, {f"{name}.prom": content for name, content in files.items()})
    return collected(TextfileCollector([folder], "gpu_up|node_memory_.+"))


def test_types_and_names_are_kept(tmp_path):
    bare = "# TYPE retries counter\nretries 7\n"
    interleaved = '# TYPE a gauge\na{i="1"} 1\nb{i="1"} 1\na{i="2"} 2\nb{i="2",j="x"} 2\n'
    scrape = read(tmp_path, a=GOOD, b=HISTOGRAM, c=bare, d=interleaved, e=GOOD.replace('"a"', '"b"'), f="")
    kinds = {family.name: family.type for family in scrape.families}
    assert (kinds["jobs"], kinds["wait"], kinds["a"]) == ("counter", "histogram", "gauge")
    assert scrape.by("queue", "jobs_total") == {"a": 3, "b": 3}
    assert scrape.by("i", "a") == scrape.by("i", "b") == {"1": 1, "2": 2}
    assert (scrape.get("retries"), scrape.get("wait_sum"), scrape.get("node_textfile_scrape_error")) == (7, 4.5, 0)
    modified = scrape.get("node_textfile_mtime_seconds", file=tmp_path / "a.prom")
    assert modified == (tmp_path / "a.prom").stat().st_mtime


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bom_and_crlf_read_like_a_clean_file(tmp_path, encoding):
    scrape = read(tmp_path, a=GOOD.replace("\n", "\r\n").encode(encoding))
    assert (scrape.families[0].type, scrape.get("jobs_total")) == ("counter", 3)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("x 1\ny one\n", "line 2 is not of the form"),
        ('x{a="1} 1\n', "line 1"),
        ("x 1,5\n", "line 1"),
        ("x 12", "no line end"),
        ("x 1 1700000000000\n", "timestamp"),
        ("x 1 # é\n".encode("latin-1"), "save the file as UTF-8"),
        ("x 1\nx 2\n", "repeats a series"),
        ('jobs_total{queue="a",empty=""} 1\n', "clashes"),
        (GOOD, "repeats a series of"),
        ("jobs 1\n", "clashes with the counter jobs_total"),
        ("x 1\ngpu_up 1\n", "own metrics"),
        ('{"my.name"} 1\n', "with a valid name"),
        pytest.param("x 1\n" * 300_000, "larger than 1 MiB", id="large"),
        pytest.param(f'x{{a="{"b" * 20000}"}} 1\n', "longer than", id="long"),
    ],
)
def test_a_bad_file_is_reported_and_costs_only_itself(tmp_path, content, words):
    scrape = read(tmp_path, a=GOOD, bad=content)
    assert scrape.effects == {Effect.PARTIAL}
    assert str(tmp_path / "bad.prom") in scrape.said
    assert words in scrape.said
    assert (scrape.get("jobs_total"), scrape.get("x"), scrape.get("node_textfile_scrape_error")) == (3, None, 1)
    assert scrape.by("file", "rigvitals_textfile_error") == {str(tmp_path / "bad.prom"): 1}


def test_a_pipe_or_a_broken_link_does_not_hang_it(tmp_path):
    os.mkfifo(tmp_path / "pipe.prom")
    (tmp_path / "link.prom").symlink_to("nowhere")
    scrape = read(tmp_path, a=GOOD)
    assert (scrape.get("jobs_total"), len(scrape.causes)) == (3, 2)


def test_changes_and_removals_are_followed(tmp_path):
    collector = TextfileCollector([tmp_path / "folder"], "gpu_up")
    assert Effect.DOWN in collected(collector).effects
    for value in (1, 22):
        write_tree(tmp_path, {"folder/a.prom": f"x {value}\n", "folder/a.prom.tmp": "junk"})
        assert collected(collector).get("x") == value
    (tmp_path / "folder/a.prom").unlink()
    assert collected(collector).names == {"node_textfile_scrape_error"}


def test_with_no_folder_there_is_no_error():
    scrape = collected(TextfileCollector(None, "gpu_up"))
    assert (scrape.get("node_textfile_scrape_error"), scrape.causes) == (0, [])


def test_folders_and_globs_are_merged_and_a_folder_that_is_named_twice_counts_once(tmp_path):
    write_tree(tmp_path, {"a/x.prom": "a 1\n", "jobs/1/x.prom": "b 1\n", "jobs/file": "", "[c]/x.prom": "c 1\n"})
    collector = TextfileCollector([tmp_path / name for name in ("a", "jobs/*", "jobs/1", "[c]")], "gpu_up")
    scrape = collected(collector)
    assert [scrape.get(name) for name in ("a", "b", "c", "node_textfile_scrape_error")] == [1, 1, 1, 0]
    write_tree(tmp_path, {"jobs/2/x.prom": "d 1\n"})
    assert collected(collector).get("d") == 1


@pytest.mark.parametrize("missing", ["none", "none*"])
def test_a_missing_folder_is_an_error_that_costs_no_other(tmp_path, missing):
    scrape = collected(TextfileCollector([write_tree(tmp_path, {"a.prom": GOOD}), tmp_path / missing], "gpu_up"))
    assert (scrape.get("jobs_total"), scrape.get("node_textfile_scrape_error")) == (3, 1)
    assert (scrape.effects, scrape.said) == ({Effect.PARTIAL}, f"{tmp_path / missing}: No such file or directory")


NAMES = st.sampled_from(["a", "a_total", "a_bucket", "a_count", "a_sum", "a_created", "b"])
TYPES = st.sampled_from(["counter", "gauge", "histogram", "summary", "untyped", "info", "junk"])
LABELS = st.sampled_from(["", '{le="1"}', '{le="+Inf"}', '{quantile="0.5"}', '{x="\\""}', '{le="x"}'])
LINES = st.builds("# TYPE {} {}\n".format, NAMES, TYPES) | st.builds(
    "{}{} {}\n".format, NAMES, LABELS, st.sampled_from(["1", "-1", "NaN", "+Inf", "0"])
)


@given(files=st.lists(st.lists(LINES, max_size=5).map("".join), min_size=2, max_size=2))
def test_no_pair_of_files_spoils_the_scrape(tmp_path_factory, files):
    scrape = read(tmp_path_factory.mktemp("prom"), a=files[0], b=files[1], c="fine 1\n")
    assert scrape.get("fine") == 1


@pytest.mark.parametrize("name", ["up", "scrape_duration_seconds", "scrape_samples_scraped", "scrape_series_added"])
def test_prometheus_own_names_are_refused_by_name(tmp_path, name):
    scrape = read(tmp_path, a=f"{name} 1\n", b="uptime 1\nscrape_jobs 2\n")
    assert f"a.prom: {name} is one of Prometheus' own" in scrape.said
    assert (scrape.get(name), scrape.get("uptime"), scrape.get("scrape_jobs")) == (None, 1, 2)


@pytest.mark.parametrize(
    "secret",
    ["hunter2 123 456", "hunter2", "hunter2 1\nhunter2 1", "hunter2 1" + "0" * 400, '{"hunter2!"} 1', "a{hunter2} 1"],
)
def test_a_link_works_and_an_error_never_quotes_what_is_behind_one(tmp_path, secret):
    write_tree(tmp_path, {"elsewhere/secret": f"{secret}\n", "elsewhere/metrics": GOOD})
    for name in ("secret", "metrics"):
        (tmp_path / f"{name}.prom").symlink_to(f"elsewhere/{name}")
    scrape = read(tmp_path)
    assert (scrape.get("jobs_total"), scrape.causes) == (3, [Cause.LEFT_OUT])
    assert "hunter2" not in scrape.said + scrape.text


def test_past_the_total_the_largest_files_are_named_and_never_parsed(tmp_path, monkeypatch):
    parsed, parse = [], textformat.parse_text
    monkeypatch.setattr(textformat, "parse_text", lambda data: parsed.append(data) or parse(data))
    flood = {f"big{n:02}.prom": "".join(f'm{n:02}{{i="{i}"}} 1\n' for i in range(55_000)) for n in range(30)}
    collector = TextfileCollector([write_tree(tmp_path, flood | {"small.prom": GOOD})], "gpu_up")
    samples, failures, *_ = [collector() for _ in range(2)][-1]
    assert len(parsed) == 2
    assert [failure.subject for failure in failures] == [str(tmp_path / name) for name in list(flood)[1:]]
    assert "past 100,000 series" in failures[0].detail
    assert {"jobs_total", "m00"} < {metric.name for metric, _, _ in samples}
    (tmp_path / "big00.prom").unlink()
    assert "m01" in {metric.name for metric, _, _ in collector().samples}


def test_the_number_of_files_is_bounded(tmp_path):
    scrape = read(tmp_path, **{f"{n:04}": f"m{n} 1\n" for n in range(2100)})
    assert (scrape.get("m1999"), scrape.get("m2000")) == (1, None)
    assert scrape.said == f"{tmp_path}/2000.prom: left out with all that sort after it, past 2,000 files"


def test_a_file_may_fill_a_gap_in_the_hosts_metrics_and_loses_only_what_a_collector_gives(serve, tmp_path):
    files = {"gap.prom": "node_hwmon_ipmi_fan_rpm 5\nnode_md_disks 2\n", "clash.prom": "node_load1 -1\nbackups 3\n"}
    folder, proc = write_tree(tmp_path / "text", files), write_tree(tmp_path / "proc", {"loadavg": "7 0 0 1/1 1\n"})
    daemon = serve("--textfile-dir", folder, "--procfs", proc, "--disable", "gpu", "--interval", "100ms")
    scrape = daemon.until(lambda scrape: scrape.get("backups"))
    assert [scrape.get(name) for name in ("node_hwmon_ipmi_fan_rpm", "node_md_disks", "node_load1")] == [5, 2, 7]
    assert list(scrape.by("file", "rigvitals_textfile_error")) == [str(folder / "clash.prom")]
    (proc / "loadavg").unlink()
    scrape = daemon.until(lambda scrape: scrape.get("node_load1") == -1)
    assert scrape.get("node_textfile_scrape_error") == 0
