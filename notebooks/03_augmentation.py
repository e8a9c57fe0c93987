# %% [markdown]
# # 03 · Augmentation
#
# **Labeling an image takes minutes, and a network needs thousands. Can we make new training images from old
# ones, and keep their labels correct?**

# %%
import re

import cv2
import numpy as np

from yolo_edu.course import DATA, expect, show, show_source
from yolo_edu.course.exercises import augmentation as exercises
from yolo_edu.course.figures import augmentation as figures
from yolo_edu.dataloader.batch import Sample
from yolo_edu.dataloader.loading import load_sample
from yolo_edu.dataloader.transforms import build_mosaic, sample_warp_matrix, warp_sample
from yolo_edu.datasets.boards import DEFECTS, defect_board
from yolo_edu.formats import read_dataset
from yolo_edu.ops.tiling import ResizeConfig

photos = read_dataset(DATA / "photos")
photo = next(photo for photo in photos.split("train") if photo.path.name == "coffee.jpg")
image, boxes, class_ids = photo.read(), photo.boxes_xyxy.round(), photo.class_ids

# %%
import albumentations as A

# This lesson explains these lines.
transforms = [A.HorizontalFlip(), A.Affine((0.6, 1.3), (-0.2, 0.2), keep_ratio=True, fill=114, p=1)]
bbox_params = A.BboxParams(format="pascal_voc", label_fields=["ids"])
pipeline = A.Compose([*transforms, A.HueSaturationValue(5, 60, 50, p=1)], bbox_params, seed=3)
versions = {"the photo": (image, boxes, class_ids)}
for index in range(1, 4):
    result = pipeline(image=image, bboxes=boxes, ids=class_ids)
    versions[f"version {index}"] = result["image"], result["bboxes"], result["ids"]

# %%
show(
    figures.plot_samples(versions, height=1.3),
    alt="A cup of coffee and three versions that are flipped, scaled, translated and recolored. In each, the "
    "boxes still fit the cup, the saucer and the spoon.",
)

# %% [markdown]
# To a network these are four different inputs, but only the first had to be labeled. Changing training
# images at random is called **data augmentation**, and each kind of change is a **transform**. Transforming
# the pixels is easy. Most of this lesson is about transforming the bounding boxes with them.
#
# ## Objectives
#
# In about 60 minutes you will learn to:
#
# - measure how augmentation reduces overfitting, and avoid data leakage;
# - transform bounding boxes through a flip, a crop and a rotation;
# - build an Albumentations pipeline that returns tensors;
# - choose transforms that suit your classes, and explain mosaic and mixup.
#
# You need lesson 01's box layouts, and the masks and broadcasting of the [primer](00b_primer.ipynb).
#
# ## Overfitting and the validation set
#
# We have no network yet, so we test augmentation on **classification**: naming the one object in an image.
# Our images are lesson 00's defects, each cropped and resized to 24×24 pixels.

# %%
patches, patch_ids = [], []
for board in map(defect_board, range(60)):
    gray = board.read()[..., 0].copy()
    for left, top, right, bottom in board.boxes_xyxy.astype(int):
        patch = gray[top:bottom, left:right]
        patches.append(cv2.resize(patch, (24, 24), interpolation=cv2.INTER_NEAREST_EXACT))
    patch_ids.extend(board.class_ids)
patches, patch_ids = np.array(patches, float), np.array(patch_ids)
print(patches.shape)

# %% [markdown]
# A **nearest-neighbor classifier** stores its **training set**. For a new image, it finds the stored image
# with the smallest sum of squared pixel differences, and predicts that image's class. We measure it on a
# **validation set**: labeled images that are not used for training. Its **accuracy** is the fraction of
# correct predictions.


# %%
def find_nearest(stored, queries):
    """Return, for each of `queries`, the index of the nearest image in `stored`."""
    a, b = stored.reshape(len(stored), -1), queries.reshape(len(queries), -1)
    return ((a**2).sum(axis=1) - 2 * b @ a.T).argmin(axis=1)  # (a - b)², without the constant b²


