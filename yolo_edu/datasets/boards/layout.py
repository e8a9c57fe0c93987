"""A defect-free copper layer: planes, buses of traces, rows of pads and vias, none touching another."""

from itertools import pairwise
from random import Random

import cv2
import numpy as np

from yolo_edu.datasets.boards.shapes import (
    Mask,
    Shape,
    make_rectangle,
    make_unit_vector,
    offset_path,
    sample_log_uniform,
    sample_point,
)

# Each digit is a path over six points, numbered in three rows of two.
DIGIT_STROKES = ["01540", "15", "013245", "0132354", "02315", "102354", "104532", "015", "0154023", "320154"]


class Layout:
    """A copper layer, built one net at a time. A shape within `gap` px of existing copper is skipped."""

    def __init__(self, rng: Random, size_hw: tuple[int, int], trace_width: float, gap: float) -> None:
        self.rng, self.trace_width, self.gap = rng, trace_width, gap
        self.copper: Mask = np.zeros(size_hw, np.uint8)
        self.occupied: Mask = np.zeros(size_hw, np.uint8)  # the copper, and the gap around it
        self.holes: list[Shape] = []

    def can_fit(self, shape: Shape) -> bool:
        xs, ys = [corner.real for corner in shape.corners], [corner.imag for corner in shape.corners]
        left, top = (max(0, int(min(values) - shape.radius)) for values in (xs, ys))
        right, bottom = (max(0, int(max(values) + shape.radius) + 1) for values in (xs, ys))
        occupied = self.occupied[top:bottom, left:right]
        if not occupied.size or not cv2.countNonZero(occupied):
            return True
        shape_mask = np.zeros_like(occupied)
        Shape([corner - complex(left, top) for corner in shape.corners], shape.radius).draw(shape_mask)
        return not cv2.countNonZero(shape_mask & occupied)

    def add_net(self, net: list[Shape]) -> None:
        for shape in net:
            shape.draw(self.copper)
            shape.draw(self.occupied, dilation=self.gap)

    def sample_route(self, start: complex, direction: complex, segment_count: int) -> list[complex]:
        """Return the corners of a random path that turns by 45°, and occasionally by 90°."""
        path = [start]
        for _ in range(segment_count):
            path.append(path[-1] + direction * (2 * self.trace_width + sample_log_uniform(self.rng, 20, 260)))
            direction *= make_unit_vector(self.rng.choice([-45, 45] * 4 + [-90, 90]))
        return path

    def make_trace(self, path: list[complex], width: float) -> list[Shape]:
        """Return a trace along the free prefix of `path`, ending in a pad if one fits."""
        net = []
        for start, end in pairwise(path):
            if self.can_fit(segment := Shape([start, end], width / 2)):
                net.append(segment)
                continue
            if self.can_fit(segment := Shape([start, (start + end) / 2], width / 2)):
                net.append(segment)
            break
        return net + self.make_terminal(net[-1].corners[-1], width) if net else []

    def make_terminal(self, center: complex, trace_width: float) -> list[Shape]:
        """Return a round or square pad for the end of a trace, or no shape if it does not fit."""
        size = trace_width + sample_log_uniform(self.rng, 8, 60)
        square = make_rectangle(center, 1, size, size * self.rng.uniform(0.8, 1.4), self.rng.uniform(0, 4))
        pad = square if self.rng.random() < 0.3 else Shape([center], size / 2)
        if not self.can_fit(pad):
            return []
        if size > 32 and self.rng.random() < 0.6:
            self.holes.append(Shape([center], max(6, size * self.rng.uniform(0.14, 0.3))))
        return [pad]

    def add_plane(self) -> None:
        """Add a large area of copper."""
        rng, center = self.rng, sample_point(self.rng, self.copper)
        width = sample_log_uniform(rng, 50, 300)
        if rng.random() < 0.25:
            net = [Shape([center], width / 2)]
        elif rng.random() < 0.6:
            direction = make_unit_vector(rng.choice([0, 90, 45]))
            height, rounding = sample_log_uniform(rng, 60, 600), sample_log_uniform(rng, 1, 25)
            net = [make_rectangle(center, direction, width, height, rounding)]
        else:
            path = self.sample_route(center, make_unit_vector(45 * rng.randrange(8)), 3)
            net = [Shape(ends, width / 3) for ends in pairwise(path)]
        if len(net[0].corners) == 4:  # lands that overlap it give its edge square steps and notches
            for start, end in pairwise(net[0].corners):
                side, step = rng.uniform(25, 60), (end - start) / abs(end - start)
                for index in range(rng.randrange(3)):
                    land = start + step * (side + 14) * index + 1j * step * rng.uniform(0, side / 3)
                    net.append(make_rectangle(land, step, side, side, 1))
        if all(map(self.can_fit, net)):
            self.add_net(net)

    def add_bus(self) -> None:
        """Add parallel traces."""
        rng = self.rng
        width = self.trace_width * rng.choice([1, 1, 1, 1, 1.5, 2.5])
        pitch = width + self.gap * rng.choice([1, 1, 1.5, 2.5]) + 3
        center = sample_point(rng, self.copper)
        direction = make_unit_vector(rng.choice([0, 90, 0, 90, 45, 135]))
        halves = [self.sample_route(center, sign * direction, rng.randint(2, 5)) for sign in (1, -1)]
        for lane in range(rng.choice([1, 1, 2, 3, 4, 6])):
            ahead = self.make_trace(offset_path(halves[0], lane * pitch), width)
            behind = self.make_trace(offset_path(halves[1], -lane * pitch), width)
            self.add_net(ahead + behind)

    def add_pads(self) -> None:
        """Add one or two rows of equal pads, as for a chip or a connector, some with traces."""
        rng, first = self.rng, sample_point(self.rng, self.copper)
        outward = make_unit_vector(90 * rng.randrange(4))
        width = self.trace_width + sample_log_uniform(rng, 6, 100)
        length = width * rng.choice([1, 1, 1.25, 1.5, 2.5])
        rounding = rng.choice([1, width / 6, width / 2, width / 2])
        hole_radius = (
            width * rng.choice([0, 0, 0.07, 0.18, 0.28, 0.38, 0.51 * (length > width)]) * (width > 34)
        )
        pitch = width + self.gap + sample_log_uniform(rng, 3, 60)
        trace_probability = rng.choice([0, 0.5, 0.9])
        for row in range(rng.randint(1, 2)):
            row_direction = -outward if row else outward
            path = self.sample_route(0, row_direction, 3)
            for column in range(rng.randint(2, 6)):
                center = first + outward * complex(-row * (length - width + pitch), column * pitch)
                if not self.can_fit(pad := make_rectangle(center, outward, length, width, rounding)):
                    continue
                lead = [center] + [center + row_direction * length / 2 + corner for corner in path[1:]]
                trace = self.make_trace(lead, self.trace_width) if rng.random() < trace_probability else []
                self.add_net([pad, *trace])
                if hole_radius:
                    self.holes.append(Shape([center + rng.uniform(-2, 2)], max(5, hole_radius)))

    def add_vias(self) -> None:
        """Add a few equal disks. Only their regular outline distinguishes them from stray copper."""
        rng, first = self.rng, sample_point(self.rng, self.copper)
        radius, pitch = sample_log_uniform(rng, 5.5, 11), rng.uniform(36, 60)
        elongation = rng.choice([0, 2, 3j])
        for _ in range(rng.randint(1, 7)):
            center = first + pitch * complex(rng.randrange(3), rng.randrange(3))
            if self.can_fit(via := Shape([center, center + elongation], radius)):
                self.add_net([via])

    def add_number(self) -> None:
        """Add a part number in copper, in the strokes of a seven-segment display."""
        rng, corner = self.rng, sample_point(self.rng, self.copper)
        step = rng.uniform(20, 40) * make_unit_vector(90 * rng.randrange(4))
        net = []
        for digit_index in range(rng.randint(2, 5)):
            points = map(int, rng.choice(DIGIT_STROKES))
            path = [corner + step * complex(1.7 * digit_index + point % 2, point // 2) for point in points]
            net += [Shape(ends, abs(step) / 7) for ends in pairwise(path)]
        if all(map(self.can_fit, net)):
            self.add_net(net)

    def add_stitching(self) -> None:
        """Add equal holes in large copper areas. Their regular outline distinguishes them from pin-holes."""
        radius = sample_log_uniform(self.rng, 5, 14)
        clearance = round(radius) + 14
        for _ in range(12):
            center = sample_point(self.rng, self.copper)
            x, y = int(center.real), int(center.imag)
            neighborhood = self.copper[
                max(0, y - clearance) : y + clearance, max(0, x - clearance) : x + clearance
            ]
            if neighborhood.all() and all(
                abs(center - hole.corners[0]) > hole.radius + clearance for hole in self.holes
            ):
                self.holes.append(Shape([center], radius))

    def add_ground_plane(self) -> None:
        """Fill the free space with copper, except for narrow regions."""
        free = cv2.morphologyEx(~self.occupied, cv2.MORPH_OPEN, np.ones((25, 25), np.uint8))
        self.copper |= np.asarray(free)

    def render_copper(self) -> Mask:
        """Return the copper mask with the holes drilled."""
        copper = self.copper.copy()
        for hole in self.holes:
            hole.draw(copper, 0)
        return copper
