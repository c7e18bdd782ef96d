"""An argparse parser whose help and errors look like those of the C++ tools."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from scaleloom._core import Error, describe_unknown_flag, suggest


def _spell(action: argparse.Action) -> str:
    if not action.option_strings:
        return f"<{action.dest}>"
    value = "" if action.nargs == 0 else f"=<{action.dest.upper()}>"
    return ", ".join(action.option_strings) + value


def _tabulate(title: str, rows: dict[str, str]) -> str:
    width = max(map(len, rows), default=0)
    lines = [f"  {name:{width}} - {help}".removesuffix(" - ") for name, help in rows.items()]
    return "\n".join([f"\n{title}:\n", *lines, ""]) if rows else ""


class Parser(argparse.ArgumentParser):
    def _get_commands(self) -> dict[str, "Parser"]:
        return next((dict(a.choices) for a in self._actions if isinstance(a.choices, dict)), {})

    def format_help(self) -> str:
        commands = {name: each.description or "" for name, each in self._get_commands().items()}
        positionals = [action for action in self._actions if not action.option_strings]
        flags = [action for action in self._actions if action.option_strings]
        return "".join(
            [
                f"OVERVIEW: {self.description}\n\n",
                f"USAGE: {' '.join([self.prog, '[options]', *map(_spell, positionals)])}\n",
                _tabulate("SUBCOMMANDS", commands),
                _tabulate("ARGUMENTS", {_spell(a): a.help for a in positionals if a.help}),
                _tabulate("OPTIONS", dict(sorted((_spell(a), a.help or "") for a in flags))),
            ]
        )

    def parse_flags(self, arguments: Sequence[str] | None) -> Any:
        flags, unknown = self.parse_known_args(arguments)
        if unknown and unknown[0].startswith("-"):
            known = self._get_commands()[flags.command]._option_string_actions
            given = unknown[0].encode(errors="backslashreplace").decode()
            raise Error(describe_unknown_flag(given, [name.lstrip("-") for name in known]))
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return flags

    def error(self, message: str) -> NoReturn:
        command = re.match(r"argument command: invalid choice: '([ -&(-~]*)'", message)
        hint = suggest(command[1], list(self._get_commands())) if command else ""
        raise Error(f"{message}; see --help{hint}")