def compute_accuracy(stored, stored_ids, queries, query_ids):
    return (stored_ids[find_nearest(stored, queries)] == query_ids).mean()


train_set, val_set = (patches[:30], patch_ids[:30]), (patches[200:], patch_ids[200:])
print(f"training accuracy:   {compute_accuracy(*train_set, *train_set):.0%}")
print(f"validation accuracy: {compute_accuracy(*train_set, *val_set):.0%}")

# %%
nearest = find_nearest(train_set[0], val_set[0][:8])
show(
    figures.plot_nearest_patches(train_set, val_set, nearest, DEFECTS),
    alt="Eight validation defects, each above its nearest training defect. A cross marks each pair whose "
    "classes differ.",
)

# %% [markdown]
# High accuracy on the training set with low accuracy on new images is **overfitting**. Networks overfit small
# datasets too. This classifier has no information that a rotated defect keeps its class, but we can provide
# it with examples. Four rotations of an image and four of its mirror image give eight orientations.


# %%
def apply_all_orientations(pixels, ids):
    flipped_pair = pixels, pixels[:, :, ::-1]  # (N, rows, columns), and its mirror image
    rotated = [np.rot90(images, k, axes=(1, 2)) for images in flipped_pair for k in range(4)]
    return np.concatenate(rotated), np.tile(ids, 8)


counts, baseline, augmented = [15, 30, 60, 120, 200], [], []
for count in counts:
    subset = patches[:count], patch_ids[:count]
    baseline.append(compute_accuracy(*subset, *val_set))
    augmented.append(compute_accuracy(*apply_all_orientations(*subset), *val_set))
    print(f"{count:3} labels: {baseline[-1]:.0%} without augmentation, {augmented[-1]:.0%} with it")

# %%
expect(all(np.greater(augmented, baseline)), "augmentation raises the accuracy at every count")
show(
    figures.plot_accuracy_curves(counts, baseline, augmented),
    alt="The validation accuracy rises with the number of labels. The curve with augmentation is above the "
    "curve without it everywhere.",
)

# %% [markdown]
# Thirty labels with augmentation are about as good as two hundred without it. Augmentation adds only one kind
# of information: **which changes do not affect the class**. It cannot replace images of an object that you
# have never photographed.
#
# ## Horizontal flip
#
# A **geometric transform** moves pixels, so it must also move the boxes. Flip the photo, which is 600 pixels
# wide. The spoon's right edge was at 425, which is 175 from the right side. After the flip it is 175 from the
# left side, and it is the *left* edge. In an image of width $W$, with $y$ unchanged:
#
# $$ x_1' = W - x_2 \qquad x_2' = W - x_1 $$

# %%
mirrored, spoon = image[:, ::-1], class_ids[2:]
flipped_box = np.array([[600 - 425, 67, 600 - 325, 327]])
panels = {"the photo": (image, boxes[2:], spoon), "pixels flipped": (mirrored, boxes[2:], spoon)}
show(
    figures.plot_samples(panels | {"both flipped": (mirrored, flipped_box, spoon)}, photos.names),
    alt="The box fits the spoon in the photo. With only the pixels flipped it contains part of the cup. With "
    "the box flipped too, it fits the spoon again.",
)

# %% [markdown]
# ### Exercise 1: Flip the boxes (easy, 4 minutes)


# %%
def flip_boxes(boxes_xyxy, width):
    """`boxes_xyxy` is (N, 4). Return a new (N, 4) array: the boxes after a horizontal flip."""
    raise NotImplementedError


exercises.FLIP.check(flip_boxes)

# %% [markdown]
# ## Cropping, clipping and visibility
#
# A **crop** keeps a rectangular window of the image. Take the window (350, 100, 550, 400), which is 200 wide
# and 300 high. The spoon's box, (325, 67, 425, 327), needs three steps:
#
# 1. **Translate**, which means to move. Subtracting the new origin, (350, 100), gives (−25, −33, 75, 227).
# 2. **Clip**, which means to limit each coordinate to the image: (0, 0, 75, 227).
# 3. **Filter** by visibility. The area was 100 × 260 = 26,000 and is now 75 × 227 = 17,025, or 65%.
#
# $$ \text{visibility} = \frac{\text{area after clipping}}{\text{area before clipping}} $$


