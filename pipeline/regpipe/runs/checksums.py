"""`SHA256SUMS`, which marks a folder as an archive copy. `sha256sum -c` reads it."""

import hashlib
from pathlib import Path

FILE = "SHA256SUMS"


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def listing(digests: dict[str, str]) -> bytes:
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(digests.items())).encode()


def is_archive_copy(folder: Path) -> bool:
    return (folder / FILE).exists()


def altered_sources(folder: Path) -> list[str]:
    """The files that a report is made from, and that are missing or differ from their checksums."""
    lines = (folder / FILE).read_text("utf-8", "replace").splitlines()
    listed = {name: digest for digest, _, name in (line.partition("  ") for line in lines)}
    return [
        name
        for name, digest in listed.items()
        if name.endswith((".parquet", ".json"))
        and not ((folder / name).is_file() and sha256(folder / name) == digest)
    ]
