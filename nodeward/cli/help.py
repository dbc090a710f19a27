"""Help that shows no type after a flag that takes no value."""

from typing import Any

from typer.core import TyperGroup, TyperOption


class Commands(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_flag_types(self, ctx)
        super().format_help(ctx, formatter)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if command := super().get_command(ctx, cmd_name):
            _hide_flag_types(command, ctx)
        return command


def _hide_flag_types(command: Any, ctx: Any) -> None:
    for option in command.get_params(ctx):
        if isinstance(option, TyperOption) and option.is_flag:
            option.metavar = ""
