"""`python -m tests.slow.fuzz TARGET FOLDER [libFuzzer's flags]` fuzzes one target, and leaves its finds in FOLDER."""

import sys
from pathlib import Path

import atheris


def main(name, folder, *flags):
    with atheris.instrument_imports(include=["rigvitals"]):
        from tests.slow.fuzz_targets import TARGETS, WORDS

    corpus, work, words = Path(folder, "corpus"), Path(folder, "work"), Path(folder, "words")
    for place in (corpus, work):
        place.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[name].seeds()):
        (corpus / f"seed{number}").write_bytes(seed)
    words.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in WORDS))
    options = [f"-dict={words}", f"-artifact_prefix={folder}/", "-max_len=4096", "-print_final_stats=1", *flags]
    atheris.Setup([name, *options, str(corpus)], TARGETS[name].prepare(work))
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
