"""The command line: arguments, messages and exit codes. Each command imports only what it needs."""

import io
import os
import signal
import sys
from typing import Annotated

import typer

import writerbench
from writerbench.cli import (
    dataset_commands,
    evaluation_commands,
    leaderboard_commands,
    result_commands,
    search_commands,
)
from writerbench.cli.base_command import Command, EvaluationCommand

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run", cls=EvaluationCommand)(evaluation_commands.run_methods)
app.command("score", cls=EvaluationCommand)(evaluation_commands.score_file)
app.command("embed", cls=Command)(evaluation_commands.embed_pages)
app.command("table", cls=Command)(result_commands.print_tables)
app.command("compare", cls=Command)(result_commands.compare_methods)
app.command("check", cls=Command)(result_commands.check_results)
app.command("search", cls=Command)(search_commands.search_pages)
app.command("profile", cls=Command)(search_commands.profile_pages)
app.command("export", cls=Command)(dataset_commands.export_pages)
app.command("submit", cls=Command)(leaderboard_commands.submit_entry)
app.command("fetch", cls=Command)(dataset_commands.fetch_datasets)
app.command("list", cls=Command)(dataset_commands.list_registries)

leaderboard_app = typer.Typer(help="Run a public leaderboard.", no_args_is_help=True, rich_markup_mode=None)
leaderboard_app.command("init", cls=Command)(leaderboard_commands.init_board)
leaderboard_app.command("validate", cls=Command)(leaderboard_commands.validate_board)
leaderboard_app.command("build", cls=Command)(leaderboard_commands.build_site)
app.add_typer(leaderboard_app, name="leaderboard")


def print_version(is_requested: bool) -> None:
    """Print the version and exit, if `--version` was specified."""
    if is_requested:
        print(writerbench.__version__)
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=print_version, help="Show the version.")] = False,
) -> None:
    """Benchmarks for handwriting writer identification and retrieval."""


def main() -> None:
    """Run the `writerbench` program."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # --jobs alone decides how many cores are used
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop the workers as Ctrl-C does
    app(prog_name="writerbench")
