"""The table of verbs, and kubectl's ways of writing a command line."""

import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path

import click

from moorage.api.problems import did_you_mean
from moorage.api.text import printable
from moorage.kubectl.session import Session

# verb -> "module:attribute", under moorage.kubectl
VERBS = {
    "get": "get:get",
    "describe": "describe:describe",
    "events": "events:events",
    "api-resources": "resources:api_resources",
}

# The flags that may stand before a verb and whose value is the next word.
_VALUED_FLAGS = frozenset(("-n", "--namespace", "-l", "--selector", "-o", "--output", "-f", "--filename"))


class VerbGroup(click.Group):
    """Verbs that are imported when they are used, and that accept their flags before them too."""

    def __init__(self, name: str, verbs: Mapping[str, str], help: str) -> None:
        super().__init__(name, help=help, context_settings={"help_option_names": ["-h", "--help"]})
        self.verbs = verbs

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.verbs)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.verbs:
            hint = did_you_mean(cmd_name, self.verbs)
            ctx.fail(f'unknown command "{cmd_name}" for "{ctx.command_path}"' + (f"; {hint}" if hint else ""))
        module, _, attribute = self.verbs[cmd_name].partition(":")
        command: click.Command = getattr(import_module(f"moorage.kubectl.{module}"), attribute)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = 0
        while at < len(args) and args[at].startswith("-"):
            at += 2 if args[at] in _VALUED_FLAGS else 1
        if at < len(args):
            args = [args[at], *args[:at], *args[at + 1 :]]
        return super().parse_args(ctx, args or ["--help"])


def normalised(words: Sequence[str]) -> list[str]:
    """Respell what kubectl accepts and click would misread: -o=wide, and a bare --dry-run."""
    end = words.index("--") if "--" in words else len(words)
    result = []
    for word in words[:end]:
        if word == "--dry-run":
            result.append("--dry-run=client")
        elif word[:1] == "-" and word[1:2].isalpha() and word[2:3] == "=":
            result += [word[:2], word[3:]]
        else:
            result.append(word)
    return [*result, *words[end:]]


def run(words: Sequence[str], store_path: Path) -> int:
    """Carry out one command line on the stored cluster and return kubectl's exit code."""
    session = Session(store_path, sys.stdout, sys.stderr)
    root = VerbGroup("sim", VERBS, "Run kubectl's verbs on a stored, simulated cluster.")
    try:
        with root.make_context("moorage sim", normalised(words), obj=session) as context:
            root.invoke(context)
    except click.exceptions.Exit as end:
        return end.exit_code
    except click.UsageError as error:
        message = (
            f"unknown flag: {error.option_name}" if isinstance(error, click.NoSuchOption) else error.format_message()
        )
        path = error.ctx.command_path if error.ctx else "moorage sim"
        print(printable(f"error: {message}\nSee '{path} --help' for usage."), file=sys.stderr)
        return 1
    return session.exit_code
