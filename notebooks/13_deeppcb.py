# %% [markdown]
# # 13 · Case study: DeepPCB
#
# **A paper reports an mAP of 98.6% on a public dataset of circuit-board defects. How do we get from its raw
# files to a deployed model, and is our mAP comparable with theirs?**

# %%
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from yolo_edu.course import expect, show, show_source
from yolo_edu.course.exercises import deeppcb as exercises
from yolo_edu.course.figures import deeppcb as figures

show(
    figures.plot_template_difference(),
    alt="A generated circuit board with its ground-truth boxes, the same board without defects, and their "
    "difference, which is black except for a small white region at each defect.",
)

# %% [markdown]
# [DeepPCB](https://github.com/tangsanli5201/DeepPCB) is a **benchmark**: a public dataset with a fixed test
# split, on which models are compared. It has 1,500 black-and-white scans of 640×640 pixels, with six classes
# of defect. Each scan has a **template**, which is a scan of the same circuit without defects. The board
# above is a generated imitation. Our model gets only the left image, but the paper's model also gets the
# template.
#
# ## Objectives
#
# In about 45 minutes you will learn to:
#
# - read a dataset in an unfamiliar format, and avoid three common mistakes;
# - check, train, export and test, without leaking the test split into any decision;
# - interpret a published mAP together with its evaluation protocol.
#
# You need lesson 01's box layouts, lesson 09's training and lesson 10's mAP.
#
# ## Choose your data
#
# **By default, this lesson downloads nothing, and runs on generated boards** in DeepPCB's file layout. For
# the real scans, set `DOWNLOAD = True` and run the lesson from the top. That downloads up to about 130 MB
# from GitHub, once. DeepPCB's license file is MIT, but its README allows **research use only**.

# %%
DOWNLOAD = False
DEEPPCB_DIRECTORY = None  # or, if you have DeepPCB already, its PCBData directory: r"C:\DeepPCB\PCBData"

# %%
from yolo_edu.course.practice_data import write_deeppcb_layout
from yolo_edu.formats.download import DEEPPCB, download_raw_files

temporary_directory = TemporaryDirectory()
work_directory = Path(temporary_directory.name)
if is_real_data := bool(DEEPPCB_DIRECTORY or DOWNLOAD):
    raw_directory = Path(DEEPPCB_DIRECTORY) if DEEPPCB_DIRECTORY else download_raw_files(DEEPPCB)
    print("Running on DeepPCB.")
else:
    raw_directory = write_deeppcb_layout(work_directory / "PCBData")
    print("Running on GENERATED boards. No score below is a DeepPCB score.")

# %% [markdown]
# ## Inspecting the raw files
#
# Open a dataset's files before you write code for them. DeepPCB has a few directories and two lists:
# `trainval.txt` for training, and `test.txt` for the final evaluation. Each line names an image and its label
# file.

# %%
print(*sorted(path.name for path in raw_directory.iterdir()))
lines = (raw_directory / "trainval.txt").read_text().splitlines()
image_name, label_name = lines[0].split()
for name in (image_name, label_name, image_name.replace(".jpg", "_test.jpg")):
    print(f"{name:38} exists: {(raw_directory / name).exists()}")

# %% [markdown]
# The list says `N.jpg`, but the file is `N_test.jpg`. This suffix means *the board under test*, as opposed to
# its template, `N_temp.jpg`. It does not refer to the test split: training images have it too.
#
# A script that skips missing files would read no images. A script that reads every `.jpg` would include the
# templates, and ignore the split. So follow the lists, correct each name, and count the images that you read.
#
# ## Converting the annotations to YOLO format

# %%
print((raw_directory / label_name).read_text())

# %% [markdown]
# Each row has five numbers, as in a YOLO label file, but their meaning is different. A DeepPCB row is
# `left top right bottom type`: xyxy in pixels, and a type that counts **from 1**. The types are open, short,
# mousebite, spur, copper and pin-hole. A YOLO row is a class id that counts from 0, followed by cxcywh in
# normalized coordinates.
#
# $$
# c_x = \frac{\text{left} + \text{right}}{2 \cdot 640} \qquad w = \frac{\text{right} - \text{left}}{640}
# \qquad \text{class id} = \text{type} - 1
# $$
#
# For example, the box of `288 144 352 176 3` is 64 pixels wide and 32 high, with its center at (320, 160). So
# its YOLO row is `2 0.5 0.25 0.1 0.05`.
#
# ### Exercise 1: Convert a row to YOLO format (easy, 4 minutes)


