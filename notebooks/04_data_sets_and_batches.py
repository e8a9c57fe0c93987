# %% [markdown]
# # 04 · Datasets and batches
#
# **One image has three objects, the next has none, and the third has one. How can a network process them
# together, with each label assigned to the correct image?**

# %%
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

from yolo_edu.course import DATA, expect, flawed_data, show, show_source
from yolo_edu.course.exercises import batches as exercises
from yolo_edu.course.figures import batches as figures
from yolo_edu.course.figures.augmentation import plot_split_groups
from yolo_edu.datasets.boards import DEFECTS, defect_board
from yolo_edu.datasets.checks import check_dataset
from yolo_edu.formats import read_dataset
from yolo_edu.ops.letterbox import letterbox
from yolo_edu.plots.labels import plot_box_sizes, plot_class_counts
from yolo_edu.structures import AnnotatedDataset, LabelledImage

# %%
photos = read_dataset(DATA / "photos")
_, cat, coffee, rocket = photos.split("train")
no_boxes, no_ids = np.zeros((0, 4)), np.zeros(0, int)
sky = LabelledImage(Path("sky.jpg"), 220, 120, no_boxes, no_ids, pixels=rocket.read()[:120, 210:430])

# You will write this class and this function.
photo_dataset = exercises.PhotoDataset([coffee, sky, cat], 256)
images, targets = exercises.collate_items(list(photo_dataset))
show(
    figures.plot_batch_and_targets(images, targets, photos.names),
    alt="Three square images, of coffee, empty sky and a cat, beside one table of four boxes. The table's "
    "first column is 0, 0, 0 and 2: the image that each box belongs to.",
)

# %% [markdown]
# The images are letterboxed to one size and stacked in one tensor. All ground-truth boxes go into a second
# tensor, the **targets**, whose first column identifies each box's image. Together they are a **batch**, the
# data for one training step. This lesson builds batches, and trains a small network on them.
#
# ## Objectives
#
# In about 50 minutes you will learn to:
#
# - inspect a dataset before training;
# - write a PyTorch `Dataset` and a collate function;
# - train a network with a `DataLoader`;
# - split a dataset without data leakage.
#
# You need lessons 02 and 03, and the tensors and training loop of the [primer](00b_primer.ipynb).
#
# ## Class imbalance and object sizes
#
# Suppose that you receive thirty labeled images of circuit boards. First, count the boxes of each class.

# %%
board_dataset = flawed_data.generate_flawed_dataset()
ids_by_image = [board.class_ids for split in board_dataset.splits.values() for board in split]
counts = np.bincount(np.concatenate(ids_by_image))  # how many 0s, how many 1s, and so on
print(f"the most frequent class has {counts.max() / counts.sum():.0%} of {counts.sum()} boxes")
show(
    plot_class_counts(board_dataset),
    alt="A bar for each of five classes, divided into train and val. Resistors are the most frequent, with "
    "nearly four times as many boxes as the rarest class.",
)

# %% [markdown]
# Unequal counts are called **class imbalance**. A model can then have a high overall accuracy while it never
# detects a rare class, so lesson 10's measure of accuracy, mAP, evaluates each class separately.
#
# Second, plot the sizes of the boxes *after letterboxing*. An object 30 pixels wide in an image 960 wide is
# 30 × 640 / 960 = 20 pixels wide on the canvas.

# %%
show(
    plot_box_sizes(board_dataset, input_size=640),
    alt="A point for each box, by its width and height. Most are between about 6 and 250 pixels. One is near "
    "4 pixels, in a shaded region marked too small to learn.",
)

# %% [markdown]
# The axes are logarithmic: each tick is four times the previous one. If many points were in the shaded
# region, you would need a larger input. An **outlier**, a point far from all others, is usually a labeling
# mistake.
#
# ## Checking a dataset
#
# `check_dataset` finds mistakes that a chart does not show. So does `python run.py check DIRECTORY`.

# %%
report = check_dataset(board_dataset)
print(report)

# %%
show(
    figures.plot_dataset_problems(report),
    alt="The problems: a board and its mirror image, which are in different splits; a duplicate box; and a "
    "very small box from an accidental click.",
)

# %% [markdown]
# The outlier is an accidental click. The duplicate box looks like one box, so only a program can find it. The
# mirrored image is data leakage. No such check can find a missing box or a box on the wrong object. For
# those, look at the images.
#
# ## `Dataset` and `DataLoader`
#
# Ten thousand images may not fit in memory, so training loads a few at a time. A PyTorch **`Dataset`** has
# two methods. `__len__` returns the number of items, and `__getitem__` returns the item at an index.
#
# A **`DataLoader`** chooses indices, gets their items and joins them into batches. The **batch size** is the
# number of items in a batch, and an **epoch** is one pass over all items. Ten items with a batch size of four
# give three batches in each epoch.


