"""Decodes the files that people save."""

import charset_normalizer


def decode(raw: bytes) -> str | None:
    """The text, or None if it is neither UTF-8 nor UTF-16. A code page would be a guess."""
    match = charset_normalizer.from_bytes(raw, cp_isolation=["utf_8", "utf_16"], threshold=1).best()
    # Files that were joined with `cat` have a BOM at each seam.
    return None if match is None else str(match).replace("\ufeff", "")
