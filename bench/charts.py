"""The figures of `bench/compare`, and their charts as SVG."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

COLOURS = ("#2166ac", "#e08214", "#5aae61", "#9970ab")
FLOOR_COLOUR = "#888"
WIDTH = 960
LABEL_WIDTH, BAR_WIDTH, BAR_HEIGHT = 300, 360, 14
PANEL_WIDTH, PANEL_HEIGHT, MARGIN = 320, 230, 60


@dataclass(frozen=True)
class Figure:
    value: float
    unit: str
    floor: float

    @property
    def ratio(self) -> float:
        return self.value / self.floor

    @property
    def share(self) -> float:
        """Its speed, where the floor's is 1."""
        return self.ratio if self.unit.endswith("/s") else 1 / self.ratio


# By work, and then by library. The work of a sweep reads "NAME @ NUMBER".
Table = dict[str, dict[str, Figure]]
Sweep = dict[int, dict[str, Figure]]


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "black") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def line(points: list[tuple[float, float]], colour: str, width: int = 1) -> str:
    corners = " ".join(f"{x:.0f},{y:.0f}" for x, y in points)
    return f'<polyline points="{corners}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def bars(table: Table, colours: dict[str, str], top: int) -> tuple[list[str], int]:
    longest = max(1, *(figure.share for figures in table.values() for figure in figures.values()))
    shapes, y = [text(4, top + 12, "Speed, where the floor's is the grey line: longer is better")], top + 24
    for work, figures in table.items():
        shapes.append(text(4, y + 11, work))
        for label, figure in figures.items():
            width = BAR_WIDTH * figure.share / longest
            place = f'x="{LABEL_WIDTH}" y="{y}" width="{width:.0f}" height="{BAR_HEIGHT - 2}"'
            shapes.append(f'<rect {place} fill="{colours[label]}"/>')
            shapes.append(text(LABEL_WIDTH + BAR_WIDTH + 8, y + 11, f"{figure.value:g} {figure.unit}"))
            y += BAR_HEIGHT
        y += BAR_HEIGHT // 3
    floor = LABEL_WIDTH + BAR_WIDTH / longest
    return [*shapes, line([(floor, top + 20), (floor, y)], FLOOR_COLOUR)], y + 12


def binary(number: int) -> str:
    shift = max(number.bit_length() - 1, 0) // 10
    return f"{number >> 10 * shift}{' KMG'[shift]}".strip()


def quantity(value: float, unit: str) -> str:
    units = {"ns": ("ns", "µs", "ms", "s"), "MB/s": ("MB/s", "GB/s")}.get(unit, (unit,))
    step = min(max(int(math.log10(value) + 0.01) // 3, 0), len(units) - 1)
    return f"{value / 1000**step:g} {units[step]}"


def panel(name: str, sweep: Sweep, colours: dict[str, str], left: int, top: int) -> Iterator[str]:
    """Both axes are logarithmic, and zero stands where a half would."""
    figures = [figure for point in sweep.values() for figure in point.values()]
    values = [math.log10(value) for figure in figures for value in (figure.value, figure.floor)]
    lowest, highest = math.floor(min(values)), math.floor(max(values)) + 1
    first, last = (math.log2(max(number, 0.5)) for number in (min(sweep), max(sweep)))
    bottom = top + PANEL_HEIGHT - 30

    def x(number: int) -> float:
        return left + MARGIN + (PANEL_WIDTH - MARGIN - 20) * (math.log2(max(number, 0.5)) - first) / (last - first or 1)

    def y(value: float) -> float:
        return bottom - (PANEL_HEIGHT - 60) * (math.log10(value) - lowest) / (highest - lowest)

    yield text(left + MARGIN, top + 16, name)
    for value in (10**power for power in range(lowest, highest + 1)):
        yield line([(x(min(sweep)), y(value)), (x(max(sweep)), y(value))], "#ddd")
        yield text(left + MARGIN - 4, y(value) + 4, quantity(value, figures[0].unit), "end")
    for number in list(sweep)[:: -math.ceil(len(sweep) / 10)]:
        yield text(x(number), bottom + 16, binary(number), "middle")
    yield line([(x(number), y(next(iter(point.values())).floor)) for number, point in sweep.items()], FLOOR_COLOUR)
    for label, colour in colours.items():
        points = [(x(number), y(point[label].value)) for number, point in sweep.items() if label in point]
        yield line(points, colour, 2)


def chart(table: Table, labels: list[str]) -> str:
    colours = {label: COLOURS[index % len(COLOURS)] for index, label in enumerate(labels)}
    singles: Table = {}
    sweeps: dict[str, Sweep] = {}
    for work, figures in table.items():
        name, is_swept, number = work.partition(" @ ")
        if is_swept:
            sweeps.setdefault(name, {})[int(number)] = figures
        else:
            singles[work] = figures
    legend = [*colours.items(), ("floor", FLOOR_COLOUR)]
    shapes = [text(4 + 160 * index, 16, f"■ {label}", colour=colour) for index, (label, colour) in enumerate(legend)]
    rows, top = bars(singles, colours, 24) if singles else ([], 24)
    columns = WIDTH // PANEL_WIDTH
    for index, (name, sweep) in enumerate(sweeps.items()):
        rows += panel(name, sweep, colours, index % columns * PANEL_WIDTH, top + index // columns * PANEL_HEIGHT)
    height = top + math.ceil(len(sweeps) / columns) * PANEL_HEIGHT
    frame = f'width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="11"'
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', background, *shapes, *rows, "</svg>\n"])
