"""Broad text for an imatrix, and five kinds of held-out text, cut from Debian's packages."""

import gzip
import re
from pathlib import Path

FORTUNES = Path("/usr/share/games/fortunes")
MANUAL = Path("/usr/share/doc/python3.11/html/_sources")
LIBRARY = Path("/usr/lib/python3.11")
NOVEL = Path("/usr/share/gocode/src/github.com/klauspost/compress/testdata/Mark.Twain-Tom.Sawyer.txt")
GIT_MANUAL = Path("/usr/share/doc/git-doc/user-manual.txt")
DEBIAN_REFERENCE = Path("/usr/share/debian-reference")
HELD_OUT_KINDS = ("literary", "technical", "code", "chat", "german")
HELD_OUT_CHARACTERS = 80000


def quotations(*names: str) -> str:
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


def translated_manual(language: str) -> str:
    """From the preface on, without the indentation."""
    text = gzip.decompress((DEBIAN_REFERENCE / f"debian-reference.{language}.txt.gz").read_bytes()).decode()
    return re.sub(r"[ \xa0]+", " ", text[text.rindex("\n1.1.1.") :])


def broad_text() -> str:
    return "".join(
        (
            quotations("science")[:10000],
            quotations("literature")[:10000],
            (MANUAL / "tutorial/classes.rst.txt").read_text()[:12000],
            code("shutil.py")[:12000],
            chat("library")[:12000],
            translated_manual("de")[:5000],
            translated_manual("fr")[:3000],
            quotations("es/vida.fortunes")[:3000],
            translated_manual("ja")[:1000],
        )
    )


def write_texts(folder: Path) -> None:
    """Writes calibration.txt and one file for each held-out kind. No document is in both."""
    held_out = {
        "literary": NOVEL.read_text()[40000:],
        "technical": GIT_MANUAL.read_text()[20000:],
        "code": code("argparse.py", "tarfile.py"),
        "chat": chat("design", "general"),
        "german": quotations("de/anekdoten", "de/witze"),
    }
    (folder / "calibration.txt").write_text(broad_text())
    for name, text in held_out.items():
        (folder / f"{name}.txt").write_text(text[:HELD_OUT_CHARACTERS])
