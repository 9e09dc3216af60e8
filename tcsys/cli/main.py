"""The `tcsys` command."""

import io
import sys
from typing import Annotated

import typer

from tcsys.cli import campaign, cluster, cubes, learning, results, studies, tables
from tcsys.cli.common import group
from tcsys.core.console import say
from tcsys.core.errors import UserError
from tcsys.core.versions import VERSION

app = group(
    "Typhoon track research: WRF hindcast campaigns, learned track models, and the tables that compare them."
)
app.add_typer(studies.commands)
app.add_typer(cluster.commands)
app.add_typer(tables.commands)
app.add_typer(cubes.commands)
app.add_typer(learning.commands)
app.add_typer(results.commands)
app.add_typer(campaign.commands, name="campaign")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"tcsys {VERSION}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Tables are UTF-8 whatever the job's locale.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(prog_name="tcsys")
    except (UserError, OSError) as error:
        say(f"error: {error}")
        sys.exit(1)
    except MemoryError:
        say(
            "error: out of memory. Give the command fewer files, or more memory: "
            "a login node may limit it (see `ulimit -v`), and a job asks for it with --mem"
        )
        sys.exit(1)
