"""A summary in words."""

import signal
from collections.abc import Iterator

from rigvitals import units
from rigvitals.errors import printable
from rigvitals.recording.advice import NAMES_THE_LINE
from rigvitals.recording.memory_advice import growth_words
from rigvitals.recording.rows import Row
from rigvitals.recording.summary import Summary, is_near_the_limit
from rigvitals.recording.where import places

_CLIMB_STEPS = 6
_PATTERNS = {
    "steady": "it settled, and stayed there",
    "spike": "its peak was brief, and far above what it usually holds",
    "sawtooth": "it rises and falls back, again and again",
}
_USE = {
    True: "",
    False: "the job never used it, so this energy is not the job's",
    None: "cannot tell if the job used it",
}


def verdict(result: Row, summary: Summary | None, running: bool = False) -> list[tuple[str, str]]:
    """Topics and sentences. `summary` supplies the climb of a job that ran out of memory."""
    lines = [("time", _time(result, running))]
    if result["peak_memory_bytes"] is not None:
        lines.append(("memory", _memory(result)))
    if result["memory_pattern"]:
        lines.append(("pattern", _pattern(result)))
    last, limit = result["last_memory_bytes"], result["memory_limit_bytes"]
    unwarned = not result["complete"] and result["sigterm_at_seconds"] is None
    suspect = unwarned and is_near_the_limit(last, limit)
    if result["killed_for_memory"] or suspect:
        said = (
            "killed for memory (OOM)"
            if result["killed_for_memory"]
            else "probably killed for memory, with the recorder; a job that is cancelled or out of time can end so too"
        )
        lines += [("killed", said), *(("climb", step) for step in _climb(summary, limit))]
    elif result["oom_kills"]:
        lines.append(
            ("note", f"processes in its cgroup that were killed for memory meanwhile: {result['oom_kills']:.0f}")
        )
    if result["cpu_cores"] is not None:
        available = f" of {result['cpu_limit_cores']:g}" if result["cpu_limit_cores"] else ""
        lines.append(
            (
                "cpu",
                f"{result['cpu_cores']:.2f} cores{available} on average, {units.span(result['cpu_seconds'])} in all",
            )
        )
    of_a_job = result["peak_memory_process"] or result["command"] or result["waiting_ratio"] is not None
    lines += [(f"gpu {gpu['index']}", _gpu(gpu, "parts" in result, bool(of_a_job))) for gpu in result["gpus"]]
    lines += [("missing", words) for words in result["warnings"]]
    lines += [("phase", _phase(phase)) for phase in result["phases"][:12]]
    lines += [("thread", _thread(thread)) for thread in result["threads"][:5] if thread["cycles"]]
    lines += [("part", _part(part)) for part in result.get("parts", ())]
    lines += places.in_words(result["where"])
    share = result["bottleneck_shares"].get(result["bottleneck"], 1)
    lasting = f" ({units.percent(share)} of the time)" if share < 0.95 and not result["killed_for_memory"] else ""
    lines.append(("bottleneck", f"{result['bottleneck']}{lasting}: {result['evidence']}"))
    # A job that leaks but is otherwise idle has one thing to mend.
    needless = result["memory_advice"] and result["bottleneck"] in ("idle", "unknown") and not result["warnings"]
    found = {place["what"] for place in result["where"]}
    advice = [_pointing(result["memory_advice"], "memory" in found)] if result["memory_advice"] else []
    if not needless and result["advice"] != result["memory_advice"]:
        advice.append(_pointing(result["advice"], bool(found - {"memory"})))
    return lines + [("try", words) for words in advice]


def topic_name(topic: str) -> str:
    """Return a topic of the verdict as it is written outside the terminal."""
    return topic.upper() if topic.partition(" ")[0] in ("cpu", "gpu") else topic


def _pointing(advice: str, has_lines: bool) -> str:
    return advice.replace(NAMES_THE_LINE, "see the lines above") if has_lines else advice


def as_text(result: Row, summary: Summary | None, running: bool = False) -> str:
    lines = [f"  {topic:<11}{printable(words)}" for topic, words in verdict(result, summary, running)]
    return "\n".join([f"rigvitals: {printable(title(result))}", *lines])


