"""moorage plan: where pods will land."""

import click

from moorage.advise.plan import plan
from moorage.cli.options import output_option, source_options
from moorage.cli.output import finish, progress_bar, show, warn
from moorage.render.plan import plan_page
from moorage.source import Source


@click.command("plan")
@source_options()
@output_option("wide", "html")
def command(source: Source, output: str) -> None:
    """Show where pods will land, and what stays Pending.

    \b
    moorage plan --nodes 3x4cpu,16Gi -f app.yaml
    moorage plan -f dump.json -f changed.yaml
    """
    simulation = source.load()
    report = None
    if output == "html":
        from moorage.render.html.report import PlanReport

        report = PlanReport(simulation)
    with progress_bar("Placing pods") as progress:
        answer = plan(simulation, progress)
        html = report.render(answer, progress) if report else ""
    warn(answer.warnings)
    show(answer, output, lambda: plan_page(answer, wide=output == "wide"), html=lambda: html)
    finish(answer.outcome)