# %%
class ToyDataset(Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return 10 * index  # a real Dataset reads an image file here


torch.manual_seed(0)
loader = DataLoader(ToyDataset(10), batch_size=4, shuffle=True)
for epoch in range(3):
    print(f"epoch {epoch}:", [batch.tolist() for batch in loader])

# %% [markdown]
# The gradient varies greatly between single images, and is slow to compute for the whole dataset. A batch is
# a compromise. **Shuffling** gives each epoch a new random order. Without it, files that are sorted by class
# would give batches of a single class. The part of the loader that chooses the indices is its **sampler**.
#
# A detector's item is a pair of float32 tensors:
#
# | | Shape | Contents |
# |---|---|---|
# | pixels | (3, size, size) | the letterboxed image, from 0 to 1, channels first |
# | rows | (N, 5) | for each box, its class id, then cxcywh normalized by **the canvas's** size |
#
# At size 300, the 600×400 coffee photo is halved, and has 50 rows of padding above it. The spoon's center
# moves from (375, 197) to (187.5, 148.5), and its size becomes 50 × 130. We divide all four by 300:

# %%
canvas, transform = letterbox(coffee.read(), 300)
corners = transform.to_canvas(coffee.boxes_xyxy[2:]) / 300
top_left, bottom_right = corners[:, :2], corners[:, 2:]
print(np.column_stack([(top_left + bottom_right) / 2, bottom_right - top_left]).round(3))

# %% [markdown]
# The label file has 0.625, 0.4925, 0.1667 and 0.65, which are normalized by the *photo's* size. The padding
# has changed the second and the fourth.
#
# ### Exercise 1: Write a Dataset (medium, 10 minutes)
#
# Each of `images` has `.read()`, `.boxes_xyxy` and `.class_ids`, like `coffee`. An image with no boxes gives
# rows of shape (0, 5). `torch.from_numpy(array).float()` converts an array to a float32 tensor. This answer
# and the next become part of `my_detector/data.py`.


# %%
class PhotoDataset(Dataset):
    def __init__(self, images, size):
        raise NotImplementedError

    def __len__(self):
        raise NotImplementedError

    def __getitem__(self, index):
        """Return (pixels, rows), as in the table above."""
        raise NotImplementedError


exercises.DATASET.check(PhotoDataset)

# %% [markdown]
# ## The collate function: `collate_fn`
#
# A **collate function** joins items into a batch. The default one stacks tensors, so it needs equal shapes:

# %%
print([tuple(rows.shape) for _, rows in photo_dataset])
try:
    next(iter(DataLoader(photo_dataset, batch_size=3)))
except RuntimeError as error:
    print("RuntimeError:", error)

# %% [markdown]
# Tensors of 3, 0 and 1 rows cannot be stacked. YOLOv5 concatenates them, and starts each row with its **image
# index**: the position of its image in this batch. For N boxes in the whole batch, the targets have the shape
# (N, 6):
#
# $$ (\text{image index},\ \text{class id},\ c_x,\ c_y,\ w,\ h) $$
#
# A mask on the first column selects the boxes of one image.

# %%
print(tuple(images.shape), tuple(targets.shape))
print(targets.numpy().round(3))
print("boxes per image:", [len(targets[targets[:, 0] == index]) for index in range(len(images))])

# %% [markdown]
# An image with no objects is a **background image**. Training on such images reduces false positives. A
# background image has no row, but it has an image index. If the collate function skips it when counting, this
# happens:

# %%
misindexed_targets = targets.clone()
misindexed_targets[:, 0] = targets[:, 0].unique(return_inverse=True)[1]  # 0, 0, 0, 2 becomes 0, 0, 0, 1
show(
    figures.plot_batch_and_targets(images, misindexed_targets, photos.names),
    alt="The same batch with the last row's image index changed to 1. The cat's box is now on the empty sky, "
    "and the cat has no box.",
)

# %% [markdown]
# The network would learn that the sky is a cat. No error is raised, and batches without a background image
# are correct, so this bug is hard to find. Using the Dataset's `index` as the image index is also wrong.
#
# ### Exercise 2: Write the collate function (medium, 8 minutes)
#
# `torch.stack(tensors)` joins tensors along a new first axis. `torch.cat(tensors, dim=...)` joins them along
# an existing axis: 0 adds rows, and 1 adds columns. `torch.full((n, 1), value)` creates a column.


# %%
def collate_items(items):
    """`items` is a list of B pairs (pixels, rows). Return images (B, 3, H, W) and targets (N, 6)."""
    raise NotImplementedError


exercises.COLLATE.check(collate_items)

# %% [markdown]
# ## Training with a `DataLoader`: bounding-box regression
#
# We can now train the simplest kind of detector. Each image has at most one object, an orange ellipse, and
# the network predicts its cxcywh. Predicting coordinates is called **bounding-box regression**.


# %%
def generate_image(rng):
    width, height = rng.integers(40, 80, 2).tolist()
    pixels = rng.integers(0, 80, (height, width, 3), np.uint8)
    if rng.random() < 0.1:  # a background image
        return LabelledImage(Path(), width, height, no_boxes, no_ids, pixels=pixels)
    radii = rng.integers(9, 18, 2)
    center = rng.integers(radii, (width, height) - radii)
    cv2.ellipse(pixels, center.tolist(), radii.tolist(), 0, 0, 360, (255, 150, 0), cv2.FILLED)
    box_xyxy = np.concatenate([center - radii, center + radii + 1.0])
    return LabelledImage(Path(), width, height, box_xyxy[None], np.array([0]), pixels=pixels)


rng = np.random.default_rng(0)
train_images, val_images = ([generate_image(rng) for _ in range(count)] for count in (400, 64))

# %% [markdown]
# When your two exercises pass, delete `exercises.` twice in the next cell to train with your own code. The
# input size is 32, and the batch size is 16.

# %%
dataset_class, collate_fn = exercises.PhotoDataset, exercises.collate_items
train_loader = DataLoader(dataset_class(train_images, 32), 16, shuffle=True, collate_fn=collate_fn)
val_loader = DataLoader(dataset_class(val_images, 32), len(val_images), collate_fn=collate_fn)

# %% [markdown]
# `nn.Sequential` runs its layers in order. Three convolutions with a stride of 2 reduce 32×32 pixels to 16
# feature maps of 4×4. A **linear layer** computes each of the four outputs as a weighted sum of those values.

# %%
torch.manual_seed(0)
layers = []
for in_channels, out_channels in [(3, 8), (8, 16), (16, 16)]:
    convolution = nn.Conv2d(in_channels, out_channels, 3, stride=2, padding=1)
    layers += [convolution, nn.BatchNorm2d(out_channels), nn.SiLU()]
model = nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(4))  # Lazy: infers its input size

