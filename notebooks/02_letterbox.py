# %% [markdown]
# # 02 · Letterbox
#
# **Images come in every shape, and the network's input is 640×640. How do we resize them without distorting
# the objects or invalidating their labels?**

# %%
import cv2
import numpy as np

from yolo_edu.course import expect, show, show_source
from yolo_edu.course.exercises import letterbox as exercises
from yolo_edu.course.figures import letterbox as figures
from yolo_edu.course.figures.boxes import plot_boxed_image
from yolo_edu.datasets.boards import component_board
from yolo_edu.ops.letterbox import LetterboxTransform, compute_letterbox, letterbox, resize_image

# %%
labelled = component_board(seed=2, size_hw=(1200, 1920))
board = labelled.read()
candidates = {
    "the photo": board,
    "cropped": resize_image(board[:, 360:1560], (640, 640)),
    "stretched": resize_image(board, (640, 640)),
    "letterboxed": letterbox(board, 640).image,
}
show(
    figures.plot_images(candidates),
    alt="A wide circuit board and three square versions: cropping removes both connectors, stretching "
    "narrows the square chip, and letterboxing keeps everything between two gray bars.",
)

# %% [markdown]
# Cropping removes the connectors at both ends. Stretching changes the **aspect ratio**, the width divided by
# the height, so the square chip becomes narrow. **Letterboxing** keeps the whole image and its aspect ratio,
# and fills the remaining pixels with gray **padding**. It is the first step of **preprocessing**, which
# converts an image to the network's input.
#
# ## Objectives
#
# In about 45 minutes you will learn to:
#
# - compute the scale and the padding that fit any image into a square;
# - choose between full padding, minimal padding and stretching;
# - map bounding boxes to the network's input and back.
#
# You need lesson 01's xyxy layout, and the slices and broadcasting of the [primer](00b_primer.ipynb).
#
# ## Resizing and padding
#
# The photo is 1920×1200, width first. To fit into 640, its width needs a **scale** of 640 / 1920 = 1/3, and
# its height needs 640 / 1200 = 0.53. To keep the aspect ratio, both sides must use one scale. Only with the
# **smaller** scale do both fit.
#
# The photo becomes 640×400. On the square, which we call the **canvas**, 240 rows remain: 120 above and 120
# below.

# %%
height, width = board.shape[:2]  # an array's shape gives the height first
scale = min(640 / height, 640 / width)
new_height, new_width = round(height * scale), round(width * scale)
top, left = (640 - new_height) // 2, (640 - new_width) // 2
resized = cv2.resize(board, (new_width, new_height))  # OpenCV takes the width first
print(f"scale {scale:.4f}, resized to shape {resized.shape}, top {top}, left {left}")

# %%
show(
    figures.plot_letterbox_steps(compute_letterbox((height, width), (640, 640))),
    alt="A 1920 by 1200 rectangle is resized to 640 by 400, and placed 120 pixels below the top of a 640 by "
    "640 canvas.",
)

# %% [markdown]
# For an image of height $h$ and width $w$, and a canvas of side $S$:
#
# $$
# r = \min\left(\frac{S}{h}, \frac{S}{w}\right) \qquad
# h' = \operatorname{round}(r h) \qquad
# \text{top} = \left\lfloor \frac{S - h'}{2} \right\rfloor
# $$
#
# and likewise for $w'$ and left. The brackets $\lfloor\,\rfloor$ round down, as Python's `//` does. If the
# padding is an odd number of rows, the extra row goes at the bottom.
#
# ### Exercise 1: Compute the resized size (easy, 3 minutes)
#
# Return the height and width of the image after scaling, before padding.


# %%
def compute_resized_hw(height, width, size):
    """Return (new_height, new_width), as integers."""
    raise NotImplementedError


exercises.FITTED_SIZE.check(compute_resized_hw)

# %% [markdown]
# ### Exercise 2: Pad to the canvas (easy, 5 minutes)
#
# Center a resized image on a canvas whose other pixels are 114 in all three channels. YOLOv5's published
# models were trained with this value. `np.full(shape, 114, np.uint8)` creates the canvas, and assigning to a
# slice copies pixels into it: `canvas[2:5, 0:4] = patch`.


