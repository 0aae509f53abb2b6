"""What a reader would stumble on in a figure, measured from the drawn text."""

from itertools import combinations

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text


def drawn_texts(figure):
    """Return each text that is really drawn, with its box in pixels. Ticks outside the axes' range are not."""
    renderer, texts, real = FigureCanvasAgg(figure).get_renderer(), {}, Text.draw

    def noted(text, to):
        real(text, to)
        if text.get_visible() and text.get_text().strip():
            texts[text] = text.get_window_extent(renderer).frozen()

    figure.draw_without_rendering()
    Text.draw = noted
    try:
        figure.draw(renderer)
    finally:
        Text.draw = real
    return texts


def faults(figure, sizes=(7, 8)):
    texts, page = drawn_texts(figure), figure.bbox.padded(0.5)
    found = [
        f"{t.get_text()!r} is clipped" for t, box in texts.items() if page.count_contains(box.corners()) < 4
    ]
    found += [
        f"{t.get_text()!r} has {t.get_fontsize()} points"
        for t in texts
        if not sizes[0] <= t.get_fontsize() <= sizes[1]
    ]
    return found + [
        f"{a.get_text()!r} overlaps {b.get_text()!r}"
        for a, b in combinations(texts, 2)
        if texts[a].padded(-0.5).overlaps(texts[b].padded(-0.5))
    ]
