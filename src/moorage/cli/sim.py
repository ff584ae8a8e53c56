"""moorage sim: kubectl's verbs on a stored, simulated cluster."""

import click


# The verbs read their own command line, since its errors and exit codes are kubectl's.
@click.command(
    "sim", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}, add_help_option=False
)
@click.argument("words", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def command(context: click.Context, words: tuple[str, ...]) -> None:
    """Run kubectl's verbs on a stored, simulated cluster."""
    from moorage.kubectl.verbs import run

    context.exit(run(words, {"init": "moorage.cli.sim_init:init"}))
