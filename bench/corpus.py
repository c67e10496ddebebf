"""Calibration and held-out text, cut from Debian's fortunes, python3.11-doc and libpython3.11-stdlib."""

import re
from pathlib import Path

FORTUNES = Path("/usr/share/games/fortunes")
MANUAL = Path("/usr/share/doc/python3.11/html/_sources")
LIBRARY = Path("/usr/lib/python3.11")
HELD_OUT_KINDS = ("prose", "code", "chat")


def prose(*names: str) -> str:
    return "".join((FORTUNES / name).read_text() for name in names).replace("\n%\n", "\n\n")


def code(*names: str) -> str:
    return "".join((LIBRARY / name).read_text()[6000:] for name in names)


def chat(*names: str) -> str:
    """Python's FAQ as ChatML turns: each heading is a question and its section the answer."""
    text = "".join((MANUAL / "faq" / f"{name}.rst.txt").read_text() for name in names)
    parts = re.split(r"\n(.+\?)\n-{4,}\n", text)
    return "".join(
        f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n{answer.strip()}<|im_end|>\n"
        for question, answer in zip(parts[1::2], parts[2::2], strict=True)
    )


def write_texts(folder: Path) -> None:
    """Writes calibration.txt and one file for each held-out kind. No source is in both."""
    tutorial = (MANUAL / "tutorial/classes.rst.txt").read_text()
    texts = {
        "calibration": prose("science")[:30000]
        + tutorial[:15000]
        + code("shutil.py")[:15000]
        + chat("library")[:15000],
        "prose": prose("literature", "wisdom"),
        "code": code("argparse.py", "tarfile.py"),
        "chat": chat("design", "general"),
    }
    for name, text in texts.items():
        (folder / f"{name}.txt").write_text(text[:80000])
