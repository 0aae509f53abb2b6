"""Draw the manual's pictures: small, on white, and the same from run to run.

`python -m manual.pictures` draws them all; `python -m manual.pictures gallery iv` draws those of some pages.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import io
import os
import pkgutil
import tempfile
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from PIL import Image

from manual import DOCS, ROOT, drawings

IMAGES = DOCS / "images"
DPI = 150


def save(figure: Figure, name: str, colours: int = 48) -> Path:
    """Write docs/images/NAME.png, with a palette of so many `colours`."""
    drawn, path = io.BytesIO(), IMAGES / f"{name}.png"
    figure.savefig(drawn, format="png", dpi=DPI, facecolor="white", transparent=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Of Pillow's methods, this one keeps the ground white and thin lines in their own colour.
    picture = (
        Image.open(drawn)
        .convert("RGB")
        .quantize(colours, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    )
    picture.save(path, optimize=True)
    return path


def draw(page: str) -> None:
    """Save a page's pictures. They are drawn in an empty folder, so its examples may write files."""
    module = importlib.import_module(f"{drawings.__name__}.{page}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, figure in module.pictures():
            path = save(figure, name)
            print(f"{path.relative_to(ROOT)}  {path.stat().st_size / 1000:.0f} kB", flush=True)


def main() -> None:
    pages = [module.name for module in pkgutil.iter_modules(drawings.__path__)]
    parser = argparse.ArgumentParser(prog="python -m manual.pictures", description=__doc__)
    parser.add_argument("pages", nargs="*", metavar="PAGE", help=f"by default all: {', '.join(pages)}")
    chosen = parser.parse_args().pages
    if unknown := [page for page in chosen if page not in pages]:
        parser.error(f"manual/drawings has no {unknown[0]}.py. Write some of {', '.join(pages)}.")
    os.environ["OMP_NUM_THREADS"] = "1"  # training rounds differently on each number of threads
    matplotlib.rcdefaults()
    for page in chosen or pages:
        draw(page)


if __name__ == "__main__":
    main()
