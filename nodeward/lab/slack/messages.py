"""Messages as a reader sees them, and what Slack would refuse in them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


class RefusalError(Exception):
    """Slack's `ok: false`."""

    def __init__(self, code: str, **details: str) -> None:
        super().__init__(" ".join([code, *details.values()]))
        self.answer = {"ok": False, "error": code, **details}


@dataclass(frozen=True)
class Button:
    """A snapshot, so a test can click it after its message has changed."""

    message_ts: str
    action: str
    label: str
    value: str
    style: str
    confirm: str


@dataclass
class Message:
    ts: str
    # The arguments of the call that last wrote it.
    sent: Json
    thread_ts: str | None = None
    replies: list["Message"] = field(default_factory=list)
    updates: int = 0

    @property
    def blocks(self) -> list[Json]:
        return self.sent.get("blocks") or []

    @property
    def is_broadcast(self) -> bool:
        return bool(self.sent.get("reply_broadcast"))

    @property
    def user(self) -> str:
        """The only user who sees the message, if it is ephemeral."""
        return str(self.sent.get("user", ""))

    @property
    def text(self) -> str:
        texts = [text["text"] for text in _texts(self.blocks)] or [self.sent.get("text", "")]
        return _unescape(re.sub(r"<https?:[^|>]*\|([^>]*)>", r"\1", "\n".join(texts)))

    @property
    def buttons(self) -> dict[str, Button]:
        return {
            element["action_id"]: Button(
                self.ts,
                element["action_id"],
                _unescape(element["text"]["text"]),
                element.get("value", ""),
                element.get("style", "plain"),
                _unescape(element["confirm"]["text"]["text"]) if "confirm" in element else "",
            )
            for block in self.blocks
            if block["type"] == "actions"
            for element in block["elements"]
        }

    @property
    def pings(self) -> list[str]:
        """The IDs, and the keywords such as `channel`, that Slack would notify."""
        return self._find(r"<(?:@|!subteam\^|!(?!date))(\w+)", r"(?<![\w<])@(\w+)")

    @property
    def links(self) -> list[str]:
        found = self._find(r"<([a-z]+:[^|>]+)", r"(?<!<)\b(https?://[^\s|>]+)")
        return [_unescape(url) for url in found]

    def _find(self, marked: str, bare: str) -> list[str]:
        texts = [(self.sent.get("text", ""), self.sent.get("parse") == "none")]
        texts += [
            (t["text"], t.get("verbatim")) for t in _texts(self.blocks) if t["type"] == "mrkdwn"
        ]
        found = []
        for text, is_verbatim in texts:
            found += re.findall(marked, text) + ([] if is_verbatim else re.findall(bare, text))
        return list(dict.fromkeys(found))


def _texts(given: object) -> Iterator[Json]:
    if isinstance(given, list):
        for item in given:
            yield from _texts(item)
    elif isinstance(given, dict) and given.get("type") in ("mrkdwn", "plain_text"):
        yield given
    elif isinstance(given, dict):
        yield from _texts([given.get(key) for key in ("text", "fields", "elements")])


def _unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def check_limits(sent: Json) -> None:
    blocks = sent.get("blocks") or []
    if not blocks and not sent.get("text"):
        raise RefusalError("no_text")
    if len(sent.get("text", "")) > 4000:
        raise RefusalError("msg_too_long")
    try:
        _count("blocks", blocks, 50, least=0)
        for block in blocks:
            _check_block(block)
    except (KeyError, TypeError, AttributeError) as error:
        raise RefusalError("invalid_blocks", detail=repr(error)) from None
    if len(json.dumps(blocks, ensure_ascii=False)) > 13_000:
        raise RefusalError("msg_blocks_too_long")


def _check_block(block: Json) -> None:
    _count("block_id", block.get("block_id", ""), 255, least=0)
    match block["type"]:
        case "header":
            _check_text("header", block["text"], 150, plain=True)
        case "section":
            if "text" in block or "fields" not in block:
                _check_text("section", block["text"], 3000)
            if "fields" in block:
                _count("fields", block["fields"], 10)
                for text in block["fields"]:
                    _check_text("field", text, 2000)
        case "context":
            _count("context elements", block["elements"], 10)
            for text in block["elements"]:
                _check_text("context", text, 3000)
        case "actions":
            _count("actions", block["elements"], 25)
            for button in block["elements"]:
                _check_button(button)
            ids = [button["action_id"] for button in block["elements"]]
            _require(len(set(ids)) == len(ids), "an action_id comes twice")
        case other:
            _require(other == "divider", f"the stand-in knows no {other} block")


def _check_button(button: Json) -> None:
    _require(button["type"] == "button", "the stand-in knows only buttons")
    _require(button.get("style") in (None, "primary", "danger"), "unknown style")
    _check_text("button", button["text"], 75, plain=True)
    _count("action_id", button["action_id"], 255)
    if "value" in button:
        _count("value", button["value"], 2000)
    if "confirm" in button:
        for key, most in {"title": 100, "text": 300, "confirm": 30, "deny": 30}.items():
            _check_text(f"dialog {key}", button["confirm"][key], most, plain=key != "text")


def _check_text(what: str, text: Json, most: int, *, plain: bool = False) -> None:
    kind = text["type"]
    _require(kind == "plain_text" or (kind == "mrkdwn" and not plain), f"{what} cannot be {kind}")
    extra = "emoji" if kind == "plain_text" else "verbatim"
    _require(set(text) <= {"type", "text", extra}, f"{what} has an unknown key")
    _count(what, text["text"], most)


def _count(what: str, items: str | list[Any], most: int, least: int = 1) -> None:
    _require(least <= len(items) <= most, f"{what}: {len(items)} is not from {least} to {most}")


def _require(condition: bool, detail: str) -> None:
    if not condition:
        raise RefusalError("invalid_blocks", detail=detail)
