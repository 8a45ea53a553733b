"""The commands that need no labels: `search` and `profile`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import writerbench
from writerbench.cli import options


def search_pages(
    context: Context,
    folder: Annotated[str, Argument(metavar="DIR", help="A directory of pages, labelled or not, or a data set.")],
    like: Annotated[Path | None, Option(metavar="IMAGE", help="Find pages by the writer of this image.")] = None,
    describe: Annotated[str | None, Option(metavar="WORDS", help="Such as 'right-slanted, round, regular'.")] = None,
    method: Annotated[
        str | None, Option("--method", "-m", help="Default: contour-vlad, or orientation-features with --describe.")
    ] = None,
    region: Annotated[
        str | None, Option(metavar="LEFT,TOP,WIDTH,HEIGHT", help="Use only this part of the image, in pixels.")
    ] = None,
    top: Annotated[int, Option(min=1, help="How many pages to show.")] = 10,
    refit: Annotated[bool, Option("--refit", help="Fit the method again, after many pages have changed.")] = False,
    jobs: options.Jobs = None,
    output_format: options.Format = "text",
    ink: options.Ink = None,
) -> None:
    """Rank a directory's pages by an example, or by a description."""
    with redirect_stdout(sys.stderr):
        results = writerbench.search(**options.get_api_arguments(context))
    if output_format in ("csv", "json", "html") and results.headline:
        print(results.headline, file=sys.stderr)
    print(results.render(output_format))


def profile_pages(
    images: Annotated[list[Path], Argument(help="Pages of handwriting.")],
    plot: Annotated[Path | None, Option(metavar="FILE", help="Plot the orientations to a PNG, PDF or SVG.")] = None,
    output_format: options.PlainFormat = "text",
    ink: options.Ink = None,
) -> None:
    """Describe handwriting by ten perceptual features."""
    from writerbench.api.profile import render_profile

    print(render_profile(images, plot, output_format, ink))
