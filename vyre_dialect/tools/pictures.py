"""Grids of labelled, coloured cells, drawn in a terminal or as SVG."""

import colorsys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

HUES = 8
_CHARACTER, _ROW, _MARGIN, _GUTTER, _HEADING = 7, 18, 16, 26, 44  # pixels
_WIDEST_ROW_OF_GRIDS = 1400


@dataclass(frozen=True)
class Cell:
    label: str
    hue: int  # of HUES
    is_marked: bool = False

    @property
    def colour(self) -> tuple[int, int, int]:
        red, green, blue = colorsys.hls_to_rgb(self.hue % HUES / HUES, 0.66 if self.is_marked else 0.89, 0.7)
        return round(255 * red), round(255 * green), round(255 * blue)


@dataclass(frozen=True)
class Grid:
    title: str
    rows: Sequence[Sequence[Cell]]

    @property
    def characters(self) -> int:
        """The width of a cell."""
        return max(len(str(len(self.rows[0]) - 1)), *(len(cell.label) for row in self.rows for cell in row))

    @property
    def cell_pixels(self) -> int:
        return self.characters * _CHARACTER + 8


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    grids: Sequence[Grid]

    def text(self, has_colour: bool) -> str:
        lines = [self.title, self.caption]
        for grid in self.grids:
            width = grid.characters
            lines += [
                "",
                grid.title,
                "    " + "".join(f"{column:>{width + 1}} " for column in range(len(grid.rows[0]))),
            ]
            for number, row in enumerate(grid.rows):
                lines.append(f"{number:>3} " + "".join(_terminal_cell(cell, width, has_colour) for cell in row))
        return "\n".join(line.rstrip() for line in lines)

    def svg(self) -> str:
        parts = [
            f'<text x="{_MARGIN}" y="24" class="title">{escape(self.title)}</text>',
            f'<text x="{_MARGIN}" y="44" class="note">{escape(self.caption)}</text>',
        ]
        left, top, bottom = _MARGIN, 52, 0
        right = _MARGIN + max(len(self.caption) * _CHARACTER, len(self.title) * (_CHARACTER + 2))
        for grid in self.grids:
            width = max(_GUTTER + len(grid.rows[0]) * grid.cell_pixels, len(grid.title) * (_CHARACTER + 1))
            if left > _MARGIN and left + width > _WIDEST_ROW_OF_GRIDS:
                left, top = _MARGIN, bottom
            parts += [f'<g transform="translate({left} {top})">', *_svg_grid(grid), "</g>"]
            right, bottom = max(right, left + width), max(bottom, top + _HEADING + len(grid.rows) * _ROW)
            left += width + _MARGIN
        size = f'width="{right + _MARGIN}" height="{bottom + _MARGIN}"'
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {right + _MARGIN} {bottom + _MARGIN}">\n'
            "<style>text { font: 11px monospace; text-anchor: middle; fill: #222 } .axis { fill: #777 } "
            ".title, .note, .name { font: 13px sans-serif; text-anchor: start } .title { font-size: 15px } "
            ".title, .name, .marked { font-weight: bold } rect { stroke: white }</style>\n"
            f'<rect {size} fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
        )


def _terminal_cell(cell: Cell, width: int, has_colour: bool) -> str:
    text = f"{cell.label:>{width + 1}}{'*' if cell.is_marked else ' '}"
    return f"\x1b[30;48;2;{';'.join(map(str, cell.colour))}m{text}\x1b[0m" if has_colour else text


def _svg_grid(grid: Grid) -> Iterator[str]:
    width = grid.cell_pixels
    yield f'<text x="{_GUTTER}" y="22" class="name">{escape(grid.title)}</text>'
    for column in range(len(grid.rows[0])):
        yield f'<text x="{_GUTTER + column * width + width // 2}" y="{_HEADING - 5}" class="axis">{column}</text>'
    for number, row in enumerate(grid.rows):
        y = _HEADING + number * _ROW
        yield f'<text x="{_GUTTER // 2}" y="{y + 13}" class="axis">{number}</text>'
        for column, cell in enumerate(row):
            x, style = _GUTTER + column * width, ' class="marked"' if cell.is_marked else ""
            yield (
                f'<rect x="{x}" y="{y}" width="{width}" height="{_ROW}" fill="#{bytes(cell.colour).hex()}"/>'
                f'<text x="{x + width // 2}" y="{y + 13}"{style}>{escape(cell.label)}</text>'
            )