# %%
def pad_image(image, canvas_height, canvas_width):
    """`image` is (height, width, 3). Return a uint8 array (canvas_height, canvas_width, 3)."""
    raise NotImplementedError


exercises.PAD.check(pad_image)

# %% [markdown]
# ## Minimal padding and rectangular inference
#
# A pixel of padding takes as long to process as any other, and the canvas need not be square. The network
# halves its input's size five times, so each side must only be a multiple of $2^5 = 32$, the network's
# largest **stride**. The next multiple of 32 above 400 is 416. This **minimal padding** is also called
# **rectangular inference**.

# %%
results = {mode: letterbox(board, 640, mode=mode) for mode in ["full", "minimal", "stretch"]}
show(
    figures.plot_letterbox_modes(results),
    alt="The full mode is square with 38% padding, the minimal mode is 640 by 416 with 4% padding, and the "
    "stretch mode is square with none.",
)

# %% [markdown]
# | Mode | Keeps the aspect ratio | Use it when |
# |---|---|---|
# | full | yes | all inputs need one size: in a batch, or for a model exported at one size |
# | minimal | yes | you process one image at a time. Here it saves 35% of the pixels |
# | stretch | no | the model was trained on stretched images |
#
# Padding affects the network's output, so the modes give slightly different boxes, as lesson 11 shows.
#
# The package computes the sizes in one function. The lines with `scale_hw` solve exercise 1, for the pair
# (height, width). `-height % stride` is the distance to the next multiple of the stride: −400 % 32 is 16.

# %%
show_source(compute_letterbox)

# %% [markdown]
# ## Mapping boxes to the canvas
#
# The chip's ground-truth box is (429, 243, 1134, 948) in the photo. Its corners need the same operations as
# the pixels, in the same order: scale, then add the padding.
#
# $$ x' = r_x \, x + \text{left} \qquad y' = r_y \, y + \text{top} $$
#
# The top-left corner moves to (429 / 3 + 0, 243 / 3 + 120) = (143, 201). Each axis has its own scale, because
# each side is rounded to whole pixels, and because of the stretch mode.

# %%
canvas, transform = letterbox(board, 640)
boxes = labelled.boxes_xyxy[:1]  # the large chip
scaled = boxes * scale
shifted = scaled + np.array([left, top, left, top])
print(boxes, "becomes", shifted.round(1))

# %%
expect(np.allclose(shifted, transform.to_canvas(boxes), atol=1), "our box equals the package's")
panels = {"the photo": (board, boxes), "scaled": (canvas, scaled), "padding added": (canvas, shifted)}
show(
    plot_boxed_image(panels),
    alt="The box fits the chip in the photo. After scaling alone, it is 120 pixels too high on the canvas. "
    "With the padding added, it fits again.",
)

# %% [markdown]
# The mistake in the middle picture raises no error, and trains the network to predict boxes 120 pixels too
# high. To find such mistakes, draw the labels on the network's actual input.
#
# ### Exercise 3: Map boxes to the canvas (medium, 5 minutes)
#
# `transform` records what the letterbox did. Use `transform.scale_xy`, which is $(r_x, r_y)$, and
# `transform.left` and `transform.top`.


# %%
def to_canvas(boxes_xyxy, transform):
    """`boxes_xyxy` is (N, 4), in source pixels. Return a new (N, 4) array in canvas pixels."""
    raise NotImplementedError


exercises.TO_CANVAS.check(to_canvas)

# %% [markdown]
# ## Rescaling boxes to the original image
#
# The network predicts boxes in canvas pixels. To draw them on the original image, the **source**, we apply
# the inverse operations in reverse order. Subtracting the padding from (143, 201) gives (143, 81), and
# dividing by 1/3 gives (429, 243). This is part of **postprocessing**.
#
# ### Exercise 4: Map boxes to the source image (medium, 5 minutes)


# %%
def to_source(boxes_xyxy, transform):
    """`boxes_xyxy` is (N, 4), in canvas pixels. Return a new (N, 4) array in source pixels."""
    raise NotImplementedError


exercises.TO_SOURCE.check(to_source)

