"""The figures as a Markdown table and a chart."""

import math
from typing import NamedTuple

from benchmarks.timing import Runs

HEADER = "| work | Delta Bridge | `deltalake` | figures |\n|---|---|---|---|"


class Check(NamedTuple):
    figure: str
    target: str
    met: bool
    is_about_a_release: bool = False
    """The manual describes today's product, so it leaves such a figure out."""


def at_least(bound, value, text):
    """`text` has `{}` where the value goes."""
    return Check(text.format(_rounded(value)), f"{bound} or more", value >= bound)


def at_most(bound, value, text):
    return Check(text.format(_rounded(value)), f"{bound} or less", value <= bound)


def beside_the_release(ours, released, bound=1.1):
    """No work may become more than a tenth slower than it was in the last release."""
    text = f"{{}} times as long as the last release, which takes {released}"
    return at_most(bound, ours.time / released.time, text)._replace(is_about_a_release=True)


def times_as_fast(ours, peer):
    return f"{_rounded(peer.time / ours.time)} times as fast"


def _rounded(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class Row(NamedTuple):
    work: str
    ours: Runs | None = None
    peer: Runs | None = None
    checks: tuple = ()
    note: str = ""
    charted: bool = False

    def __str__(self):
        verdicts = [f"{check.figure} (target: {check.target}){'' if check.met else ' MISSED'}" for check in self.checks]
        return self._line(verdicts)

    def for_the_manual(self):
        return self._line([check.figure for check in self.checks if not check.is_about_a_release])

    def _line(self, figures):
        text = "; ".join(filter(None, [self.note, *figures]))
        return f"| {self.work} | {self.ours or ''} | {self.peer or ''} | {text} |"


def chart(rows):
    """Seconds, on a logarithmic axis from 0.01 to 100."""
    rows = [row for row in rows if row.charted]
    height = 70 * len(rows) + 45

    def x(seconds):
        return round(120 + 130 * (math.log10(seconds) + 2))

    parts = [f'<rect width="720" height="{height}" fill="white"/>']
    for tick in (0.01, 0.1, 1, 10, 100):
        parts.append(f'<path d="M{x(tick)} 10V{height - 30}" stroke="#e4e4e4"/>')
        parts.append(f'<text x="{x(tick)}" y="{height - 12}" text-anchor="middle" fill="#666">{tick} s</text>')
    for number, row in enumerate(rows):
        top = 70 * number + 24
        parts.append(f'<text x="10" y="{top}" font-weight="bold">{row.work}</text>')
        for y, name, runs, colour in (
            (top + 8, "Delta Bridge", row.ours, "#1769aa"),
            (top + 28, "deltalake", row.peer, "#aaa"),
        ):
            parts.append(f'<text x="112" y="{y + 12}" text-anchor="end">{name}</text>')
            parts.append(f'<rect x="120" y="{y}" width="{x(runs.time) - 120}" height="16" fill="{colour}"/>')
            parts.append(f'<text x="{x(runs.time) + 6}" y="{y + 12}">{runs.time:.3g} s</text>')
    style = 'xmlns="http://www.w3.org/2000/svg" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg {style} viewBox="0 0 720 {height}" width="720">', *parts, "</svg>\n"])
