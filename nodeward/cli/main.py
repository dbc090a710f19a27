"""Runs a command, and reports its error. What this imports, every command waits for."""

import gc
import json
import os
import sys

import typer

from nodeward.cli import shortcut
from nodeward.cli.replies import kind_of
from nodeward.errors import NodewardError


def main() -> None:
    as_json = "--json" in sys.argv
    try:
        sys.exit(_run(as_json=as_json))
    except typer.Exit as ending:
        sys.exit(int(ending.exit_code))
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain when it flushes at its exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except typer.Abort:
        kind, code, message = "failed", 1, "Cancelled."
    except typer.TyperException as error:
        kind, code, message = "usage", 2, error.format_message()
    except NodewardError as error:
        (kind, code), message = kind_of(error), str(error)
    if as_json:
        typer.echo(json.dumps({"error": kind, "message": message}, indent=2))
    # A pipe into jq would hide it from a person.
    if not as_json or (sys.stderr.isatty() and not sys.stdout.isatty()):
        typer.echo(f"nodeward: {message}", err=True)
    sys.exit(code)


def _run(*, as_json: bool) -> int | None:
    if command := shortcut.find(sys.argv[1:]):
        # The process is short, and collecting what it has imported would be a tenth of its time.
        gc.freeze()
        return command()
    from nodeward.cli.commands import app

    # In standalone mode, Typer itself prints what is wrong with the command line.
    code: int | None = app(prog_name="nodeward", standalone_mode=not as_json)
    return code