# %% [markdown]
# The package has both directions in one class. `np.tile(pair, 2)` repeats (x, y) as (x, y, x, y).

# %%
show_source(LetterboxTransform)

# %% [markdown]
# ### Record the padding
#
# Many programs recompute the padding from the two image sizes, without rounding. A 2448×2048 photo is resized
# to 640×535, which leaves 105 rows. The top padding is 52, but the recomputed value is 52.5. Dividing by the
# scale enlarges that error to 1.9 pixels. Here is the error for photos 1000 pixels high:

# %%
widths = np.arange(1500, 4000, 37)
scales = 640 / widths
padding = 640 - np.round(1000 * scales)
errors = (padding / 2 - padding // 2) / scales
print(f"{(errors > 0).mean():.0%} of the widths have an error, of up to {errors.max():.1f} px")

# %%
show(
    figures.plot_padding_errors(widths, errors),
    alt="With recomputed padding, about half of the widths have an error, from 1 pixel for small photos to 3 "
    "pixels for large ones.",
)

# %% [markdown]
# The error occurs only when the padding is odd, so a test with few images may not find it.
#
# In the widget, make the image very wide, and compare the full and minimal modes. Which shapes need no
# padding?

# %%
from yolo_edu.course.widgets.letterbox import show_letterbox_widget

show_letterbox_widget()

# %% [markdown]
# ## Interpolation and small objects
#
# `cv2.resize` computes each new pixel from the four nearest source pixels, which is **bilinear
# interpolation**. At a scale below 1/2 it skips pixels, so thin lines can disappear. The package's
# `resize_image` prevents this by halving the image first.

# %%
thin_line = np.zeros((8, 8), np.uint8)
thin_line[:, 0] = 255
print("cv2.resize:  ", cv2.resize(thin_line, (2, 2))[0])
print("resize_image:", resize_image(thin_line, (2, 2))[0])

# %% [markdown]
# Any reduction loses detail. A defect 12 pixels wide in a 4000-pixel photo is 2 pixels wide on the canvas.
# For such objects, use **tiling**: cut the image into pieces of the canvas's size, and run the network on
# each.
#
# ### Exercise 5: Write the letterbox (medium, 6 minutes)
#
# Call your `compute_resized_hw`, then `resize_image(image, (new_height, new_width))`, then your `pad_image`.
# Return the canvas and `LetterboxTransform(source_hw, resized_hw, canvas_hw, top, left)`. Each name that ends
# in `_hw` is a pair: (height, width). Compute `top` and `left` as you did in `pad_image`.
#
# This is the first part of your own project. A passing answer is saved, and becomes part of
# `my_detector/boxes.py`. A later wrong answer never replaces it.


# %%
def my_letterbox(image, size):
    """Return (canvas, transform), for a canvas of `size` by `size` pixels."""
    raise NotImplementedError


exercises.LETTERBOX.check(my_letterbox)

# %% [markdown]
# ## In other code
#
# | Here | YOLOv5 | Ultralytics | torchvision's detectors |
# |---|---|---|---|
# | `size` | `--imgsz` | `imgsz` | `min_size`, `max_size` |
# | `letterbox` | `letterbox` | `LetterBox` | `GeneralizedRCNNTransform` |
# | `mode="minimal"` | `auto=True` | `auto=True`, `rect` | always, for each batch |
# | `to_source` | `scale_boxes` | `scale_boxes` | done inside the model |
#
# YOLOv5's detection recomputes the padding, so its boxes can differ slightly from ours. torchvision pads only
# the bottom and the right, so it has no offset to subtract.
#
# ## Key points
#
# - Letterboxing resizes by the smaller scale and then pads, which keeps the aspect ratio.
# - The canvas's sides must be multiples of 32. Minimal padding is faster, and full padding gives one size.
# - To map a box to the canvas, scale it and add the padding. To map it back, subtract and divide.
# - Record the padding that was added, and do not recompute it.
#
# ## Read more
#
# - OpenCV's [geometric transformations](https://docs.opencv.org/4.x/da/d54/group__imgproc__transform.html)
#   page lists the interpolation methods of `cv2.resize`.
#
# Next: [03 · Augmentation](03_augmentation.ipynb).
