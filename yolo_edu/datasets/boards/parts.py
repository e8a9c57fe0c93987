"""Top views of the components. Each function draws in place on a `patch` whose long side is horizontal."""

from random import Random

import cv2
import numpy as np

from yolo_edu.images import Image

Color = tuple[int, int, int]

SOLDER, GOLD, BLACK, WHITE = (200, 204, 210), (224, 184, 88), (30, 31, 35), (236, 236, 228)


def draw_resistor(rng: Random, patch: Image) -> None:
    """Draw a dark block between two soldered ends, with its value printed on it."""
    _draw_block(patch, 0, 0, 1, 1, SOLDER)
    _draw_block(patch, 0.2, 0, 0.8, 1, rng.choice([BLACK, BLACK, (30, 60, 110)]))
    _draw_text(patch, rng.choice(["103", "472", "220", "331", "104"]), 0.5, 0.5, WHITE)


def draw_capacitor(rng: Random, patch: Image) -> None:
    """Draw an aluminum can on a black base. The dark segment marks its negative side."""
    height, width = patch.shape[:2]
    center, radius = (width // 2, height // 2), round(0.44 * height)
    _draw_block(patch, 0, 0.4, 1, 0.6, SOLDER)
    _draw_block(patch, 0.06, 0, 0.94, 1, BLACK)
    cv2.circle(patch, center, radius, (140, 146, 154), cv2.FILLED, cv2.LINE_AA)
    cv2.circle(patch, center, round(0.9 * radius), (214, 218, 224), cv2.FILLED, cv2.LINE_AA)
    segment = np.array(cv2.ellipse2Poly(center, (round(0.9 * radius),) * 2, 0, 125, 235, 5))
    cv2.fillConvexPoly(patch, segment, rng.choice([BLACK, (30, 60, 160), (170, 30, 40)]), cv2.LINE_AA)
    _draw_text(patch, rng.choice(["100", "220", "470"]), 0.55, 0.4, BLACK)


def draw_led(rng: Random, patch: Image) -> None:
    """Draw a colored lens in a white case."""
    height, width = patch.shape[:2]
    color = rng.choice([(235, 45, 40), (60, 215, 80), (255, 180, 20), (50, 130, 255)])
    _draw_block(patch, 0, 0.15, 1, 0.85, SOLDER)
    _draw_block(patch, 0.14, 0, 0.86, 1, WHITE)
    cv2.circle(patch, (width // 2, height // 2), round(0.38 * height), color, cv2.FILLED, cv2.LINE_AA)
    highlight = (round(0.45 * width), round(0.38 * height))
    cv2.circle(patch, highlight, height // 10, (255, 255, 255), cv2.FILLED, cv2.LINE_AA)


def draw_chip(rng: Random, patch: Image) -> None:
    """Draw a black package with pins along two sides, or all four if it is square."""
    height, width = patch.shape[:2]
    is_square = width == height
    pin_length = 0.1 if is_square else 0.2
    inset = pin_length if is_square else 0
    pin_count = max(3, round(width**0.5 * (0.9 if is_square else 0.6)))
    pitch = (0.94 - 2 * inset) / pin_count
    for pin in range(pin_count):
        start = inset + 0.03 + (pin + 0.22) * pitch
        _draw_block(patch, start, 0, start + 0.56 * pitch, 1, SOLDER)
        if is_square:
            _draw_block(patch, 0, start, 1, start + 0.56 * pitch, SOLDER)
    _draw_block(patch, inset, pin_length, 1 - inset, 1 - pin_length, (44, 45, 50))
    dimple = (round(inset * width + 0.11 * height), round((0.89 - pin_length) * height))
    cv2.circle(patch, dimple, height // 25, (95, 96, 102), cv2.FILLED, cv2.LINE_AA)
    marking = f"{rng.choice(['MCU', 'RAM', 'ADC', 'DSP'])}{rng.randrange(100, 1000)}"
    _draw_text(patch, marking, 0.5, 0.5, (176, 176, 170))


def draw_connector(rng: Random, patch: Image) -> None:
    """Draw a plastic shell around one or two rows of gold pins."""
    height, width = patch.shape[:2]
    red, green, blue = shell = rng.choice([(52, 52, 56), (232, 224, 200), (60, 120, 200), (225, 120, 40)])
    wall = 0.12 * height / width
    _draw_block(patch, 0, 0, 1, 1, shell)
    _draw_block(patch, wall, 0.12, 1 - wall, 0.88, (red * 3 // 5, green * 3 // 5, blue * 3 // 5))
    rows = rng.randint(1, 2)
    columns = round((rows + 0.5) * width / height)
    half_size = 0.18 / (rows + 0.5)
    for row in range(rows):
        for column in range(columns):
            x, y = wall + (1 - 2 * wall) * (column + 0.5) / columns, 0.12 + 0.76 * (row + 0.5) / rows
            _draw_block(
                patch,
                x - half_size * height / width,
                y - half_size,
                x + half_size * height / width,
                y + half_size,
                GOLD,
            )


def _draw_block(patch: Image, left: float, top: float, right: float, bottom: float, color: Color) -> None:
    """Draw a rectangle with a darker border, in coordinates normalized to `patch`."""
    height, width = patch.shape[:2]
    block = patch[round(top * height) : round(bottom * height), round(left * width) : round(right * width)]
    block[:] = [channel * 3 // 4 for channel in color]
    block[1:-1, 1:-1] = color


def _draw_text(patch: Image, text: str, center_x: float, width_fraction: float, color: Color) -> None:
    """Draw `text` at about `width_fraction` of the width of `patch`."""
    height, width = patch.shape[:2]
    font = cv2.FONT_HERSHEY_SIMPLEX
    scale = width_fraction * width / cv2.getTextSize(text, font, 1, 1)[0][0]
    if scale < 0.15:
        return  # too small to read
    (text_width, text_height), _ = cv2.getTextSize(text, font, scale, 1)
    origin = (round(center_x * width - text_width / 2), round(height / 2 + 0.4 * text_height))
    cv2.putText(patch, text, origin, font, scale, color, 1, cv2.LINE_AA)
