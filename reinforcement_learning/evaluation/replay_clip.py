"""Pictures of an episode, and a recording as an animated GIF."""

import io
import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from reinforcement_learning.evaluation.recording import LOOKS, Recording, station_cells, track_pieces
from reinforcement_learning.railway.episode import Episode

WIDTH, HEIGHT, MOST_FRAMES, FRAME_MILLISECONDS = 720, 560, 240, 70
_SMOOTHING, _CAPTION = 2, 28
_COLOURS = {"moving": "#12966f", "held": "#e8a013", "broken": "#8b4fd6", "deadlocked": "#dc3a3a"}
_SIDES = ((0.5, 0.0), (1.0, 0.5), (0.5, 1.0), (0.0, 0.5))


class Painter:
    def __init__(self, episode: Episode) -> None:
        nodes = self._nodes = episode.nodes
        self._top, self._left = int(nodes["row"].min()) - 1, int(nodes["column"].min()) - 1
        rows, columns = int(nodes["row"].max()) + 2 - self._top, int(nodes["column"].max()) + 2 - self._left
        cell = self._cell = _SMOOTHING * min(WIDTH / columns, HEIGHT / rows)
        size = (max(round(columns * cell / _SMOOTHING), 420), round(rows * cell / _SMOOTHING) + _CAPTION)
        self._font = ImageFont.load_default(13 * _SMOOTHING)
        self._background = Image.new("RGB", (size[0] * _SMOOTHING, size[1] * _SMOOTHING), "#ffffff")
        pen = ImageDraw.Draw(self._background)
        for row, column in station_cells(episode):
            corners = [self._point(row, column, 0.05, 0.05), self._point(row, column, 0.95, 0.95)]
            pen.rounded_rectangle(corners, cell / 5, "#d9e6f7")
        for row, column, one, other in track_pieces(episode):
            curve = [self._point(row, column, *_along(one, other, share / 8)) for share in range(9)]
            pen.line(curve, "#a3adba", max(round(cell / 9), 2), joint="curve")

    def _point(self, row: float, column: float, x: float, y: float) -> tuple[float, float]:
        return (column - self._left + x) * self._cell, (row - self._top + y) * self._cell

    def picture(self, step: int, nodes: np.ndarray, looks: np.ndarray) -> Image.Image:
        """`nodes` and `looks` are by train."""
        frame, font = self._background.copy(), self._font
        pen, radius = ImageDraw.Draw(frame), max(0.55 * self._cell, 5 * _SMOOTHING)
        for node, look in zip(self._nodes[nodes[nodes >= 0]], looks[nodes >= 0], strict=True):
            x, y = self._point(node.row, node.column, 0.5, 0.5)
            turns = [node.heading * math.pi / 2 + turn for turn in (0, 2.4, -2.4)]
            corners = [(x + radius * math.sin(turn), y - radius * math.cos(turn)) for turn in turns]
            pen.polygon(corners, _COLOURS[LOOKS[look]])
        caption = f"step {step}    {(looks == LOOKS.index('arrived')).sum()} of {len(looks)} arrived"
        baseline = frame.height - (_CAPTION - 6) * _SMOOTHING
        pen.text((10 * _SMOOTHING, baseline), caption, "#46505e", font)
        right = frame.width - 10.0 * _SMOOTHING
        for name, colour in reversed(_COLOURS.items()):
            right -= font.getlength(f"{name}   ")
            pen.text((right, baseline), name, colour, font)
        return frame.reduce(_SMOOTHING)


def replay_clip(recording: Recording) -> bytes:
    painter, last = Painter(recording.episode), len(recording.nodes) - 1
    frames = [
        painter.picture(recording.first_step + index, recording.nodes[index], recording.looks[index])
        for index in [*range(0, last, math.ceil(last / MOST_FRAMES)), last]
    ]
    # One palette for all frames, from the busiest, lets the file store only what changes.
    busiest = max(frames, key=lambda frame: len(frame.getcolors(2**16) or ()))
    palette = busiest.quantize(128, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    clip, durations = io.BytesIO(), [FRAME_MILLISECONDS] * len(rest) + [1500]
    first.save(clip, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return clip.getvalue()


def _along(one: int, other: int, share: float) -> tuple[float, float]:
    """A point on the curve between two sides of a cell."""
    x, y = (
        (1 - share) ** 2 * a + share * (1 - share) + share**2 * b
        for a, b in zip(_SIDES[one], _SIDES[other], strict=True)
    )
    return x, y
