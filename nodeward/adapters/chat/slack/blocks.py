"""Cards and sentences as Block Kit, within Slack's limits.

Slack makes a link or a mention of `<...>`, and of bare URLs and @names unless it is told not to.
So all text is escaped and marked verbatim. Backticks then still give code, and nothing more.
"""

import html
import json
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any
from urllib.parse import quote

from nodeward.views.chat import Button, Card
from nodeward.views.models import Chapter

Block = dict[str, Any]

_SECTION = 3000
# In bytes of JSON. Slack documents no total, and refuses near 13,000 characters.
_TOTAL = 12_000
_LINE, _FALLBACK, _URL = 500, 1000, 2000
_MOST_FACTS, _MOST_CHAPTERS = 20, 12


def card_message(card: Card, *, has_admins: bool) -> dict[str, Any]:
    # The longest parts are shortened first, and the title and the buttons never.
    room = _SECTION
    while _size(blocks := _card(card, room, has_admins)) > _TOTAL and room > 100:
        room = room * 4 // 5
    return _message(_escape(f"{card.title}: {card.summary}", _FALLBACK), blocks)


def text_message(text: str, mention: Sequence[str] = ()) -> dict[str, Any]:
    """`mention` holds the IDs of users and user groups."""
    blocks, fallback = [_section(_paragraph(text, _SECTION))], _escape(text, _FALLBACK)
    if mention:
        names = [f"<!subteam^{name}>" if name[0] == "S" else f"<@{name}>" for name in mention]
        called = " ".join(_first(names, len(names), _SECTION))
        blocks, fallback = [*blocks, _section(called)], f"{fallback} {called}"
    return _message(fallback, blocks)


def _message(fallback: str, blocks: list[Block]) -> dict[str, Any]:
    return {"text": fallback or "…", "blocks": blocks, "parse": "none"}


def _card(card: Card, room: int, has_admins: bool) -> list[Block]:
    ample = min(2 * room, _SECTION)
    blocks: list[Block] = [{"type": "header", "text": _plain(card.title, 150)}]
    if card.summary.strip():
        blocks.append(_section(_paragraph(card.summary, ample)))
    blocks += _facts(card.facts, ample)
    # Above the chapters, so that a phone shows them without scrolling past a list of jobs.
    blocks += _buttons(card.buttons, has_admins)
    chapters = [chapter for chapter in card.chapters if chapter.lines]
    blocks += [_chapter(chapter, room) for chapter in chapters[:_MOST_CHAPTERS]]
    if left_out := chapters[_MOST_CHAPTERS:]:
        blocks.append(_section(_more(sum(len(chapter.lines) for chapter in left_out))))
    if card.links:
        links = (_link(label, url) for label, url in card.links.items())
        footer = " · ".join(_first(links, len(card.links), ample))
        blocks.append({"type": "context", "elements": [_mrkdwn(footer)]})
    return blocks


def _facts(facts: dict[str, str], room: int) -> list[Block]:
    most = min(_LINE, room // 4)
    texts = (f"*{_escape(name, 60)}*\n{_escape(value, most)}" for name, value in facts.items())
    fields = [_mrkdwn(text) for text in _first(islice(texts, _MOST_FACTS), len(facts), room)]
    return [{"type": "section", "fields": fields[n : n + 10]} for n in range(0, len(fields), 10)]


def _chapter(chapter: Chapter, room: int) -> Block:
    heading = f"*{_escape(chapter.heading, min(150, room // 3))}*"
    lines = (f"• {_escape(line, min(_LINE, room // 2))}" for line in chapter.lines)
    shown = _first(lines, len(chapter.lines), room - _width(heading) - 1)
    return _section("\n".join([heading, *shown]))


def _buttons(buttons: list[Button], has_admins: bool) -> list[Block]:
    """Slack shows every reader the same buttons, so a note says which ones need an admin."""
    blocks: list[Block] = []
    if shown := [_button(button) for button in buttons if has_admins or not button.for_admins]:
        blocks.append({"type": "actions", "elements": shown})
    if labels := " or ".join(button.label for button in buttons if button.for_admins):
        note = (
            f"Only the admins in `slack.admins` can press {labels}."
            if has_admins
            else f"There is no {labels} button, because `slack.admins` lists nobody. "
            "An admin can use the command or the fleet page."
        )
        blocks.append({"type": "context", "elements": [_mrkdwn(_escape(note, _LINE))]})
    return blocks


def _button(button: Button) -> Block:
    style = {} if button.style == "plain" else {"style": button.style}
    element: Block = {
        "type": "button",
        "text": _plain(button.label, 75),
        "action_id": button.action,
        "value": button.value,
        **style,
    }
    if button.confirm:
        element["confirm"] = {
            "title": _plain(button.label, 100),
            "text": _plain(button.confirm, 300),
            "confirm": _plain(button.label, 30),
            "deny": _plain("Go back", 30),
            **style,
        }
    return element


def _link(label: str, url: str) -> str:
    target = quote(url, safe="%/:?#[]@!$&'()*+,;=", errors="replace").replace("&", "&amp;")
    # Other targets, such as !channel, are commands to Slack. A cut URL would lead elsewhere.
    if not target.lower().startswith(("http://", "https://")) or len(target) > _URL:
        return _escape(label, 75)
    return f"<{target}|{_escape(label, 75)}>"


def _paragraph(text: str, room: int) -> str:
    lines = text.strip().splitlines()
    return "\n".join(_first((_escape(line, room - 30) for line in lines), len(lines), room))


def _first(items: Iterable[str], total: int, room: int) -> list[str]:
    """As many as fit in `room` with a separator each, and then a count of the rest."""
    kept = []
    room -= len(_more(total))
    for item in items:
        room -= _width(item) + len(" · ")
        if room < 0:
            break
        kept.append(item)
    return kept if len(kept) == total else [*kept, _more(total - len(kept))]


def _more(count: int) -> str:
    return f"and {count} more"


def _escape(text: str, most: int) -> str:
    """One line that Slack shows as it is, at most `most` long once it is escaped."""
    line = text.strip()[: most + 1]
    if not line.isprintable():
        line = "".join(c if c.isprintable() else " " for c in line)
    line = html.escape(line, quote=False)
    if _width(line) <= most:
        return line.strip()
    cut = line.encode("utf-16-le")[: 2 * (most - 1)].decode("utf-16-le", errors="ignore")
    return re.sub(r"&[a-z]*$", "", cut) + "…"


def _width(text: str) -> int:
    # An emoji may count as two characters.
    return len(text.encode("utf-16-le")) // 2


def _size(blocks: list[Block]) -> int:
    return len(json.dumps(blocks, ensure_ascii=False).encode(errors="replace"))


def _section(text: str) -> Block:
    return {"type": "section", "text": _mrkdwn(text)}


def _mrkdwn(text: str) -> Block:
    # Slack refuses empty text.
    return {"type": "mrkdwn", "text": text.strip() or "…", "verbatim": True}


def _plain(text: str, most: int) -> Block:
    return {"type": "plain_text", "text": _escape(text, most) or "…", "emoji": False}