# %%
def compute_area(boxes_xyxy):
    return (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).prod(axis=1)


window = left, top, right, bottom = 350, 100, 550, 400
shifted = boxes - [left, top, left, top]
visible = shifted.clip(0, [right - left, bottom - top] * 2)
visibilities = compute_area(visible) / compute_area(shifted)
for class_id, box, visibility in zip(class_ids, visible, visibilities, strict=True):
    print(f"{photos.names[class_id]:7} {box}  {visibility:.0%} visible")

# %%
crop = Sample(image[top:bottom, left:right], visible, class_ids)  # an image with its labels
show(
    figures.plot_crop(Sample(image, boxes, class_ids), window, crop, photos.names),
    alt="A dashed window on the right of the photo, and the crop. It contains 65% of the spoon's box, 29% of "
    "the saucer's, and 18% of the cup's, which is a narrow part of its rim.",
)

# %% [markdown]
# If we keep the cup's box, the network must detect a cup that is hardly visible. If we remove it, those
# pixels become **background**, the name for everything outside the boxes. We decide with a threshold,
# `min_visibility`. A setting that we choose, and that training does not learn, is a **hyperparameter**.
#
# ### Exercise 2: Crop the labels (medium, 8 minutes)
#
# Implement the three steps for any window. You may use `compute_area`. Keep the boxes whose visibility is at
# least `min_visibility`, in their original order, together with their class ids.


# %%
def crop_labels(boxes_xyxy, class_ids, window_xyxy, min_visibility):
    """Given (N, 4) boxes and (N,) ids, return the remaining (boxes, ids), in the crop's pixels."""
    raise NotImplementedError


exercises.CROP.check(crop_labels)

# %% [markdown]
# ## Rotation
#
# A bounding box is always parallel to the axes, so it cannot rotate. We rotate its **four corners**, and take
# their bounding box. Take a point that is $a$ pixels to the right of the center $(c_x, c_y)$ and $b$ pixels
# below it. A counterclockwise rotation by the angle $\theta$ moves it to
#
# $$ x' = c_x + a \cos\theta + b \sin\theta \qquad y' = c_y - a \sin\theta + b \cos\theta $$
#
# Rotate the box (30, 45, 70, 55) about (50, 50) by 36.87°, whose cosine is 0.8 and whose sine is 0.6. The
# top-right corner has $a = 20$ and $b = -5$, so it moves to x = 50 + 16 − 3 = 63 and y = 50 − 12 − 4 = 34.

# %%
offset_x, offset_y = np.array([-20, 20, 20, -20]), np.array([-5, -5, 5, 5])
x = 50 + offset_x * 0.8 + offset_y * 0.6
y = 50 - offset_x * 0.6 + offset_y * 0.8
print("x:", x, " y:", y)

# %%
show(
    figures.plot_rotated_corners(np.array([30, 45, 70, 55]), np.column_stack([x, y])),
    alt="A box of 40 by 10, and the same box rotated. The bounding box of its four corners extends from "
    "(31, 34) to (69, 66).",
)

# %% [markdown]
# The new box extends from the minimum x and y to the maximum: (31, 34, 69, 66). Its size has grown from
# 40 × 10 to 38 × 32. That is correct for an object that fills the corners of its box, such as a book, but too
# large for a round object:

# %%
padded = cv2.copyMakeBorder(image, 120, 120, 20, 20, cv2.BORDER_CONSTANT, value=(114, 114, 114))
saucer = Sample(padded, boxes[1:2] + np.array([20, 120, 20, 120]), class_ids[1:2])
show(
    figures.plot_box_growth(saucer, angles=[0, 15, 45]),
    alt="The saucer rotated by 0, 15 and 45 degrees. Its size is constant, while its box grows to 1.5 and "
    "then 2 times the area, and no longer touches it.",
)

