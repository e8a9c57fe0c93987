# %% [markdown]
# # 14 · Your own data
#
# **You want to detect something that no published model knows. How many photos does that take, and what do
# you do with them?**
#
# First, see what a published model does know. The official YOLOv5n weights detect the 80 classes of the COCO
# dataset, such as people, cups and cats. Set `DOWNLOAD = True` to download them from GitHub (4 MB), and real
# practice photos too. The weights belong to Ultralytics and have the **GPL-3.0** license (their project is
# now AGPL-3.0), not this course's MIT license. That license probably also applies to a model that you train
# from them.

# %%
from pathlib import Path
from tempfile import TemporaryDirectory

import yolo_edu
from yolo_edu.course import DATA, expect, show, show_source
from yolo_edu.course.exercises import own_data as exercises
from yolo_edu.course.figures import own_data as figures

# %%
DOWNLOAD = False
PHOTO_PATH = DATA / "photos/images/train/coffee.jpg"  # or yours: r"C:\Users\me\Pictures\desk.jpg"

# %%
weights = "yolov5n" if DOWNLOAD else DATA / "boards.pt"  # the course's circuit-board model
pretrained = yolo_edu.load_detector(weights)
pretrained_result = pretrained(PHOTO_PATH)
print(f"It knows {len(pretrained.names)} classes: {', '.join(pretrained.names[:6])}")
show(
    figures.plot_results([pretrained_result]),
    alt="The photo, with a box around each object that the model claims to detect.",
)

# %% [markdown]
# With the official weights, the cup gets a box. The circuit-board model cannot detect a cup, because a
# detector outputs only the classes that it was trained on. The official model has the same limit with *your*
# objects. The solution is **transfer learning**: reuse **pretrained** weights, which were learned on another
# dataset. To continue training them on your photos is called **fine-tuning**.
#
# ## Objectives
#
# In about 50 minutes you will learn to:
#
# - label photos in this notebook, and let a model propose most of the boxes;
# - fine-tune a model, with or without frozen layers, and read its evaluation report;
# - measure whether more labels helped, and export the better model.
#
# You need lesson 09's training and lesson 10's mAP. Run the lesson once on the practice photos, and then
# again on your own.
#
# ## How many photos?
#
# We measured this on [photos of four kinds of microcontroller
# board](https://github.com/TannerGilbert/Tensorflow-Object-Detection-API-Train-Model) that Gilbert Tanner
# took and labelled. Each run trains on 20, 50 or 100 of them, for equally many steps. It starts either **from
# scratch**, with randomly initialized weights, or from the official pretrained weights. The mAP is measured
# on other photos.

# %%
import json

benchmark = json.loads((DATA / "few_photos.json").read_bytes())
print("{steps} steps a run, on {hardware}; scored on {held_out} photos".format(**benchmark))
show(
    figures.plot_map_by_photo_count(benchmark["runs"]),
    alt="Two charts of mAP at 20, 50 and 100 photos. The pretrained line lies above the from-scratch line.",
)

# %% [markdown]
# Each run was made once, so a small difference may be noise. Pretrained weights with 20 photos reach about
# the same mAP50 as 100 photos from scratch. All these photos come from one camera, so expect to need more if
# your scenes vary more. **Start pretrained, with about 20 photos, and add photos on which the model fails.**
# That is the loop of this lesson:

# %%
show(
    figures.plot_labelling_loop(),
    alt="Label 20 photos. Then a loop: fine-tune, read the report, correct and add labels. Finally, export.",
)

# %% [markdown]
# ## Take the photos
#
# A model learns whatever your photos have in common. If every screw lies on the same table, it may detect
# screws only on that table. So take the photos where the model will be used, and vary the background, light,
# distance and angle. Add a few **background images**, which contain none of your objects.
#
# Two almost identical photos are **near-duplicates**. If one is for training and the other for validation,
# the mAP is too high. This is **data leakage**. So `train` groups similar photos, and puts whole groups into
# the **validation split**, which it never trains on.
#
# Put your photos in one directory, and enter its path and your classes below. Set `DOWNLOAD = True` at the
# top too, because the circuit-board model has never seen a real photo. If the directory is `None`, we use
# practice photos: generated pictures of electronic components or, with `DOWNLOAD`, the microcontrollers.

