"""Decodes the files that people save."""

from contextlib import suppress


def decode(raw: bytes) -> str | None:
    """The text, or None if it is neither UTF-8 nor UTF-16. A code page would be a guess."""
    # Every command reads the config, and the library is slow to load.
    if b"\0" not in raw:
        with suppress(UnicodeDecodeError):
            return _without_boms(raw.decode())
    import charset_normalizer  # noqa: PLC0415

    match = charset_normalizer.from_bytes(raw, cp_isolation=["utf_8", "utf_16"], threshold=1).best()
    return None if match is None else _without_boms(str(match))


def _without_boms(text: str) -> str:
    """Files that were joined with `cat` have one at each seam."""
    return text.replace("\ufeff", "")
