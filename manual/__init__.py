"""Generators of the manual's pages and pictures. They are not part of the package."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
