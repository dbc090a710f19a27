"""The ResourceManager's list of excluded hosts, which other people edit too.

nodeward owns one line for each host that it holds, with the marks as the line's comment. After
the release, a comment keeps its time for a day. Every other line of the file stays as it is.
"""

import re
import time
from dataclasses import dataclass

from nodeward.adapters.schedulers.batch.marks import Marks, read_marks
from nodeward.adapters.schedulers.batch.shell import Shell
from nodeward.errors import ServiceError
from nodeward.model.fields import DAY

_OURS = re.compile(r"(# )?([^\s#]+) # nodeward: (\{.*\})\s*")
# Takes the lines in $2 out of the file $1, adds the line $3, and swaps the file in one step. The
# last checksum is for editors that take no lock.
_EDIT = """
set -e
file=$(readlink -f "$1")
before=$(cksum < "$file")
cp -p "$file" "$file.new"
grep -avxF -e "$2" "$file" > "$file.new" || [ $? = 1 ]
printf '%s\\n' "$3" >> "$file.new"
[ "$(cksum < "$file")" = "$before" ] || { echo somebody else is editing it >&2; exit 1; }
mv "$file.new" "$file"
"""
_NO_LINE = "# nodeward: no line"


@dataclass(frozen=True, slots=True)
class Entry:
    marks: Marks
    # False once its release has begun: the whole line is then a comment.
    excludes: bool = True
    # Why the marks cannot be read.
    problem: str = ""


@dataclass(frozen=True, slots=True)
class Exclusions:
    ours: dict[str, Entry]
    theirs: set[str]
    released_at: dict[str, int]


class ExcludeFile:
    def __init__(self, shell: Shell, path: str) -> None:
        self._shell, self._path = shell, path

    async def read(self) -> Exclusions:
        found = Exclusions({}, set(), {})
        for line in (await self._text()).split("\n"):
            if (ours := _ours(line)) and ours[1].marks.released_at:
                found.released_at[ours[0]] = ours[1].marks.released_at
            elif ours:
                found.ours[ours[0]] = ours[1]
            else:
                found.theirs.update(re.split(r"(?:^|\s)#", line)[0].lower().split())
        return found

    async def put(self, host: str, entry: Entry) -> None:
        """Write our line for this host, and remove those of old releases."""
        lines = (await self._text()).split("\n")
        old = [
            line
            for line in lines
            if (ours := _ours(line))
            and (ours[0] == host or 0 < ours[1].marks.released_at < time.time() - DAY)
        ]
        new = f"{'' if entry.excludes else '# '}{host} # nodeward: {entry.marks}"
        # The lock has its own timeout, or a write over SSH could land long after ours.
        lock = ("flock", "--timeout", "5", "--verbose", f"{self._path}.lock")
        edit = ("sh", "-c", _EDIT, "sh", self._path, "\n".join(old) or _NO_LINE, new)
        if (ended := await self._shell.run(*lock, *edit)).status:
            raise ServiceError(f"{self._path} was not changed: {ended.said}")

    async def check(self) -> list[str]:
        await self._text()
        writable = 'command -v flock && [ -w "$(dirname "$(readlink -f "$1")")" ]'
        if (await self._shell.run("sh", "-c", writable, "sh", self._path)).status:
            return [f"{self._path} cannot be replaced: that needs flock, and a writable folder"]
        return []

    async def _text(self) -> str:
        return await self._shell.ask("cat", self._path)


def _ours(line: str) -> tuple[str, Entry] | None:
    if not (found := _OURS.fullmatch(line)):
        return None
    marks, problem = read_marks(found[3])
    return (found[2], Entry(marks, not found[1], problem)) if marks != Marks() or problem else None