# %% [markdown]
# The optimizer is **Adam**, which adapts the step size for each parameter. The loss is the mean
# squared error, `mse_loss`. `predictions[image_index]` has one row for each target.

# %% tags=["nbval-ignore-output"]
model.train()
optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
for epoch in range(6):
    losses = []
    for batch_images, batch_targets in train_loader:
        predictions = model(batch_images)  # forward pass: (batch, 4)
        image_index = batch_targets[:, 0].long()  # an index must be an integer
        loss = nn.functional.mse_loss(predictions[image_index], batch_targets[:, 2:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(f"epoch {epoch}: mean squared error {np.nanmean(losses):.4f}")

# %%
batch_images, batch_targets = next(iter(val_loader))
model.eval()
with torch.no_grad():  # inference needs no gradients
    predictions = model(batch_images)
errors = predictions[batch_targets[:, 0].long()] - batch_targets[:, 2:]
error_pixels = batch_images.shape[-1] * errors.abs().mean()
expect(error_pixels < 2.5, "the mean error on the validation images is below 2.5 pixels")
show(
    figures.plot_predicted_boxes(batch_images[:8], predictions[:8]),
    alt="Eight validation images with the predicted boxes. Each box is near its orange ellipse. A "
    "background image gets a box too.",
)

# %% [markdown]
# The boxes are not exact, but the network locates ellipses in images that it was not trained on. It always
# outputs one box, even for a background image. Lessons 05 to 08 build a network for any number of objects.
#
# ## Worker processes: `num_workers`
#
# The network waits while each batch is loaded. With `num_workers=2`, a `DataLoader` starts two more Python
# processes, its **workers**, which load the next batches during training.

# %%
show(
    figures.plot_worker_timeline(),
    alt="A timeline. One process alternates loading and training, and takes eight time units for four "
    "batches. With a worker that loads the next batch during training, it takes five.",
)

# %% [markdown]
# A worker must import the Dataset's class and the collate function, and it cannot import them from a
# notebook. The error is "DataLoader worker exited unexpectedly". So in a notebook, keep `num_workers=0`, or
# move both definitions to a `.py` file. In a script, put the training under `if __name__ == "__main__":`,
# because each worker imports the script.
#
# ## Train, validation and test splits
#
# | Split | Typical fraction | Purpose |
# |---|---|---|
# | train | 80% | computing gradients |
# | validation, or val | 10% | choosing hyperparameters, and when to stop |
# | test | 10% | measuring the final model, once |
#
# The validation accuracy predicts the accuracy on new images only if the validation images are new. Suppose
# that you take four photos of each of 12 boards. A random split of the *files* puts near-duplicates in both
# splits, which is lesson 03's data leakage. A **group split** keeps all images of one source together:

# %%
board_ids = np.repeat(np.arange(12), 4)  # the board in each photo
rng = np.random.default_rng(0)
splits = {
    "split by file": rng.permutation(len(board_ids)) < len(board_ids) / 4,
    "split by board": np.isin(board_ids, rng.choice(np.unique(board_ids), 3, replace=False)),
}
for name, in_val in splits.items():
    leaked = np.isin(board_ids[in_val], board_ids[~in_val])
    print(f"{name}: {leaked.sum()} of {in_val.sum()} validation photos show a training board")

# %%
masks = {name: in_val.reshape(board_ids[-1] + 1, -1) for name, in_val in splits.items()}
show(
    plot_split_groups(masks, "boards", "photos"),
    alt="Twelve boards with four photos each. Split by file, every validation photo has another photo of its "
    "board in training. Split by board, three whole boards are in validation.",
)

# %% [markdown]
# A group can be one board, one video or one day of photographs. Split by whatever will be new when the model
# is used. If a dataset has no validation split, the package creates one, and groups images that look alike or
# were taken seconds apart. When you know the groups, make the split yourself.
#
# ## Mosaic batches and crop batches
#
# A **recipe** is a complete set of training choices, and the package has two. The **classic** recipe is
# YOLOv5's. Its `Dataset` applies lesson 03's transforms to whole images. `settings.mosaic`, `.mixup`,
# `.fliplr` and `.flipud` are probabilities. In place of an index, its sampler passes a key that includes a
# seeded random generator, so every batch is reproducible.

# %%
from yolo_edu.dataloader.crops import CropSettings, build_crop_loader
from yolo_edu.dataloader.whole_images import MosaicDataset
from yolo_edu.ops.tiling import ResizeConfig
from yolo_edu.training.recipes import load_recipe, override_recipe
from yolo_edu.training.recipes.classic import build_mosaic_loader

show_source(MosaicDataset.__getitem__)

# %%
train = [defect_board(seed) for seed in range(8)]
recipe = override_recipe(load_recipe("classic"), {"batch_size": 4})
mosaic_loader = build_mosaic_loader(AnnotatedDataset(list(DEFECTS), {"train": train}, flips="all"), recipe)
mosaic_batch = next(iter(mosaic_loader))
show(
    figures.plot_batch(*mosaic_batch),
    alt="A batch of four mosaics of black-and-white boards, with small boxes on their defects. Nearly all of "
    "each image is background.",
)

# %% [markdown]
# Nearly all of these pixels are background, and each takes as long to compute as a pixel of a defect. The
# **fast** recipe, like your own project, therefore trains on small crops. Most crops contain an object. The
# others are at random positions, so that the network also learns the background.

# %%
settings = CropSettings(side=128, batch_size=16, flips="all")
crop_loader = build_crop_loader(train, ResizeConfig(scale=1.0), get_settings=lambda: settings)
crop_batch = next(iter(crop_loader))
show(
    figures.plot_batch(*crop_batch, columns=8),
    alt="A batch of sixteen small crops. Most contain one or two defects, at any position.",
)

# %%
for name, batch in {"mosaics": mosaic_batch, "crops": crop_batch}.items():
    megapixels = batch.images[:, 0].numel() / 1e6
    print(f"{name}: {len(batch.targets) / megapixels:.0f} boxes per million pixels")

# %% [markdown]
# ## In other code
#
# - **YOLOv5** builds its loader with `create_dataloader`. Its Dataset is `LoadImagesAndLabels`, and its
#   `targets` have our six columns.
# - **Ultralytics** has `YOLODataset`. Its batch is a dictionary: `img` holds the images, and `batch_idx`,
#   `cls` and `bboxes` hold our columns.
# - **torchvision's** detectors take a list of images and a list of dictionaries, with `boxes` (xyxy, in
#   pixels) and `labels`. They need no image index, so the collate function is `tuple(zip(*batch))`.
# - In both YOLO packages, the `workers` option sets `num_workers`.
#
# ## Key points
#
# - Before training, count the classes, plot the sizes, run `check`, and look at some images.
# - A `Dataset` returns one item for an index. A `DataLoader` shuffles the items and collates them.
# - A batch is images (B, 3, H, W) and targets (N, 6): image index, class id and normalized cxcywh.
# - The image index is the position in the batch. A background image has an index, but no row.
# - Workers can use only classes and functions that they can import.
# - Split by group, and use the test split only at the end.
#
# ## Read more
#
# - PyTorch's [`torch.utils.data`](https://docs.pytorch.org/docs/stable/data.html), on samplers, collation and
#   workers.
# - Barz and Denzler's [Do We Train on Test Data?](https://arxiv.org/abs/1902.00423) found near-duplicates of
#   10% of CIFAR-100's test images.
# - [docs/check.md](../docs/check.md) lists everything that `check` tests.
#
# Next: [05 · The backbone](05_backbone.ipynb).
