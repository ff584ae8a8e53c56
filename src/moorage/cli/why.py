"""moorage why: why there, or why Pending, and what fixes it."""

import click

from moorage.advise.why import why
from moorage.cli.options import output_option, source_options
from moorage.cli.output import finish, show, warn
from moorage.render.text import Page
from moorage.source import Source


@click.command("why")
@source_options()
@click.option("--alone", is_flag=True, help="Judge each pending pod by itself, against the input as given.")
@click.option("--fixes/--no-fixes", default=True, help="Whether to search for fixes.")
@output_option()
def command(source: Source, alone: bool, fixes: bool, output: str) -> None:
    """Explain a placement, or why a pod is Pending and what fixes it."""
    answer = why(source.load(), alone=alone, fixes=fixes)
    warn(answer.warnings)
    show(answer, output, Page)
    finish(answer.outcome)
