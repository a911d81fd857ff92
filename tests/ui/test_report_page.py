import json

from tests.support.programs import rigvitals

TRAP = "</script><img src=x onerror=alert(1)>"


def test_the_page_of_a_report_stands_alone_and_keeps_names_as_text(tmp_path, visit):
    rows = [{"type": "header", "format": "rigvitals-recording", "version": 1, "elapsed_seconds": 0, "command": TRAP}]
    for second in range(20):
        sample = {"cpu_seconds": second, "memory_bytes": 2**30 + second, "pid": 1, "process": TRAP}
        rows.append({"type": "gpu", "elapsed_seconds": second, "gpu": 0, "name": TRAP, "power_watts": 250})
        rows.append({"type": "sample", "elapsed_seconds": second} | sample)
    (tmp_path / "run.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert rigvitals("report", "run.jsonl", "--html", "run.html", cwd=tmp_path).returncode == 0
    page = visit((tmp_path / "run.html").as_uri())
    assert page.locator("h1").inner_text() == TRAP
    assert "4750 J at 250 W" in page.locator("main").inner_text()
    assert page.locator("figure:has(canvas) figcaption").all_inner_texts() == ["Memory", "CPU", "GPU power"]
    assert (page.locator("img").count(), len(page.asked)) == (0, 1)
