"""The colors of every figure: the Okabe-Ito palette, which is distinguishable with color blindness."""

ORANGE, SKY, GREEN, YELLOW = "#E69F00", "#56B4E9", "#009E73", "#F0E442"
BLUE, VERMILION, PURPLE, GRAY = "#0072B2", "#D55E00", "#CC79A7", "#999999"
COLORS = (ORANGE, SKY, GREEN, VERMILION, PURPLE, BLUE, YELLOW, GRAY)


def get_class_color(class_id: int) -> str:
    """Return the hex color of `class_id`, which is the same in every figure."""
    return COLORS[class_id % len(COLORS)]
