"""Color boards of any size, with components from a dozen pixels to half the board."""

from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from yolo_edu.datasets.boards import parts
from yolo_edu.datasets.boards.layout import Layout
from yolo_edu.datasets.boards.shapes import Shape, offset_path, sample_log_uniform
from yolo_edu.images import Image
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.errors import InputError


class ComponentSpec(NamedTuple):
    draw: Callable[[Random, Image], None]
    length_range: tuple[int, int]  # shortest and longest, in pixels of a 640×640 board
    aspect_ratios: list[float]  # length over width


COMPONENT_SPECS = {
    "resistor": ComponentSpec(parts.draw_resistor, (16, 48), [2]),
    "capacitor": ComponentSpec(parts.draw_capacitor, (40, 100), [1.12]),
    "led": ComponentSpec(parts.draw_led, (20, 44), [1.4]),
    "chip": ComponentSpec(parts.draw_chip, (60, 200), [1, 1.3, 1.8]),
    "connector": ComponentSpec(parts.draw_connector, (110, 380), [3, 4, 5.5]),
}
COMPONENTS = list(COMPONENT_SPECS)
VALID_SIDES = range(64, 4097)
SOLDER_MASK_COLORS = [(16, 100, 58), (26, 110, 48), (12, 82, 52), (10, 84, 70), (18, 68, 138)]


class PlacedComponent(NamedTuple):
    name: str
    left: int
    top: int
    right: int
    bottom: int


class ViaLayout(Layout):
    """A layout whose traces all end in small vias, which cannot be confused with components."""

    def make_terminal(self, center: complex, trace_width: float) -> list[Shape]:
        self.holes.append(Shape([center], self.trace_width / 2))
        return [Shape([center], 1.2 * self.trace_width)]


def component_board(seed: int, size_hw: tuple[int, int] | None = None) -> LabelledImage:
    """Generate a color board with a tight box around each component. `size_hw` defaults to a random one."""
    name = f"components_{seed:06d}"
    rng = Random(name)
    if size_hw is None:
        long_side = rng.randint(640, 1100)
        short_side = round(long_side * rng.uniform(0.5, 0.85))
        size_hw = (short_side, long_side) if rng.random() < 0.7 else (long_side, short_side)
    height, width = size_hw
    if height not in VALID_SIDES or width not in VALID_SIDES:
        raise InputError(
            f"`size_hw` must have sides of {VALID_SIDES[0]} to {VALID_SIDES[-1]} px, got {size_hw}."
        )
    scale = max(0.4, min((height * width) ** 0.5, 1.5 * min(size_hw)) / 640)

    components = _place_components(rng, size_hw, scale)
    pixels = _draw_bare_board(rng, size_hw, scale, components)
    for component in components:
        _draw_component(rng, pixels, component, scale)
    return LabelledImage(
        path=Path(f"{name}.png"),
        width=width,
        height=height,
        boxes_xyxy=np.array([component[1:] for component in components], float).reshape(-1, 4),
        class_ids=np.array([COMPONENTS.index(component.name) for component in components], np.int64),
        pixels=pixels,
    )


def _place_components(rng: Random, size_hw: tuple[int, int], scale: float) -> list[PlacedComponent]:
    """Place one large chip, then the smaller components, without overlap."""
    requested = [("chip", rng.uniform(200, 300))]
    counts = {"connector": (1, 2), "chip": (1, 2), "capacitor": (1, 3), "led": (1, 3), "resistor": (4, 7)}
    for name, (min_count, max_count) in counts.items():
        count = rng.randint(min_count, max_count)
        requested += [
            (name, sample_log_uniform(rng, *COMPONENT_SPECS[name].length_range)) for _ in range(count)
        ]

    is_free, gap, components = np.ones(size_hw, bool), round(18 * scale), []
    for name, length in requested:
        aspect_ratio = rng.choice(COMPONENT_SPECS[name].aspect_ratios)
        sides = [round(length * scale), round(length * scale / aspect_ratio)]
        for _ in range(40):
            width, height = rng.sample(sides, 2)
            slack_x, slack_y = size_hw[1] - width - 2 * gap, size_hw[0] - height - 2 * gap
            if min(slack_x, slack_y) < 0:
                continue
            left, top = gap + rng.randint(0, slack_x), gap + rng.randint(0, slack_y)
            if is_free[top - gap : top + height + gap, left - gap : left + width + gap].all():
                is_free[top : top + height, left : left + width] = False
                components.append(PlacedComponent(name, left, top, left + width, top + height))
                break
    return components


def _draw_bare_board(
    rng: Random, size_hw: tuple[int, int], scale: float, components: list[PlacedComponent]
) -> Image:
    """Draw solder mask over traces that fan out from the components, with gold around the holes."""
    layout = ViaLayout(rng, size_hw, trace_width=4 * scale, gap=4 * scale)
    leads = [lead for component in components for lead in _route_leads(layout, component, pitch=14 * scale)]
    for component in components:
        layout.occupied[component.top : component.bottom, component.left : component.right] = 255
    for lead in leads:
        if net := layout.make_trace(lead[1:], layout.trace_width):
            layout.add_net([Shape(lead[:2], layout.trace_width / 2), *net])
    for _ in range(10):
        layout.add_bus()
    layout.add_ground_plane()

    blurred = cv2.GaussianBlur(layout.copper, (3, 3), 0)
    mask_color = np.array(rng.choice(SOLDER_MASK_COLORS))
    palette = np.linspace(0.8 * mask_color, 1.15 * mask_color + 10, 256).astype(np.uint8)
    pixels = palette.take(np.asarray(blurred), axis=0)
    for hole in layout.holes:
        center = (round(hole.corners[0].real), round(hole.corners[0].imag))
        cv2.circle(pixels, center, round(4.5 * scale), parts.GOLD, cv2.FILLED, cv2.LINE_AA)
        cv2.circle(pixels, center, round(hole.radius), parts.BLACK, cv2.FILLED, cv2.LINE_AA)
    return pixels


def _route_leads(layout: Layout, component: PlacedComponent, pitch: float) -> list[list[complex]]:
    """Return parallel paths from each side of `component`. Their first segment starts beneath it."""
    center = complex(component.left + component.right, component.top + component.bottom) / 2
    width, height = component.right - component.left, component.bottom - component.top
    leads = []
    for outward, depth, side in [
        (1, width, height),
        (-1, width, height),
        (1j, height, width),
        (-1j, height, width),
    ]:
        count = max(1, min(8, int(side / pitch) - 2))
        center_line = layout.sample_route(
            center + outward * (depth / 2 + layout.trace_width), outward, segment_count=4
        )
        for lane in range(count):
            path = offset_path(center_line, (lane - (count - 1) / 2) * pitch)
            leads.append([path[0] - outward * 2 * layout.trace_width, *path])
    return leads


def _draw_component(rng: Random, pixels: Image, component: PlacedComponent, scale: float) -> None:
    """Draw `component` on `pixels`, inside its silkscreen outline."""
    margin = round(5 * scale)
    corners = (
        (component.left - margin, component.top - margin),
        (component.right + margin - 1, component.bottom + margin - 1),
    )
    cv2.rectangle(pixels, *corners, (205, 215, 205), max(1, round(scale)))
    patch = pixels[component.top : component.bottom, component.left : component.right]
    horizontal_view = np.rot90(patch, -1) if patch.shape[0] > patch.shape[1] else patch
    canvas = np.ascontiguousarray(horizontal_view // 2)  # uncovered pixels are in shadow
    COMPONENT_SPECS[component.name].draw(rng, canvas)
    horizontal_view[:] = canvas
