"""One run as it was read, from one file or from those of its ranks."""

from collections.abc import Sequence
from dataclasses import dataclass

from rigvitals.recording.gpu_summary import is_billed
from rigvitals.recording.rows import Row
from rigvitals.recording.summary import Summary


@dataclass(frozen=True)
class Run:
    name: str  # as the user gave it
    files: Sequence[str]  # the empty ones too
    summaries: Sequence[Summary]
    parts: Sequence[Row]  # the result of each summary
    result: Row  # the parts, merged
    warnings: Sequence[str] = ()  # all that standard error was told of these files

    @property
    def scopes(self) -> set[str]:
        return {summary.header.get("scope", "command") for summary in self.summaries}

    @property
    def gpus(self) -> list[Row]:
        """The GPUs that the run used, or may have used."""
        return [gpu for gpu in self.result["gpus"] if is_billed(gpu)]
