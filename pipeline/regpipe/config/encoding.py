"""Which encoding a config or a text table was saved in."""

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1250", "cp1251")


def detect_encoding(raw: bytes) -> str:
    if raw.isascii() and b"\0" not in raw:  # spares most runs the import
        return "utf-8"
    import chardet

    # At chardet's default limit, an accent late in a UTF-8 file is misread.
    return chardet.detect(raw, max_bytes=max(1, len(raw)), include_encodings=ENCODINGS)["encoding"] or "utf-8"