def title(result: Row) -> str:
    return " on ".join(filter(None, (result["command"], result["host"]))) or "GPU log"


def _time(result: Row, running: bool = False) -> str:
    status, ending = result["exit_status"], ""
    if running:
        ending = ", and it is still running"
    elif not result["complete"]:
        ending = ", and then the recording breaks off"
    elif status is not None:
        cause = signal.strsignal(int(status) - 128) if 128 < status < 160 else None
        ending = f", exit status {status:.0f}" + (f" ({cause})" if cause else "")
    told = "" if (at_s := result["sigterm_at_seconds"]) is None else f", SIGTERM at {units.span(at_s)}"
    return units.span(result["duration_seconds"]) + told + ending


def _memory(result: Row) -> str:
    peak, limit, process = result["peak_memory_bytes"], result["memory_limit_bytes"], result["peak_memory_process"]
    words = f"peak {units.size(peak)}" + (f" of {units.size(limit)} ({units.percent(peak / limit)})" if limit else "")
    at_s = result["peak_memory_at_seconds"]
    words += ", between two samples" if at_s is None else f" at {units.span(at_s)}"
    words += f" in {result['peak_memory_phase']}" if result["peak_memory_phase"] else ""
    return words + (f", most of all in {process['name']} (pid {process['pid']:.0f})" if process else "")


def _pattern(result: Row) -> str:
    if result["memory_pattern"] != "leak":
        return f"{result['memory_pattern']}: {_PATTERNS[result['memory_pattern']]}"
    growth = growth_words(result["memory_growth_bytes_per_second"], result["growing_pid"], result["growing_process"])
    left_s = result["seconds_to_memory_limit"]
    return f"leak: {growth}" + ("" if left_s is None else f"; it would reach the limit in {units.span(left_s)} more")


def _part(part: Row) -> str:
    name = part["host"] if part["rank"] is None else f"rank {part['rank']:.0f} on {part['host']}"
    return f"{name}: {_time(part)}, peak {units.size(part['peak_memory_bytes'])}, {part['bottleneck']}"


def _phase(phase: Row) -> str:
    figures = [units.span(phase["duration_seconds"]), f"peak {units.size(phase['peak_memory_bytes'])}"]
    figures += [] if phase["energy_joules"] is None else [units.energy(phase["energy_joules"])]
    return f"{phase['name']}: {', '.join(figures)}; {phase['bottleneck']}: {phase['evidence']}"


def _gpu(gpu: Row, with_host: bool, of_a_job: bool) -> str:
    words = [f"{units.percent(gpu['utilization_ratio'])} busy"] if gpu["utilization_ratio"] is not None else []
    if gpu["peak_memory_bytes"] is not None:
        whole = f" of {units.size(gpu['memory_total_bytes'])}" if gpu["memory_total_bytes"] else ""
        words.append(f"peak {units.size(gpu['peak_memory_bytes'])}{whole}")
    if gpu["energy_joules"] is not None:
        words.append(f"{units.energy(gpu['energy_joules'])} at {units.amount(gpu['mean_power_watts'], 'W')}")
    about = [gpu["name"], gpu["host"] if with_host else ""]
    about.append(_USE[gpu["used_by_job"]] if of_a_job else "")
    about.append("others used it: the figures are the whole card's" if gpu["shared"] else "")
    return (", ".join(words) or "no readings") + (f" ({'; '.join(filter(None, about))})" if any(about) else "")


def _thread(thread: Row) -> str:
    misses = "" if thread["cache_misses"] is None else f", {thread['cache_misses']:.3g} cache misses"
    return f"{thread['name']} ({thread['thread']}): {thread['cycles']:.3g} cycles{misses}"


def _climb(summary: Summary | None, limit: float | None) -> Iterator[str]:
    points = list(summary.curves["memory_bytes"].highest().items()) if summary else []
    if not points:
        return
    top = max(range(len(points)), key=lambda index: points[index][1])
    for index in sorted({round(top * step / (_CLIMB_STEPS - 1)) for step in range(_CLIMB_STEPS)}):
        time_s, used = points[index]
        filled = max(0, min(30, round(30 * used / (limit or points[top][1] or 1))))
        yield f"{units.span(time_s):>8} |{'#' * filled:<30}| {units.size(used)}"
