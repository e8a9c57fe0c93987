# %% [markdown]
# # 07 · Label assignment: build_targets
#
# **For this 640×416 board the network makes 16,380 predictions, and there are 12 objects. Which predictions
# should be trained to detect which object?**

# %%
import numpy as np
import torch

from yolo_edu.course import expect, show, show_source
from yolo_edu.course.exercises import matching as exercises
from yolo_edu.course.figures import matching as figures
from yolo_edu.datasets.boards import component_board
from yolo_edu.loss.matcher import build_targets
from yolo_edu.model.description import describe
from yolo_edu.ops.anchors import evolve_anchors, fit_anchors
from yolo_edu.ops.boxes import normalize_boxes, xyxy_to_cxcywh

# %%
strides = (8, 16, 32)
grids_hw = [(416 // stride, 640 // stride) for stride in strides]
anchors_pixels = torch.tensor(describe("n").anchors).view(3, 3, 2)  # level, anchor, width and height
anchors = anchors_pixels / torch.tensor(strides).view(3, 1, 1)

board = component_board(3, size_hw=(416, 640))
boxes = normalize_boxes(xyxy_to_cxcywh(board.boxes_xyxy), width=640, height=416)
board_targets = torch.tensor(np.column_stack([np.zeros(len(boxes)), board.class_ids, boxes]))
matches_by_level = [build_targets(board_targets, anchors[level], grids_hw[level]) for level in range(3)]

# %%
show(
    figures.plot_matching_overview(board, matches_by_level),
    alt="A board with labeled components, and three grids on which a few grid cells near their centers are "
    "yellow. Small components are assigned to the P3 grid, and large components to P5.",
)

# %% [markdown]
# The correct boxes and classes of an image are its **ground truth**. Each ground-truth box is assigned to a
# few predictions, in the yellow grid cells. These are the **positive samples**, or **foreground**, and
# training teaches each of them to output its box. All other predictions are **negative samples**, or
# **background**, and learn to output a low objectness.
#
# Selecting the positive samples is called **label assignment**, or positive-sample matching. In YOLOv5 it is
# the function **`build_targets`**, which this lesson explains step by step. It reads only the ground truth,
# never the pixels or the weights, so you can calculate its result on paper. It has two rules: the anchor box
# must have a suitable *size*, and the grid cell a suitable *position*.
#
# ## Objectives
#
# In about 65 minutes you will learn to:
#
# - apply the anchor ratio test, and explain why its threshold is 4;
# - select the grid cells for a box, and explain why offsets range from −0.5 to 1.5;
# - write `build_targets`, and compare it with the IoU matching of other detectors;
# - check whether the anchor boxes suit a dataset, and fit new ones with autoanchor.
#
# You need lesson 01's YOLO box format, and [lesson 06](06_neck_and_head.ipynb)'s box decoding.
#
# ## Anchor boxes in pixels and in grid cells
#
# The detection levels P3, P4 and P5 have strides of 8, 16 and 32 pixels. Each level has three anchor boxes,
# and makes one prediction per anchor box and grid cell: 3 × (80×52 + 40×26 + 20×13) = 16,380 for this board.

# %%
show(
    figures.plot_anchors(anchors_pixels),
    alt="Three anchor boxes around one grid cell of each level, from 10 by 13 pixels at P3 to 373 by 326 "
    "pixels at P5.",
)

# %% [markdown]
# Three units occur here. Ground-truth boxes have *normalized coordinates*, from 0 to 1. The YAML file gives
# anchor boxes in *pixels*. `build_targets` converts both to *grid cells*, because the integer part of a
# position is then an index into the head's output.
#
# $$
# x_\text{cells} = x_\text{normalized} \times \text{columns} \qquad
# y_\text{cells} = y_\text{normalized} \times \text{rows} \qquad
# \text{anchor}_\text{cells} = \frac{\text{anchor}_\text{pixels}}{\text{stride}}
# $$
#
# Widths are converted like $x$, and heights like $y$. Our example is a box with its center at (0.098, 0.55),
# a width of 0.09 and a height of 0.13. We assign it at P3, which has 80 columns and 52 rows.

# %%
center = np.array([0.098, 0.55]) * [80, 52]
size = np.array([0.09, 0.13]) * [80, 52]
anchors_cells = anchors_pixels[0].numpy() / 8
print(f"center {center}, size {size}, anchor boxes:\n{anchors_cells}")

# %%
show(
    figures.plot_anchor_units(size, anchor_pixels=(33, 23), stride=8),
    alt="Divided by the stride, the anchor box is about half as wide as the box. In pixels, it is more than "
    "four times as wide as the box.",
)

# %% [markdown]
# Without the division, every anchor box is 8, 16 or 32 times too large, and no error is raised. That is why
# our variable names end in `_pixels` or `_cells`.
#
# ## Rule 1: the anchor ratio test (`anchor_t`)
#
# A box should be assigned only to a prediction that is able to output it. Recall the decoding formulas of
# lesson 06, in grid cells, for a logit $t$ and the sigmoid $\sigma$:
#
# $$
# \text{size} = \big(2\sigma(t)\big)^2 \times \text{anchor} \qquad\qquad
# \text{center} = \text{cell} + \underbrace{2\sigma(t) - 0.5}_{\text{offset}}
# $$
#
# The sigmoid is below 1, so the size is below $2^2 = 4$ times the anchor box. That is why the threshold,
# YOLOv5's `anchor_t`, is 4. The lower limit, a quarter, is chosen for symmetry. A box of $w \times h$
# **matches** an anchor box of $w_a \times h_a$ if
#
# $$ \max\left(\frac{w}{w_a}, \frac{w_a}{w}, \frac{h}{h_a}, \frac{h_a}{h}\right) < 4 $$
#
# Our box is 7.2 grid cells wide, and the first anchor box 1.25. The ratio is 5.76, so they do not match. For
# the second anchor box, the ratios are 7.2 / 2 = 3.6 and 6.76 / 3.75 = 1.8, so they match.

# %%
ratios = size / anchors_cells  # one row per anchor box
print("largest ratios:", np.maximum(ratios, 1 / ratios).max(axis=1).round(2))

# %%
show(
    figures.plot_ratio_test(size, anchors_cells),
    alt="The box is larger than four times the first anchor box, and smaller than four times the other two.",
)

# %% [markdown]
# The box's outline must be inside the shaded area. The test ignores the position, and does not select one
# best anchor box: *every* anchor box that matches is used, at every level.
#
# ### Exercise 1: The ratio test (easy, 4 minutes)


# %%
def passes_ratio_test(box_wh, anchor_wh):
    """Each is a (width, height) pair, in the same unit. Return True or False."""
    raise NotImplementedError


exercises.FITS.check(passes_ratio_test)

# %% [markdown]
# ## Rule 2: the center cell and its neighbor cells
#
# Our box's center is (7.84, 28.6). The grid cell that contains it, the **center cell**, is in column 7 and
# row 28. But the center is close to column 8, whose receptive field covers almost the same pixels. So YOLOv5
# also assigns the box to the nearer horizontal neighbor and the nearer vertical neighbor. This gives up to
# three times as many positive samples.
#
# Each positive sample has a **regression target**: the box that it must output. It consists of the box's size
# and the offset of its center from the top-left corner of *that* grid cell.

# %%
cells = [(7, 28), (8, 28), (7, 29)]  # the center cell; right, as 0.84 > 0.5; down, as 0.6 > 0.5
for cell in cells:
    print(f"grid cell {cell} must output the offset {(center - cell).round(2)}")

# %%
show(
    figures.plot_neighbor_offsets(center, cells),
    alt="Three grid cells, each inside a dashed square that extends half a grid cell beyond it. The box's "
    "center is inside all three squares, and an arrow points to it from each grid cell's top-left corner.",
)

# %% [markdown]
# A neighbor is selected only if the center is less than half a grid cell outside it. So offsets range from
# −0.5 to 1.5, which is exactly the range of the decoding formula. YOLOv5 does not use the diagonal neighbor.
#
# Here is the complete rule. `x % 1` is the fractional part of x.
#
# | Neighbor | The center is nearer to it | It is inside the grid |
# |---|---|---|
# | left | `x % 1 < 0.5` | `x > 1` |
# | up | `y % 1 < 0.5` | `y > 1` |
# | right | `x % 1 > 0.5` | `x < columns - 1` |
# | down | `y % 1 > 0.5` | `y < rows - 1` |
#
# ### Edge cases: not always three grid cells
#
# Some centers get fewer than three grid cells, as on this 4×4 grid.

# %%
centers = {
    "the general case": (1.8, 1.3),
    "a tie in x": (1.5, 1.3),
    "a tie in both": (1.5, 1.5),
    "at the border": (0.3, 1.3),
    "on grid lines": (2, 2),
}
show(
    figures.plot_center_edge_cases(centers),
    alt="In general a center gets three grid cells. A tie in x gets two, a tie in both one, and a center at "
    "the border two. A center on two grid lines gets three, and its center cell is listed three times.",
)

# %% [markdown]
# A **tie**, a fractional part of exactly 0.5, selects no neighbor on that axis. At the border, the neighbor
# may not exist. For a center exactly on a grid line, YOLOv5 lists the center cell more than once. The table
# gives the same grid cells without duplicates, and the exercises follow the table.
#
# The widget applies both rules at all three levels, and gives the reason for each rejection.
#
# - Move the center one pixel at a time. When does the horizontal neighbor change? What happens at x = 108?
# - Change the size. Which level loses its positive samples first? Find a shape that matches no anchor box.
# - Raise the ratio limit to 8. Which of the additional predictions could never output the box?

# %%
from yolo_edu.course.widgets.matching import show_matching_widget

show_matching_widget()

# %% [markdown]
# ### Exercise 2: The cells assigned to a box (medium, 8 minutes)
#
# Implement the table, and include the center cell.


# %%
def select_cells(x, y, columns, rows):
    """The center (x, y) is in grid cells. Return a list of (column, row) pairs, in any order."""
    raise NotImplementedError


exercises.CLAIMED_CELLS.check(select_cells)

# %% [markdown]
# ## `build_targets`, step by step
#
# The input of `build_targets` is the **targets** tensor of [lesson 04](04_data_sets_and_batches.ipynb), which
# contains all ground-truth boxes of a batch. A row is the image index, the class id, and the normalized x, y,
# width and height. Here are eight boxes in one 640×416 image. Our example is row 2.

# %%
targets = figures.build_worked_targets()
print(targets.numpy())
show(
    figures.plot_numbered_targets(targets),
    alt="Eight numbered boxes: 0 and 1 are large and almost identical, 2 and 3 are small, and 4 to 7 wide.",
)

# %% [markdown]
# **Step 1: test every anchor box against every target.** Indexing with `None` adds an axis of length 1.
# Dividing sizes of shape (1, 8, 2) by anchor boxes of shape (3, 1, 2) gives all 3 × 8 pairs, by broadcasting.

# %%
max_ratios = []
for level, (rows, columns) in enumerate(grids_hw):
    size_cells = targets[:, 4:6] * torch.tensor([columns, rows])
    ratios = size_cells[None] / anchors[level][:, None]
    max_ratios.append(torch.maximum(ratios, 1 / ratios).amax(dim=2))
print("matched pairs:", [int((max_ratio < 4).sum()) for max_ratio in max_ratios])

# %%
show(
    figures.plot_ratio_tables(max_ratios),
    alt="Three tables of largest ratios. At P3 only boxes 2 and 3 match, at P4 boxes 2 to 7, and at P5 all "
    "eight. There are 4, 14 and 16 matched pairs.",
)

# %% [markdown]
# The top table contains our example's ratios: 5.76, 3.60 and 2.35. The large boxes match only at P5.
#
# **Step 2: select the grid cells.** No center in this image is a tie or needs a neighbor outside the grid, so
# each box gets three grid cells.
#
# **Step 3: combine both rules.** Each matched pair gives one positive sample in each of its grid cells. So P3
# has 4 × 3 = **12** positive samples, P4 has 14 × 3 = **42**, and P5 has 16 × 3 = **48**.
#
# ### Exercise 3: build_targets for one level (hard, 12 minutes)
#
# Combine your `passes_ratio_test` and `select_cells`, with plain loops. (If you skipped one, its `.reveal()`
# shows code to copy.) Convert both the box and the anchor box to grid cells.
#
# Return each positive sample as `(image_index, anchor_index, column, row, x_offset, y_offset)`. The offsets
# are the center minus the grid cell. Our example's first one at P3 is (0, 1, 7, 28, 0.84, 0.6). A passing
# answer becomes `build_targets` in `loss.py` of your own project, `my_detector/`.


# %%
def assign_positives(targets, anchors_pixels, stride, columns, rows):
    """`targets` is (N, 6) and `anchors_pixels` (3, 2), both NumPy. Return a list of tuples."""
    raise NotImplementedError


exercises.POSITIVES.check(assign_positives)

# %% [markdown]
# ## Vectorized `build_targets`
#
# Label assignment runs in every training step, so it is usually **vectorized**: it uses tensor operations
# instead of Python loops. For P3, each row of the neighbor table becomes a Boolean **mask**, with one value
# per target. With the center cell, there are five directions.

# %%
grid_wh = torch.tensor([80, 52])
center_cells = targets[:, 2:4] * grid_wh
left, up = ((center_cells % 1 < 0.5) & (center_cells > 1)).T
right, down = ((center_cells % 1 > 0.5) & (center_cells < grid_wh - 1)).T
cell_mask = torch.stack([torch.ones_like(left), left, up, right, down])  # (directions, targets)
print(cell_mask.int().numpy())

# %% [markdown]
# A positive sample must satisfy both rules. `&` broadcasts the two masks to (directions, anchors, targets),
# and `nonzero` returns the three indices of every True value. These three axes replace your three loops.

# %%
anchor_mask = max_ratios[0] < 4  # (anchors, targets)
direction, anchor_index, target_index = (cell_mask[:, None] & anchor_mask[None]).nonzero(as_tuple=True)
print("direction", direction.tolist())
print("anchor   ", anchor_index.tolist())
print("target   ", target_index.tolist())

# %% [markdown]
# Indexing with `target_index` repeats each target once per positive sample. Each direction is a step from the
# center cell. We print the anchor index, column, row and offsets for our example.

# %%
steps_xy = torch.tensor([[0, 0], [-1, 0], [0, -1], [1, 0], [0, 1]])  # center, left, up, right, down
cell_xy = center_cells[target_index].long() + steps_xy[direction]
offsets = center_cells[target_index] - cell_xy
print(torch.column_stack([anchor_index, cell_xy, offsets])[target_index == 2].numpy().round(2))

# %% [markdown]
# These are the six positive samples of our example: two anchor boxes in each of the three grid cells that we
# found by hand. The `build_targets` in `yolo_edu/loss/matcher.py` runs these steps, here for each level.

# %%
matches_by_level = [build_targets(targets, anchors[level], grids_hw[level]) for level in range(3)]
for stride, matches in zip(strides, matches_by_level, strict=True):
    distinct = torch.column_stack([matches.anchor_index, matches.cell_xy]).unique(dim=0)
    print(f"stride {stride:2}: {len(matches.cell_xy)} positive samples, {len(distinct)} distinct predictions")

# %%
expect([len(matches.cell_xy) for matches in matches_by_level] == [12, 42, 48], "the counts are 12, 42, 48")
show(
    figures.plot_positives(targets, matches_by_level),
    alt="On each grid, three grid cells form an L at the center of every box that matches at that level. "
    "The two large boxes have the same three grid cells at P5.",
)

# %% [markdown]
# At P5, the 48 positive samples use only 39 predictions, because boxes 0 and 1 are assigned to the same nine.
# A prediction outputs one box, so YOLOv5 has difficulty separating two objects with the same center and size.
#
# Mistakes in label assignment raise no error, but they change these counts. Here are two. In the second,
# lesson 06's `permute` is missing, so the 7 fields (for two classes) are read as the number of rows.

# %%
variants = {
    "correct": (anchors, grids_hw),
    "anchor boxes in pixels": (anchors_pixels, grids_hw),
    "grid size from the wrong axes": (anchors, [(7, rows) for rows, _ in grids_hw]),
}
for name, (sizes, grids) in variants.items():
    counts = [len(build_targets(targets, sizes[level], grids[level]).cell_xy) for level in range(3)]
    print(f"{name:30}", counts)

# %% [markdown]
# ## IoU matching: torchvision's `Matcher`
#
# torchvision's detector RetinaNet places a copy of each anchor box at every grid cell. It compares them with
# the ground truth by **intersection over union (IoU)**: the area that two boxes share, divided by the area
# that they cover together. `box_iou` computes it for every pair, which gives the `match_quality_matrix`.
# `Matcher` then finds each anchor box's highest IoU, and returns an integer for it in `matched_idxs`:
#
# | Highest IoU | `matched_idxs` | The anchor box is |
# |---|---|---|
# | at least `fg_iou_thresh`, 0.5 | the index of that ground-truth box | foreground |
# | between the thresholds | `BETWEEN_THRESHOLDS`, −2 | ignored: not in `valid_idxs_per_image` |
# | below `bg_iou_thresh`, 0.4 | `BELOW_LOW_THRESHOLD`, −1 | background |
#
# With `allow_low_quality_matches`, the best anchor box of each ground-truth box is foreground even if its IoU
# is low. Here are two ground-truth boxes (rows) and four anchor boxes (columns).

# %%
match_quality_matrix = torch.tensor([[0.7, 0.45, 0.1, 0.0], [0.1, 0.0, 0.2, 0.3]])
best_iou, best_box = match_quality_matrix.max(dim=0)
matched_idxs = torch.where(best_iou >= 0.5, best_box, torch.where(best_iou >= 0.4, -2, -1))
print("with the thresholds only:", matched_idxs.tolist())
best_anchor = match_quality_matrix.argmax(dim=1)
matched_idxs[best_anchor] = best_box[best_anchor]
print("with low-quality matches:", matched_idxs.tolist())

# %% [markdown]
# `matched_idxs >= 0` selects the foreground, `foreground_idxs_per_image`, and its indices select the
# `matched_gt_boxes_per_image`. YOLOv5 ignores no prediction and has no low-quality matches. Our fast recipe
# sets `allow_low_quality_matches`: a box that fails every ratio test gets its best anchor box.
#
# ## Best possible recall (BPR)
#
# In YOLOv5, a box that matches no anchor box is trained as background. **Recall** is the fraction of the
# objects that a detector finds. **Best possible recall (BPR)** is the fraction of the ground-truth boxes that
# match at least one anchor box, so it is the fraction that training can teach.
#
# The default anchor boxes were chosen for everyday photos. We test them on the components of 30 boards, and
# on 300 synthetic scratches of about 150×6 pixels. Measure the sizes in pixels of the network's input, after
# lesson 02's resizing.


# %%
def compute_bpr(sizes_wh, anchors_wh):
    ratios = sizes_wh[:, None] / anchors_wh[None]  # (boxes, anchors, 2)
    is_matched = np.maximum(ratios, 1 / ratios).max(axis=2) < 4
    return is_matched.any(axis=1).mean()


default_anchors = anchors_pixels.view(9, 2).numpy()
corners = np.concatenate([component_board(seed).boxes_xyxy for seed in range(30)])
components = corners[:, 2:] - corners[:, :2]
scratches = np.random.default_rng(0).lognormal(np.log([150, 6]), 0.4, size=(300, 2))
for name, sizes in {"components": components, "scratches": scratches}.items():
    print(f"BPR of the {name}: {compute_bpr(sizes, default_anchors):.2f}")

# %%
show(
    figures.plot_coverage_panels(
        {"components": (components, default_anchors), "scratches": (scratches, default_anchors)}
    ),
    alt="Boxes as points, by width and height. All components are in the shaded region around the nine "
    "anchor boxes. Most scratches are outside it, at the lower right.",
)

# %% [markdown]
# Each anchor box matches the sizes from a quarter to four times its own, which is a shaded square on these
# logarithmic axes. Most scratches are outside all nine squares.
#
# ## Autoanchor: k-means and a genetic algorithm
#
# Before training, YOLOv5's **autoanchor** computes the BPR. If it is not above 0.98, autoanchor fits new
# anchor boxes to the training set, in two stages. Both of our recipes run it.
#
# The first stage is **k-means clustering**, which divides the boxes into $k$ groups, each with a mean called
# its **centroid**. Assign each box to the nearest centroid, move each centroid to the mean of its boxes, and
# repeat. Here it is for four widths and two centroids.

# %%
widths, history = np.array([10, 20, 100, 120]), [np.array([10, 20])]
for _ in range(2):
    nearest = abs(widths[:, None] - history[-1]).argmin(axis=1)
    history.append(np.array([widths[nearest == cluster].mean() for cluster in (0, 1)]))
print("centroids:", *history)

# %% [markdown]
# k-means minimizes differences, but the ratio test uses ratios: an error of 5 pixels is small for a large box
# and large for a thin one. So the second stage is a **genetic algorithm**. It applies a random change, a
# **mutation**, to the anchor boxes, and keeps it if their **fitness** increases. Each box scores 1 / (its
# largest ratio) with its best anchor box, or 0 if none matches, and the fitness is the mean score.

# %%
show_source(evolve_anchors)

# %% [markdown]
# `fit_anchors` runs both stages. We fit on the training boxes, and measure the BPR on new boxes.

# %%
fitted_anchors = fit_anchors(scratches)
validation_sizes = np.random.default_rng(1).lognormal(np.log([150, 6]), 0.4, size=(300, 2))
panels = {
    "default anchors": (validation_sizes, default_anchors),
    "fitted anchors": (validation_sizes, fitted_anchors),
}

# %%
expect(compute_bpr(validation_sizes, fitted_anchors) > 0.99, "the fitted anchor boxes have a BPR over 0.99")
show(
    figures.plot_coverage_panels(panels),
    alt="The default anchor boxes match few of the new scratches. The fitted ones match almost all of them.",
)

# %% [markdown]
# The new anchor boxes are sorted by area, and the three smallest go to P3. Change anchor boxes only *before*
# training. A trained head scales the ones that it was trained with, which is why they are saved with the
# weights.
#
# ## In other code
#
# | Here | YOLOv5 | Ultralytics (YOLOv8 and later) | torchvision's RetinaNet |
# |---|---|---|---|
# | Label assignment | `build_targets` | `TaskAlignedAssigner` | `Matcher`, as `proposal_matcher` |
# | Criterion | size ratio and center | class score and IoU of the prediction | IoU of the anchor box |
# | Threshold | `anchor_t: 4.0` | the `topk` best predictions | `fg_iou_thresh`, `bg_iou_thresh` |
# | Ground truth | `targets`, (N, 6) | `gt_labels`, `gt_bboxes` | `targets`: `boxes` and `labels` per image |
# | Fitting anchor boxes | AutoAnchor; off with `--noautoanchor` | not needed | set in `AnchorGenerator` |
#
# YOLOv5's `build_targets` handles all levels in one call, and ours handles one level. Both YOLOv5's rule and
# `Matcher` are **static** label assignment, because they do not read the predictions. `TaskAlignedAssigner`
# is **dynamic**: the positive samples change as the network learns.
#
# ## Key points
#
# - Label assignment selects the positive samples for each ground-truth box. In YOLOv5 it is `build_targets`.
# - It works in grid cells, so divide the anchor boxes by the stride.
# - A box matches an anchor box if both sides are within a factor of 4, the limit of the decoding formula.
# - A box gets its center cell and up to two neighbor cells, so offsets range from −0.5 to 1.5.
# - YOLOv5 trains a box that matches no anchor box as background, so check the best possible recall first.
#
# ## Read more
#
# - `yolo_edu/ops/anchors.py` has the complete autoanchor.
# - Redmon and Farhadi, [YOLO9000](https://arxiv.org/abs/1612.08242), choose anchor boxes with k-means, under
#   the heading "Dimension Clusters".
#
# Next: [08 · Loss](08_loss.ipynb) measures the error of the positive and the negative samples.