# %%
DATASET_DIRECTORY = None  # such as r"C:\Users\me\Pictures\screws". The r preserves backslashes
CLASSES = ["screw", "nut"]

# %%
from yolo_edu.course.practice_annotator import PracticeAnnotator

directory, names, annotator = DATASET_DIRECTORY, CLASSES, None
if not DATASET_DIRECTORY:
    temporary_directory = TemporaryDirectory()
    annotator = PracticeAnnotator(Path(temporary_directory.name), download=DOWNLOAD)
    directory, names = annotator.directory, annotator.names

# %% [markdown]
# ## Label 20 photos
#
# Labelling, also called **annotation**, creates the ground truth. The model reproduces your errors, so follow
# two rules. **Draw tightly**, around all that you can see of the object. And **label every object** of your
# classes: in the third picture, the loss would penalize the model for detecting the spoon.

# %%
sample_dataset = yolo_edu.read_dataset(DATA / "photos")
[coffee] = [image for image in sample_dataset.split("train") if image.path.stem == "coffee"]
show(
    figures.plot_labelling_errors(coffee, sample_dataset.names),
    alt="A cup, saucer and spoon labelled three times: with tight boxes, with the spoon's box far too large, "
    "and with the spoon's box missing.",
)

# %% [markdown]
# The next cell shows the labelling widget when you run it. Click a class, and drag a box around each object
# of that class. Drag an edge to adjust a box. To delete a box, click its **×**. When the photo is complete,
# click **Accept**, even if it has no objects.
#
# Each change is saved immediately, beside the photo. `train` uses only the photos that you have accepted.

# %%
widget = yolo_edu.label_images(directory, classes=names)
widget

# %% [markdown]
# With your own photos, accept 20 before you continue. With the practice photos, try two or three. Then the
# next cell labels the rest from stored answers. Like a person, it misses a few objects. (The thin white
# outlines are printed on the generated boards, and are not boxes.)

# %%
if annotator:
    annotator.label_until(widget, 20, with_errors=True)
dataset = yolo_edu.read_dataset(directory)
print(f"{len(dataset.split('train'))} labelled photos")
show(
    figures.plot_photos(dataset.split("train")[:2], dataset.names),  # try [2:4] next
    alt="Two of the labelled pictures, with a named box around each object.",
)

# %% [markdown]
# ## What fine-tuning keeps
#
# The backbone and neck have learned to respond to edges, textures and shapes, which are useful for any
# object. Only the head's class outputs depend on the old classes. Each of three anchors has 4 box values, 1
# objectness and one value per class: 3 × (5 + 80) = 255 output channels in the official model, and
# 3 × (5 + 2) = 21 for two classes. So `build_network` builds a network for your classes, and
# `transfer_weights` copies every pretrained tensor that still fits.

# %%
from yolo_edu.training.recipes import load_recipe, override_recipe
from yolo_edu.training.transfer import build_network

recipe = override_recipe(load_recipe("fast"), {"weights": str(weights)})
network = build_network(recipe, names)
print(f"output channels: 3 × (5 + {len(names)}) = {network.head.m[0].out_channels}")
show_source(build_network)

# %% [markdown]
# ### Freezing
#
# A **frozen** layer keeps its weights during training. Backpropagation computes a gradient only for a tensor
# whose `requires_grad` is true, and the optimizer skips a tensor that has no gradient. Here are two weights,
# with the first frozen:

# %%
import torch

first, second = torch.tensor(2.0, requires_grad=True), torch.tensor(3.0, requires_grad=True)
first.requires_grad = False
(first * second).backward()
print(f"gradient of the first: {first.grad}, of the second: {second.grad}")

# %% [markdown]
# It is common to freeze the backbone, which is the first 10 layers: `freeze=[10]`. The layers with no bar
# only upsample or concatenate, so they have no weights.

# %%
parameter_counts = [sum(weight.numel() for weight in layer.parameters()) for layer in network.model]
show(
    figures.plot_frozen_layers(parameter_counts, 10),
    alt="A bar for the parameter count of each of 25 layers. The backbone's ten hold about 60%.",
)