# %% [markdown]
# The dashed line is the original box, rotated. A network that is trained on boxes that are too large predicts
# boxes that are too large, so keep the angles small. Multiples of 90° are exact.
#
# ### Exercise 3: Rotate a box (medium, 8 minutes)
#
# `np.sin` and `np.cos` take radians, which `np.radians(degrees)` returns.


# %%
def rotate_box(box_xyxy, degrees, center_xy):
    """Return the xyxy bounding box of `box_xyxy` rotated counterclockwise about `center_xy`."""
    raise NotImplementedError


exercises.TURN.check(rotate_box)

# %% [markdown]
# ### Affine transforms
#
# Translation, scaling and rotation are **affine transforms**: each has the form $x' = p\,x + q\,y + s$, and
# likewise for $y'$. The coefficients are stored in a matrix, and `@`, matrix multiplication, applies them. In
# the package's `warp_sample`, read from `warped` onward. It combines exercises 3 and 2: take the minimum and
# the maximum, clip, and filter.

# %%
show_source(warp_sample)

# %% [markdown]
# ## Albumentations: `Compose` and `BboxParams`
#
# The **Albumentations** library has dozens of transforms. `Compose` joins them into a **pipeline**, in which
# each transform runs with its own probability `p`. `BboxParams` declares the format of your boxes:
#
# | `format` | Layout | Unit |
# |---|---|---|
# | `"pascal_voc"` | xyxy | pixels |
# | `"coco"` | xywh | pixels |
# | `"yolo"` | cxcywh | normalized |
# | `"albumentations"` | xyxy | normalized |
#
# A **label field** is an argument, named by you, with one entry for each box. When the pipeline removes a
# box, it removes that entry too. Here is the same crop:

# %%
bbox_params = A.BboxParams(format="pascal_voc", label_fields=["names"])
pipeline = A.Compose([A.Crop(350, 100, 550, 400)], bbox_params=bbox_params)
result = pipeline(image=image, bboxes=boxes, names=["cup", "saucer", "spoon"])
print(result["image"].shape, result["names"], result["bboxes"].round(), sep="\n")

# %% [markdown]
# The boxes equal ours. By default, every box with a visible part is kept. There are two filters:
# `min_visibility`, as in exercise 2, and `min_area`, in pixels after clipping. Here the cup's area is 12,272,
# the spoon's 17,025 and the saucer's 37,700, so the filters keep different boxes:

# %%
crops = {}
for option, value in [("min_visibility", 0), ("min_visibility", 0.5), ("min_area", 20_000)]:
    bbox_params = A.BboxParams(format="pascal_voc", label_fields=["ids"], **{option: value})
    pipeline = A.Compose([A.Crop(350, 100, 550, 400)], bbox_params)
    result = pipeline(image=image, bboxes=boxes, ids=class_ids)
    crops[f"{option}={value}"] = result["image"], result["bboxes"], result["ids"]
    print(f"{option}={value} keeps", [photos.names[int(class_id)] for class_id in result["ids"]])

# %%
show(
    figures.plot_samples(crops, photos.names, height=2.3),
    alt="The same crop three times. With no filter it has three boxes. A visibility of 0.5 keeps only the "
    "spoon, and an area of 20,000 pixels keeps only the saucer.",
)

# %% [markdown]
# Keep `min_area` far below the area of your smallest real object.
#
# In the widget, raise `min_visibility`. Which box is removed first? Then rotate the photo by 45°, and compare
# the areas of the boxes.

# %%
from yolo_edu.course.widgets.augmentation import show_augmentation_widget

show_augmentation_widget()

# %% [markdown]
# ### The class id comes last
#
# Without a label field, Albumentations takes and returns the class id as the *last* of five values. A YOLO
# label file has it *first*. So you cannot save the result directly, even with `format="yolo"`:

