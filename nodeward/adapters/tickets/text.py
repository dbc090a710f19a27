"""The marks by which a ticket and a comment are recognised, and untrusted text made safe."""

import hashlib
import re

from nodeward.model.tickets import TicketEvent

_GAP = "\n…\n"


def ticket_mark(key: str) -> str:
    """A digest, so that no untrusted text enters a query."""
    return f"nodeward-{_digest(key)[:20]}"


def event_mark(event: TicketEvent, purpose: str = "") -> str:
    """It begins with the ticket's mark."""
    identity = repr((event.event, float(event.at), event.news, event.body, purpose))
    return f"{ticket_mark(event.key)}-{_digest(identity)[:8]}"


def plain(text: str) -> str:
    """Printable lines that cannot pass for another ticket's mark."""
    lines = ("".join(c if c.isprintable() else " " for c in line) for line in text.splitlines())
    return re.sub(r"nodeward-(?=[0-9a-f]{20})", "nodeward ", "\n".join(lines)).strip()


def cut_line(text: str, most: int) -> str:
    """At most `most` bytes, which is within the limit however a service counts characters."""
    raw = " ".join(text.split()).encode()
    if len(raw) <= most:
        return raw.decode()
    return raw[: most - len("…".encode())].decode(errors="ignore") + "…"


def cut_middle(text: str, most: int) -> str:
    """At most `most` bytes. A ticket begins with what is wrong, and ends with what to do."""
    raw = text.encode()
    if len(raw) <= most:
        return text
    half = (most - len(_GAP.encode())) // 2
    return raw[:half].decode(errors="ignore") + _GAP + raw[-half:].decode(errors="ignore")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
