"""Draws the networks' speed, as a multiple of PyTorch's, in SVG."""

import math
from html import escape

LEFT, TOP, ROW, PLOT_WIDTH = 110, 46, 28, 440


def draw(ratios: dict[str, float], title: str) -> str:
    most = math.ceil(max(ratios.values()))
    unit, bottom = PLOT_WIDTH / most, TOP + ROW * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + PLOT_WIDTH + 60}" height="{bottom + 30}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="16" y="26" font-size="15" font-weight="bold">{escape(title)}</text>',
    ]
    for row, (name, ratio) in enumerate(ratios.items()):
        y = TOP + ROW * row
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 18}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{y + 4}" width="{ratio * unit:.0f}" height="{ROW - 8}" fill="#4a90c8"/>',
            f'<text x="{LEFT + ratio * unit + 6:.0f}" y="{y + 18}">{ratio:.1f}×</text>',
        ]
    parts += [
        f'<path d="M{LEFT + unit:.0f} {TOP}V{bottom + 4}" stroke="#222" stroke-dasharray="4 3"/>',
        f'<text x="{LEFT + unit:.0f}" y="{bottom + 20}" text-anchor="middle">PyTorch</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)
