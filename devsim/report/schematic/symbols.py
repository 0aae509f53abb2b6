"""Circuit symbols as strokes, measured in the font's size. Each lies along x, with its first node at the left."""

from __future__ import annotations

import numpy as np

Stroke = list[tuple[float, float]]


def _arc(centre: float, radius: float, turns: float = 1.0) -> Stroke:
    angles = np.pi - np.linspace(0, 2 * np.pi * turns, 41)
    return list(zip(centre + radius * np.cos(angles), radius * np.sin(angles), strict=True))


def _box(x: float, y: float) -> Stroke:
    return [(-x, 0), (-x, y), (x, y), (x, -y), (-x, -y), (-x, 0)]


_ZIGZAG: Stroke = [(-1.2, 0), *((-1 + 0.4 * i, 0.42 * (-1) ** i) for i in range(6)), (1.2, 0)]
_ARROW: list[Stroke] = [[(0.55, 0), (-0.55, 0)], [(-0.15, 0.27), (-0.55, 0), (-0.15, -0.27)]]

# Each is how far the symbol reaches from its centre, where the leads begin, and its strokes.
SYMBOLS: dict[str, tuple[float, list[Stroke]]] = {
    "resistor": (1.2, [_ZIGZAG]),
    "variable": (1.2, [_ZIGZAG, [(0.9, -0.8), (-0.9, 0.8)], [(-0.4, 0.7), (-0.9, 0.8), (-0.73, 0.32)]]),
    "capacitor": (0.25, [[(-0.25, -0.85), (-0.25, 0.85)], [(0.25, -0.85), (0.25, 0.85)]]),
    "inductor": (1.2, [_arc(centre, 0.3, 0.5) for centre in (-0.9, -0.3, 0.3, 0.9)]),
    "source": (0.9, [_arc(0, 0.9)]),
    "voltage": (0.9, [_arc(0, 0.9), [(-0.65, 0), (-0.15, 0)], [(-0.4, -0.25), (-0.4, 0.25)]]),
    "current": (0.9, [_arc(0, 0.9), *_ARROW]),
    "controlled": (1.1, [[(-1.1, 0), (0, 0.9), (1.1, 0), (0, -0.9), (-1.1, 0)], *_ARROW]),
    "device": (1.2, [_box(1.2, 0.6), [(0.8, -0.3), (0.15, -0.3), (-0.15, 0.3), (-0.8, 0.3)]]),
    "switch": (0.9, [[(0.9, 0), (-0.8, -0.7)]]),
    "heat": (1.2, [_box(1.2, 0.4)]),
}
MINUS_AT = 0.42  # where a voltage source has its minus sign, which stays level however the source is turned
EARTH: list[Stroke] = [
    [(-half, -0.7 - 0.3 * i), (half, -0.7 - 0.3 * i)] for i, half in enumerate((0.7, 0.45, 0.2))
]