# %%
def convert_to_yolo(row):
    """`row` is text such as "288 144 352 176 3".

    Return (class_id, center_x, center_y, width, height): an int, and four coordinates divided by 640.
    """
    raise NotImplementedError


exercises.TO_YOLO.check(convert_to_yolo)

# %% [markdown]
# A common mistake is to divide the corners by 640 without converting them to cxcywh. Our row then becomes
# `2 0.45 0.225 0.55 0.275`. Every coordinate is between 0 and 1, so the row looks valid. But the training
# code reads the top-left corner as the center, and the bottom-right corner as the size:

# %%
from yolo_edu.images import read_image
from yolo_edu.ops.boxes import cxcywh_to_xyxy
from yolo_edu.ops.iou import compute_iou

true_xyxy = np.loadtxt(raw_directory / label_name, ndmin=2)[:, :4]
misread_xyxy = cxcywh_to_xyxy(true_xyxy)
print(f"median IoU with the ground truth: {np.median(compute_iou(true_xyxy, misread_xyxy)):.3f}")
pixels = read_image(raw_directory / image_name.replace(".jpg", "_test.jpg"))
show(
    figures.plot_misread_labels(pixels, true_xyxy, misread_xyxy),
    alt="Read as xyxy, the labels are small boxes on the defects. Read as cxcywh, they are very large boxes "
    "that extend beyond the image.",
)

# %% [markdown]
# Training on these boxes raises no error, but drawing one image's labels reveals the mistake. The package
# reads DeepPCB's format directly, so we need no converted copy:

# %%
from yolo_edu.formats import deeppcb

show_source(deeppcb.parse_labels)

# %% [markdown]
# ## Checking the dataset
#
# `check_dataset` opens every image. It reports corrupt files, implausible boxes, and images that are in two
# splits. Compare its counts with the authors' description: the real dataset has 1,000 and 500 images.

# %%
from yolo_edu import check_dataset, read_dataset

dataset = read_dataset(raw_directory)
report = check_dataset(dataset)
print(report)
expect(len(dataset.split("train")) == len(lines) and not report.errors, "every listed image is read")

# %% [markdown]
# To verify that the check can fail, we write ten label files with the mistake from above. With
# `strict=False`, the reader does not raise an error, so that the check can report it.

# %%
from shutil import copyfile

faulty_directory = work_directory / "faulty"
faulty_directory.mkdir(exist_ok=True)
(faulty_directory / "classes.txt").write_text("\n".join(dataset.names))
for image in dataset.split("train")[:10]:
    rows = np.column_stack([image.class_ids, image.boxes_xyxy / 640])  # xyxy instead of cxcywh
    np.savetxt(faulty_directory / f"{image.path.stem}.txt", rows, fmt="%g")
    copyfile(image.path, faulty_directory / image.path.name)
errors = check_dataset(read_dataset(faulty_directory, strict=False)).errors
print(*(error.message for error in errors))
expect(len(errors) == 1, "the check reports the mistake")

# %% [markdown]
# ## Group leakage: the splits share boards
#
# No image is in both splits, but the images are not independent. They are tiles, cut from scans that are
# about 16,000 pixels wide. The first five digits of a file name identify its group, which we take to be one
# **board**: `13000200_test.jpg` is tile 200 of board 13000. Tiles of one board have a similar design, and can
# even show the same circuit.

# %%
boards = {split: [image.path.name[:5] for image in images] for split, images in dataset.splits.items()}
show(
    figures.plot_boards_by_split(boards),
    alt="The number of images of each board. Several boards have images in both splits, and others only in "
    "the test split.",
)

# %% [markdown]
# A bar with two colors is a board in both splits. This is **group leakage**. The test mAP therefore mixes two
# measurements: accuracy on known products, and **generalization** to new products. Both are useful, but they
# should be reported separately. In the real dataset, 332 of the 500 test images are from unseen boards.
#
# ### Exercise 2: Find the unseen boards (easy, 4 minutes)


# %%
def is_unseen(test_names, train_names):
    """Names are like "13000200_test.jpg". For each test name, give True if its board is new, else False."""
    raise NotImplementedError


exercises.IS_UNSEEN.check(is_unseen)

# %% [markdown]
# DeepPCB has no validation split. We need one to select the confidence threshold, because a decision that
# uses the test images makes the test mAP too optimistic. We make a group split, as in lesson 04: all images
# of the two smallest boards become validation images.