# %% [markdown]
# Backpropagation then stops at layer 10, so each step is faster. Fewer trainable weights also reduce
# **overfitting**, in which a model fits its training photos and fails on others. But a frozen backbone cannot
# adapt, so freeze only if your photos resemble the pretraining data. The practice photos differ, so we freeze
# nothing.
#
# ### Exercise 1: Freeze the first layers (medium, 5 minutes)
#
# `layers` is an `nn.Sequential`, which you can slice like a list. `layer.parameters()` gives a layer's
# tensors.


# %%
def freeze_layers(layers, frozen_count):
    """Freeze the first `frozen_count` layers, in place. There is nothing to return."""
    raise NotImplementedError


exercises.FREEZE.check(freeze_layers)

# %% [markdown]
# ## Fine-tune
#
# **The second cell trains for about 15 seconds**, or for two minutes on real photos. `flips` says which
# mirror images are valid examples: `"none"` for text, `"horizontal"`, or `"all"` for objects seen from above.
# Jupyter's ■ button ends the training early and keeps the partly trained model.

# %%
from yolo_edu.course.interrupts import InterruptHandler

name = "my-model" if DATASET_DIRECTORY else "lesson-14"
settings = {"flips": "horizontal", "freeze": []}
is_real = DOWNLOAD or DATASET_DIRECTORY
durations = [{"minutes": 2}] * 2 if is_real else [{"epochs": 6}, {"epochs": 2}]

# %% tags=["training", "nbval-ignore-output"]
with InterruptHandler() as stop:
    first_run = yolo_edu.train(
        directory, name=f"{name}-first", weights=weights, callbacks=[stop], **settings, **durations[0]
    )
print("The checkpoints, curves and TensorBoard logs are in", first_run.folder.as_posix())

# %% [markdown]
# ## Read the report
#
# `evaluate` scores the model on its validation split. It also does **error analysis**: it computes how much
# mAP each kind of error costs, and says what to do about the largest. Open the HTML file to see the photos
# with the worst errors. With so few validation photos, one error changes the mAP greatly.

# %% tags=["nbval-ignore-output"]
report = yolo_edu.evaluate(first_run, directory)
print(report)
print(report.save(first_run.folder / "evaluation.html", overwrite=True).as_posix())

# %% [markdown]
# Where a confident detection disagrees with the ground truth, the ground truth can be the one that is wrong.
# The report lists such likely **label errors**. With a weak model, some listed labels are correct. To search
# the training photos too, add `split="train"` to `evaluate`.

# %% tags=["nbval-ignore-output"]
errors = report.label_errors[:5]
for error in errors:
    print(f"{error.image.path.name}: {error.kind}")

# %% [markdown]
# ## Correct, and add
#
# Correcting a box is faster than drawing it. So from now on the model proposes the boxes, which is called
# **pre-labelling**. A proposal is not ground truth until you accept it. Check most carefully for objects that
# have **no** box, because those are easy to overlook.
#
# A photo that the model already handles well teaches it little. In **active learning**, the model selects the
# photos to label. We use **uncertainty sampling**: the photo that it is least sure of comes first. Treat a
# confidence as a probability. Keeping a detection at 0.9 is wrong with probability 0.1. Discarding one at 0.2
# is wrong with probability 0.2. So the confidences 0.9, 0.2 and 0.5 give 0.1 + 0.2 + 0.5 = 0.8 expected
# errors.

# %%
import numpy as np

from yolo_edu.labelling.proposals import compute_uncertainty

show_source(compute_uncertainty)
print(f"{compute_uncertainty(np.array([0.9, 0.2, 0.5])):.1f}")

# %% [markdown]
# The widget first opens the photos with likely label errors. Correct them, and then accept 20 more. To return
# to any photo, type its file name into the widget.

# %%
suspect_paths = [error.image.path for error in errors]
widget = yolo_edu.label_images(directory, classes=names, detector=first_run, images=suspect_paths)
widget

# %% tags=["nbval-ignore-output"]
if annotator:
    annotator.label_until(widget, 40)
proposals = yolo_edu.load_detector(first_run)(widget.path)
show(
    figures.plot_results([proposals]),
    alt="The next picture to label, with the boxes that the first model proposes for it.",
)