# %%
pipeline = A.Compose([A.HorizontalFlip(p=1)], A.BboxParams(format="yolo"))
row = pipeline(image=image, bboxes=[[0.625, 0.4925, 0.1667, 0.65, 2]])["bboxes"][0]
print("saved: ", *(f"{value:.4g}" for value in row))
print(f"read as: class {int(row[0])}, with a box {row[4]:g} times as high as the image")

# %% [markdown]
# ### Invalid boxes: "Expected x_min to be in the range [0.0, 1.0]"
#
# An object 100 pixels wide touches the photo's left side. A label file rounds its center, 50 / 600, to
# 0.083333 and its width to 0.166667. Its left edge is then 0.083333 − 0.166667 / 2 = −0.0000005, which is
# outside the image. Albumentations raises an error, as it does for a box of zero height.

# %%
invalid_boxes = [[0.083333, 0.5, 0.166667, 0.5, 0], [0.5, 0.5, 0.2, 0, 0]]
for row in invalid_boxes:
    try:
        pipeline(image=image, bboxes=[row])
    except ValueError as error:
        print("ValueError:", re.sub(r" for bbox \[[^]]*\]|, got.*", "", str(error)))  # omit the values

# %% [markdown]
# `clip=True` clips the input boxes to the image, and `filter_invalid_bboxes=True` removes boxes with no area.

# %%
bbox_params = A.BboxParams(format="yolo", clip=True, filter_invalid_bboxes=True)
pipeline = A.Compose([A.HorizontalFlip(p=1)], bbox_params)
print(np.round(pipeline(image=image, bboxes=invalid_boxes)["bboxes"], 4))

# %% [markdown]
# ### Exercise 4: Augment YOLO rows (medium, 6 minutes)
#
# The given `pipeline` has `format="yolo"` and `label_fields=["class_ids"]`, and it can remove boxes. Call it
# once, and return rows for a label file. `np.column_stack([a, b])` joins an (N,) array and an (N, 4) array.


# %%
def augment_rows(pipeline, image, rows):
    """`rows` is (N, 5): the class id, then normalized cxcywh. Return the new rows in that format."""
    raise NotImplementedError


exercises.ROWS.check(augment_rows)

# %% [markdown]
# ### From an array to a tensor: `ToTensorV2`
#
# A training pipeline ends with `ToTensorV2`, which returns a tensor with its channels first. **It does not
# divide by 255**, unlike torchvision's `ToTensor`, so put `ToFloat` before it. The boxes remain an array.

# %%
for transforms in ([A.ToTensorV2()], [A.ToFloat(max_value=255), A.ToTensorV2()]):
    tensor = A.Compose(transforms)(image=image)["image"]
    print(tuple(tensor.shape), tensor.dtype, "maximum:", tensor.max().item())

# %% [markdown]
# ## Label-preserving transforms
#
# A transform is **label-preserving** if it does not change an object's class. That depends on your classes,
# so no library can check it. These four transforms are not label-preserving:

# %%
letter, hot_tap = figures.draw_sign("b", (60, 60, 60)), figures.draw_sign("", (213, 60, 0))
pin_hole = np.dstack([patches[patch_ids == DEFECTS.index("pin-hole")][0]] * 3).astype(np.uint8)
pairs = {
    "flip:\nb becomes d": (letter, letter[:, ::-1]),
    "swap channels:\nhot becomes cold": (hot_tap, hot_tap[..., ::-1]),
    "invert: pin-hole\nbecomes copper": (pin_hole, 255 - pin_hole),
    "strong blur:\npin-hole disappears": (pin_hole, cv2.medianBlur(pin_hole, 21)),
}
show(
    figures.plot_image_pairs(pairs),
    alt="Four transforms that change a class. A flipped b is a d. A red tap becomes blue. A white hole in "
    "black copper becomes a black spot on white. A strong blur removes the hole.",
)