# %%
val_boards = sorted(board for board, _ in Counter(boards["train"]).most_common()[-2:])
val_images = [image for image in dataset.split("train") if image.path.name[:5] in val_boards]
train_images = [image for image in dataset.split("train") if image.path.name[:5] not in val_boards]
print(f"{len(train_images)} training images, and {len(val_images)} validation images of boards {val_boards}")

# %% [markdown]
# ## Training from scratch
#
# The package's `train` does the job of your project's `train.py`. Its default is the **fast recipe**, which
# uses crops and Muon, like lesson 09's second attempt. We give it only the training and validation images.
# `noval` makes it validate once, at the end. It saves the checkpoint `best.pt` in a new directory in `runs`.
#
# **Training cell: up to about a minute.** **Stop** (■) ends it early, and keeps the partly trained model. For
# a better model on the real data, replace `epochs=epochs` by `minutes=5`.

# %%
from yolo_edu import train
from yolo_edu.course.interrupts import InterruptHandler
from yolo_edu.training.callbacks.live_curves import LiveCurves

train_val_dataset = replace(dataset, splits={"train": train_images, "val": val_images})
run_name, epochs = ("deeppcb", 4) if is_real_data else ("lesson-13", 7)

# %% tags=["training", "nbval-ignore-output"]
with InterruptHandler() as stop:
    run = train(
        train_val_dataset, name=run_name, epochs=epochs, noval=True,
        callbacks=[LiveCurves(), stop], default_callbacks=False,
    )  # fmt: skip
run_directory = run.folder
print(f"{len(run.steps)} steps, mAP50 {run.best.scores.map50:.2f} on {run.best.image_count} val images")
print("Your model is", (run_directory / "best.pt").as_posix())
expect(run.stop_requested or run.best.scores.map50 > 0.35, "the validation mAP50 is above 0.35")

# %% [markdown]
# Late in the run, the recipe changes to larger crops. They contain more background, which is easy to predict,
# so the objectness loss drops suddenly.
#
# ## Testing the exported model
#
# The application will run an ONNX file (lesson 11), so we evaluate that file and not the checkpoint. The test
# mAP then includes any error in the export.

# %%
from yolo_edu import export_onnx, load_detector

onnx_path = run_directory / "inspector.onnx"
export_report = export_onnx(run, onnx_path, overwrite=True)
detector = load_detector(onnx_path)
expect(export_report.difference < 1e-3, "the export agrees with PyTorch")
print(f"{onnx_path.as_posix()} detects: {', '.join(detector.names)}")

# %% [markdown]
# This is the first use of the test images. We run the model on them once, and compute all the following
# results from those detections.

# %% tags=["nbval-ignore-output"]
from yolo_edu.evaluation import predict
from yolo_edu.evaluation.metrics import compute_average_precision, compute_map

results = list(predict(detector, dataset.split("test"), dataset.names))
metrics = compute_map(results, dataset.names)
print(f"On {len(results)} test images:\n{metrics}")
expect(run.stop_requested or metrics.map50 > 0.35, "the test mAP50 is above 0.35")

# %% [markdown]
# The solution of exercise 2 separates the seen boards from the unseen ones. The model was not trained on the
# two validation boards, so any test images from them count as unseen.

# %%
test_names = [image.path.name for _, image in results]
unseen = exercises.is_unseen(test_names, [image.path.name for image in train_images])
subsets = {"seen boards": [], "unseen boards": []}
for result, is_new in zip(results, unseen, strict=True):
    subsets["unseen boards" if is_new else "seen boards"].append(result)
print({name: len(subset) for name, subset in subsets.items()})
show(
    figures.plot_ap_by_class({name: compute_map(subset, dataset.names) for name, subset in subsets.items()}),
    alt="The average precision of each of the six classes, on seen boards and on unseen boards.",
)

# %% [markdown]
# One program generates all our boards, so either bar of a pair can be the higher one. Real boards differ
# more: [one study](https://github.com/sathvik-lokesh/deeppcb-defects) measured an mAP50-95 that was 0.027
# lower on the unseen boards. Such a difference between the training data and the data in use is called
# **domain shift**.
#
# ## Evaluation protocols: the IoU threshold
#
# An **evaluation protocol** is the set of rules by which a metric is computed. DeepPCB's protocol counts a
# detection as a true positive at an IoU above **0.33**, whereas mAP50 requires 0.5. To measure the effect, we
# evaluate the same detections at several IoU thresholds, with lesson 10's `mark_true_positives`.

