"""Save figures as the manual's pictures: small, on white, and the same from run to run."""

from __future__ import annotations

import io
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
IMAGES = ROOT / "docs" / "images"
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