# %% [markdown]
# Ask two questions about each transform. Is the label still correct? Could your camera take a similar image?
#
# | Objects | Suitable | Not suitable |
# |---|---|---|
# | defects on scanned boards | all eight orientations | inversion, strong blur |
# | people, cups, cars | horizontal flip, brightness, scale | vertical flip, which never occurs |
# | letters, digits, arrows | brightness, scale, small rotations | flips; 180° rotation (6 and 9) |
# | ripe fruit, colored wires | flips, scale | large color changes, grayscale |
#
# For this reason, the package flips nothing unless `data.yaml` says `flips: horizontal` or `flips: all`.
#
# ### Draw boxes on a copy
#
# `cv2.rectangle` changes its array in place. If you train on that array, every object has a rectangle around
# it. The network then learns to detect rectangles, and finds nothing in new images.

# %%
training_image = image.copy()
preview = cv2.rectangle(training_image, (325, 67), (425, 327), (0, 255, 255), 3)
print("the preview is the training image:", np.shares_memory(preview, training_image))

# %% [markdown]
# ## Online and offline augmentation
#
# **Offline augmentation** saves a few transformed copies of each image as files. **Online augmentation**
# transforms an image each time that it is loaded. An **epoch** is one pass over the training set, so 100
# epochs give 100 versions of each image.

# %%
transforms = [A.RandomCrop(300, 420), A.HorizontalFlip(), A.RandomBrightnessContrast(p=1)]
bbox_params = A.BboxParams(format="pascal_voc", label_fields=["ids"], min_visibility=0.5)
pipeline = A.Compose(transforms, bbox_params, seed=0)
results = [pipeline(image=image, bboxes=boxes, ids=class_ids) for epoch in range(100)]
print(len({result["image"].tobytes() for result in results}), "different images in 100 epochs")

# %% [markdown]
# Online augmentation is the usual choice. Use offline augmentation to inspect the copies, or when a training
# program cannot augment: `python run.py augment SOURCE NEW --copies 4`.
#
# ## Data leakage
#
# Offline copies look like any other files, which makes one mistake easy. We make five noisy copies of each of
# 60 defects, and *then* choose a fifth of the copies for validation. We compare that with choosing a fifth of
# the *defects*.

# %%
rng = np.random.default_rng(0)
original = np.repeat(np.arange(60), 5)  # the defect that each copy comes from
copies = (patches[original] + rng.integers(-20, 21, (len(original), 24, 24))).clip(0, 255)
copy_ids = patch_ids[original]
orders = {
    "augment, then split": rng.permutation(len(original)) % 5 == 0,
    "split, then augment": original % 5 == 0,
}
for order, in_val in orders.items():
    stored = copies[~in_val], copy_ids[~in_val]
    val_accuracy = compute_accuracy(*stored, copies[in_val], copy_ids[in_val])
    print(
        f"{order}: {val_accuracy:.0%} in validation, {compute_accuracy(*stored, *val_set):.0%} on new defects"
    )

# %%
val_masks = {order: in_val.reshape(original[-1] + 1, -1)[:15] for order, in_val in orders.items()}
show(
    figures.plot_split_groups(val_masks, "defects", "copies"),
    alt="Fifteen defects with five copies each. When augmented first, many defects have copies in both sets. "
    "When split first, all copies of a defect are in one set.",
)

# %% [markdown]
# In each shaded column, a validation image has a **near-duplicate**, an almost identical image, in the
# training set. The validation accuracy is therefore much higher than the accuracy on new defects. This is
# **data leakage**: information about the validation set has reached training. The second method trains on
# only 48 defects, so it is less accurate, but its validation accuracy is a fair estimate. **Split first, and
# augment only the training set.**
#
# ## Mosaic augmentation
#
# **Mosaic** combines four images. They meet at a random point on a canvas with twice the input's side. Each
# box is translated by the position of its image. If the point is (300, 350), a top-left image of 320×213
# starts at (300 − 320, 350 − 213) = (−20, 137). Its boxes move by that offset, and are clipped.

# %%
show_source(build_mosaic)

# %% [markdown]
# A random affine transform then scales the canvas and crops it to the input size, here 320×320:

# %%
samples = [load_sample(photo, ResizeConfig((320, 320))) for photo in photos.split("train")]
rng = np.random.default_rng(1)
mosaic = build_mosaic(samples, 320, rng)
matrix = sample_warp_matrix((640, 640), (320, 320), rng, scale=0.5, translate=0.1)
mosaic_input = warp_sample(mosaic, matrix, (320, 320))
show(
    figures.plot_samples({"the canvas, 640×640": mosaic, "the input, 320×320": mosaic_input}, height=2.4),
    alt="Four photos meet at one point of a gray canvas, with all their boxes. A square from its middle "
    "contains parts of all four.",
)

# %% [markdown]
# One input now contains objects from four images, at new sizes and in new surroundings. The network can no
# longer recognize a cup by the table around it.
#
# ## Mixup
#
# **Mixup** is a weighted mean of two images, with a random weight $\lambda$ near 0.5:
#
# $$ \lambda \cdot \text{first} + (1 - \lambda) \cdot \text{second} $$
#
# At $\lambda = 0.6$, the values 200 and 100 give 160. No pixel moves, so the boxes of *both* images are kept.

# %%
first, second = samples[1:3]  # the cat and the coffee, both 320×213
weight = rng.beta(32, 32)  # random, near 0.5
mixed_image = cv2.addWeighted(first.image, weight, second.image, 1 - weight, 0)
mixed_boxes = np.concatenate([first.boxes_xyxy, second.boxes_xyxy])
mixed = Sample(mixed_image, mixed_boxes, np.concatenate([first.class_ids, second.class_ids]))
show(
    figures.plot_samples({"first": first, "second": second, "mixup": mixed}),
    alt="A cat, a cup of coffee, and their weighted mean, in which both are visible and every box is kept.",
)

# %% [markdown]
# More augmentation is not always better. It makes the task harder, so it can lower the accuracy of a short
# training run. Compare settings on the validation set.
#
# ## In other code
#
# YOLOv5 reads these hyperparameters from a `hyp.*.yaml` file, and Ultralytics takes them as arguments of
# `train`. torchvision's transforms are in `torchvision.transforms.v2`.
#
# | Transform | YOLOv5 and Ultralytics, with defaults | torchvision |
# |---|---|---|
# | flips | `fliplr: 0.5`, `flipud: 0` | `RandomHorizontalFlip`, `RandomVerticalFlip` |
# | affine | `degrees: 0`, `translate: 0.1`, `scale: 0.5` | `RandomAffine` |
# | **HSV jitter**: random hue, saturation and brightness | `hsv_h`, `hsv_s`, `hsv_v` | `ColorJitter` |
# | mosaic, mixup | `mosaic: 1`, `mixup: 0` | `MixUp`, for classification only |
# | clip, filter | automatic | `ClampBoundingBoxes`, `SanitizeBoundingBoxes` |
#
# Both YOLO packages flip horizontally by default, so set `fliplr` to 0 for text or arrows.
#
# ## Key points
#
# - Augmentation reduces overfitting, if its transforms preserve the labels.
# - A geometric transform must move the boxes. A flip exchanges two edges. A crop translates, clips and
#   filters. A rotation needs all four corners, and enlarges the box.
# - Give Albumentations the correct `format`, a label field, `clip=True` and `filter_invalid_bboxes=True`.
# - `ToTensorV2` does not divide by 255.
# - Split first, augment only the training set, and draw on a copy.
#
# ## Read more
#
# - Albumentations' [guide to
#   boxes](https://albumentations.ai/docs/3-basic-usage/bounding-boxes-augmentations/). This course uses
#   version 2.0.8, and later versions rename some options.
# - [YOLOv4](https://arxiv.org/abs/2004.10934), by Bochkovskiy, Wang and Liao, for mosaic.
# - [Bag of Freebies for Training Object Detection Neural Networks](https://arxiv.org/abs/1902.04103), by
#   Zhang and others, for mixup with boxes.
# - [docs/augmentation.md](../docs/augmentation.md) describes the `augment` command.
#
# Next: [04 · Datasets and batches](04_data_sets_and_batches.ipynb).