# %%
from yolo_edu.course.exercises.evaluation import mark_true_positives


def match_class(class_id, threshold):
    """Return the scores of one class's detections, highest first, and whether each is a true positive."""
    pairs = []
    for detections, image in results:
        class_detections = detections[detections.class_ids == class_id]
        ground_truth_xyxy = image.boxes_xyxy[image.class_ids == class_id]
        is_true_positive = mark_true_positives(class_detections.boxes_xyxy, ground_truth_xyxy, threshold)
        pairs += zip(class_detections.scores, is_true_positive, strict=True)
    pairs.sort(key=lambda pair: -pair[0])
    return np.array([pair[0] for pair in pairs]), np.array([pair[1] for pair in pairs], bool)


# %%
map_by_iou = {}
for threshold in (0.33, 0.5, 0.65, 0.75, 0.9):
    class_aps = [
        compute_average_precision(match_class(class_id, threshold)[1], count)
        for class_id, count in enumerate(metrics.label_counts)
    ]
    map_by_iou[threshold] = np.mean(class_aps)
expect(abs(map_by_iou[0.5] - metrics.map50) < 0.005, "our mAP50 equals the package's")
expect(run.stop_requested or map_by_iou[0.33] > map_by_iou[0.9] + 0.1, "a lower IoU threshold raises the mAP")
show(
    figures.plot_map_by_iou(map_by_iou),
    alt="At an IoU of 0.33, a box can be half its width from the ground truth. The mAP of the same "
    "detections is highest at 0.33, and falls as the IoU threshold rises to 0.9.",
)

# %% [markdown]
# All five values describe the same model, so always state the IoU threshold with an mAP. The low threshold
# suits this task, because an inspection needs a defect's position and not its exact edges.
#
# ### The F-score and its confidence threshold
#
# DeepPCB's second metric is the **F-score**, which lesson 10 calls F1. It evaluates the model at one
# confidence threshold, as in an application. With precision $P$ and recall $R$:
#
# $$ F = \frac{2PR}{P + R} $$
#
# Suppose that there are 5 defects, and that 4 detections are above the threshold, of which 3 are true
# positives. Then $P = 3/4$, $R = 3/5$, and $F = 0.9 / 1.35 = 0.667$.
#
# ### Exercise 3: The F-score (medium, 6 minutes)
#
# Keep the detections whose score is above `threshold`. If none of them is a true positive, the F-score is 0.


# %%
def compute_f_score(scores, is_true_positive, label_count, threshold):
    """`scores` and `is_true_positive` (bool) are arrays with one element for each detection.

    `label_count` is the number of ground-truth boxes. Return one number.
    """
    raise NotImplementedError


exercises.F_SCORE.check(compute_f_score)

# %% [markdown]
# The model's confidence threshold was selected on the validation split. Selecting it on the test split is
# called **tuning on the test set**. That gives an equal or higher F-score, which an application cannot
# reproduce, because it has no ground truth. Here are both results.

# %% tags=["nbval-ignore-output"]
class_matches = [match_class(class_id, 0.33) for class_id in range(6)]
all_scores = np.concatenate([class_scores for class_scores, _ in class_matches])
all_true_positives = np.concatenate([class_true_positives for _, class_true_positives in class_matches])
defect_count = metrics.label_counts.sum()
f_scores = {
    threshold: exercises.compute_f_score(all_scores, all_true_positives, defect_count, threshold)
    for threshold in [*np.arange(100) / 100, detector.confidence]
}
best_threshold = max(f_scores, key=f_scores.get)
print(f"On {len(results)} test images:")
for split, threshold in {"val": detector.confidence, "test": best_threshold}.items():
    print(f"threshold {threshold:.2f}, selected on {split}: F-score {f_scores[threshold]:.3f}")