# %% [markdown]
# If your classes are among COCO's 80, `detector="yolov5n"` can pre-label your first photos. Its class ids are
# indices into *its* list, so the widget matches classes by name, as `transfer_weights` does. Suppose that the
# model's list is `person, bottle, cup, fork, spoon, bowl`, and yours is `spoon, cup, saucer`. Then its id 2
# (cup) becomes 1, and 4 (spoon) becomes 0. Its id 0 (person) is not in your list, so it becomes −1.
#
# ### Exercise 2: The model's ids, and yours (easy, 4 minutes)


# %%
def remap_class_ids(class_ids, model_names, dataset_names):
    """Return a list with, for each of `class_ids`, its id in `dataset_names`, or -1 if it is not there."""
    raise NotImplementedError


exercises.RENUMBER.check(remap_class_ids)

# %% [markdown]
# ## Train on, and compare
#
# The second run continues from the first run's weights, and **takes about as long**. A checkpoint records its
# training and validation photos, so each stays in its split.

# %% tags=["training", "nbval-ignore-output"]
with InterruptHandler() as stop:
    run = yolo_edu.train(
        directory, name=f"{name}-second", weights=first_run, callbacks=[stop], **settings, **durations[1]
    )

# %% [markdown]
# Two mAP values are comparable only on the same images and labels. So `evaluate` scores both models again, on
# photos that neither was trained on. It repeats the comparison on many random samples of those photos, in
# which a photo can occur twice. This is the **bootstrap**. The middle 95% of the differences is the
# **confidence interval**. If it includes 0, the difference may be noise. With fewer than 10 validation
# photos, it is unreliable, and the report draws no conclusion.

# %% tags=["nbval-ignore-output"]
comparison = yolo_edu.evaluate({"20 photos": first_run, "40 photos": run}, directory)
print(comparison)
expect(run.stop_requested or comparison.map50 > 0.4, "the second model reaches an mAP50 of 0.4")

# %% [markdown]
# The second model had more training steps as well as more labels, and the comparison measures both together.
# Repeat from *Read the report*, with `first_run = run`, until the model is good enough. Then test it on new
# photos from another day.
#
# ## Export
#
# `best.pt`, in the run's directory, is for more training. `model.onnx` is for lesson 11's and lesson 12's
# programs.

# %%
onnx_path = run.folder / "model.onnx"
yolo_edu.export_onnx(run, onnx_path, overwrite=True)
detector = yolo_edu.load_detector(onnx_path)
print(f"{onnx_path.as_posix()} detects: {', '.join(detector.names)}")

# %% [markdown]
# ## In other code
#
# | Here | YOLOv5 | Ultralytics | torchvision |
# |---|---|---|---|
# | `weights="yolov5n"` | `--weights yolov5n.pt` | `YOLO("yolov8n.pt")` | `weights="DEFAULT"` |
# | New class outputs | From `data.yaml` | From `data.yaml` | You replace the predictor |
# | `freeze=[10]` | `--freeze 10` | `freeze=10` | `trainable_backbone_layers=0` |
# | Pre-labelling | `detect.py --save-txt` | `predict(save_txt=True)` | None |
#
# YOLOv5 and Ultralytics treat an image with no label file as a background image, and need a validation split
# from you. `python run.py convert photos output --to yolo` writes the photos and a split for them.
#
# ## Key points
#
# - Transfer learning copies all pretrained weights except the outputs for new classes. With it, 20 photos
#   can give a first useful model.
# - Vary the photos, keep near-duplicates in one split, and label every object tightly.
# - Freezing makes steps faster, and prevents those layers from adapting.
# - Let a model propose boxes on the photos that it is least sure of, and check for objects that it missed.
# - Compare models on the same validation images, with a confidence interval.
#
# ## Read more
#
# - [docs/labelling.md](../docs/labelling.md) has the widget's keys and files, and
#   [docs/evaluating.md](../docs/evaluating.md) explains the report.
# - [docs/check.md](../docs/check.md) finds faults in labels from [other tools](../docs/formats.md).
#
# Next: [15 · Training faster](15_training_faster.ipynb).