# %% [markdown]
# ## Comparing with published results
#
# These results are on DeepPCB's 500 real test images, as their authors report them. A dash marks a value that
# we do not quote. [docs/performance.md](../docs/performance.md#training) has the package's own mAP50 and
# mAP50-95 on those images, without the template.
#
# | Model | Input includes the template | mAP at IoU 0.33 | mAP50 | mAP50-95 |
# |---|---|---|---|---|
# | [DeepPCB's authors](https://github.com/tangsanli5201/DeepPCB) | yes | 0.986 | – | – |
# | [YOLO11s](https://github.com/sathvik-lokesh/deeppcb-defects), pretrained, GPU | yes | 0.989 | – | 0.807 |
# | The same | no | 0.971 | – | 0.754 |
# | [YOLOv8n](https://github.com/Gitnobus/deeppcb-detector), GPU | no | 0.974 | – | – |
# | [YOLOv5s](https://github.com/bronlemesja32-zzz/deeppcb-yolov5-dip-project) | no | – | 0.968 | 0.594 |
#
# Compare values only within a column, and only between models with the same input. For YOLO11s, the template
# alone reduces the gap to a perfect mAP from 0.029 to 0.011. This lesson's first picture shows why. With a
# template, a subtraction finds the defects. Without one, the model must learn what a correct circuit looks
# like, and a straight short circuit can look exactly like a track.
#
# So the paper's 0.986 is not comparable with our mAP50: it has a lower IoU threshold and an additional input.
#
# ## Deployment: false positives on defect-free boards
#
# The inspection program loads the model once, and rejects every image that has a detection. Most boards in a
# factory have no defect, but every test image has some. So we add a generated board without defects.

# %%
from yolo_edu.course.practice_data import generate_circuit

clean_board = np.dstack([~generate_circuit("90000", 0)] * 3)  # black copper on white, as three channels
inspections = detector([image.path for image in dataset.split("test")[-2:]])
expect(run.stop_requested or all(len(result) for result in inspections), "both faulty boards are rejected")
inspections.append(detector(clean_board, channels="rgb"))
show(
    figures.plot_inspections(inspections, ["faulty", "faulty", "defect-free"]),
    alt="Two faulty boards, which are rejected, and a defect-free board, each with its detections.",
)

# %% [markdown]
# Any detection on the third board is a false positive, and one is enough to reject it. The fraction of good
# boards that are rejected is the **false reject rate**, which none of the metrics above measures. Before
# using this model, a factory should test it on a few hundred of its own good boards. It should also test its
# own defects, because most of DeepPCB's were added by hand.
#
# This model learned defects at one resolution. For an image of an unfamiliar size, the detector tries
# several scales. If you know the correct one, [set it with `--scale`](../docs/detecting.md#the-resize-rule).
#
# In a terminal, five commands do the same. `train` then selects the validation images itself, and `eval`
# also writes an [HTML report](../docs/evaluating.md) with the types of error and the worst images.
#
# ```sh
# python run.py data deeppcb datasets/deeppcb
# python run.py check datasets/deeppcb
# python run.py train datasets/deeppcb --minutes 5 --out runs/pcb
# python run.py export runs/pcb/best.pt --out pcb.onnx
# python run.py eval pcb.onnx datasets/deeppcb --split test
# ```
#
# ## In other code
#
# | Here | YOLOv5 | Ultralytics | torchvision |
# |---|---|---|---|
# | A new label format | convert to YOLO, with a `data.yaml` | the same | write a `Dataset` |
# | First class id | 0 | 0 | 1, because 0 is the background |
# | Training from scratch | `--weights '' --cfg yolov5n.yaml` | `YOLO("yolo11n.yaml")` | `weights=None` |
# | Evaluating the test split | `val.py --task test` | `model.val(split="test")` | `evaluate` |
#
# YOLOv5 reports precision and recall at the confidence threshold with the best F1 *on the evaluated split*.
# It also interpolates the precision-recall curve differently from pycocotools, which we and torchvision
# follow. To compare models from different tools, evaluate all their detections with one program.
#
# ## Key points
#
# - Inspect the raw files, count what you read, and draw the labels before you train.
# - Normalized xyxy boxes look like valid YOLO labels.
# - If images come in groups, split by group, and report unseen groups separately.
# - Make every decision on the validation split. Test once, with the file that you will deploy.
# - Results are comparable only under one evaluation protocol: the same inputs, IoU threshold, and selection
#   of the confidence threshold.
#
# ## Read more
#
# - [DeepPCB's README](https://github.com/tangsanli5201/DeepPCB) describes the scans and the benchmark. Its
#   paper is [arXiv 1902.06197](https://arxiv.org/abs/1902.06197).
# - [docs/boards.md](../docs/boards.md) measures the domain shift from generated boards to DeepPCB.
#
# Next: [14 · Your own data](14_your_own_data.ipynb) trains a detector on your photos.
