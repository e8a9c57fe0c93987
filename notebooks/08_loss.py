# %% [markdown]
# # 08 · Loss
#
# **The network has predicted a box, and it is wrong. How do we measure the error with one number, whose
# gradient leads to a better box?**

# %%
from pathlib import Path

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, l1_loss, one_hot, smooth_l1_loss

from yolo_edu.course import expect, show
from yolo_edu.course.exercises import loss as exercises
from yolo_edu.course.figures import loss as figures
from yolo_edu.course.figures.common.charts import plot_curves
from yolo_edu.course.interrupts import InterruptHandler
from yolo_edu.course.project.reference import loss as reference
from yolo_edu.dataloader.batch import Sample, collate_samples
from yolo_edu.datasets.boards import COMPONENTS, component_board
from yolo_edu.loss.matcher import build_targets
from yolo_edu.model.checkpoint import Model, save_model
from yolo_edu.model.description import describe
from yolo_edu.model.network import Yolo
from yolo_edu.ops.boxes import cxcywh_to_xyxy, xyxy_to_cxcywh
from yolo_edu.ops.iou import compute_ciou, compute_diou, compute_giou, compute_iou
from yolo_edu.ops.tiling import ResizeConfig
from yolo_edu.utils.files import create_numbered_directory

# %%
target = torch.tensor([2.0, 2, 6, 6])  # left, top, right, bottom
shifted, thin = torch.tensor([4.0, 3, 8, 7]), torch.tensor([3.0, 1, 5, 7])
near, far = torch.tensor([7.0, 3, 11, 7]), torch.tensor([11.0, 3, 15, 7])
predictions = {"shifted": shifted, "too thin": thin, "near": near, "far": far}

# %%
show(
    figures.plot_predictions(predictions, target),
    alt="Four predictions of one square target: one shifted, one too thin, one near it and one far away.",
)

# %% [markdown]
# A **loss function**, or **criterion**, compares a prediction with its ground truth, the **target**, and
# returns one number: the **loss**. Training changes the weights so that the loss decreases. YOLOv5's loss is
# the sum of three terms: one for the box, one for objectness and one for the class.
#
# ## Objectives
#
# In about 80 minutes you will learn to:
#
# - compare the box regression losses L1, smooth L1, IoU, GIoU, DIoU and CIoU;
# - build the objectness and class targets, and explain binary cross-entropy and focal loss;
# - write YOLOv5's whole loss, and train a network with it.
#
# You need [lesson 07](07_matching.ipynb)'s positive samples and the [primer](00b_primer.ipynb)'s gradient
# descent.
#
# ## Gradients and backpropagation
#
# Take a model with one weight $w$ and the loss $(w - 3)^2$. Its derivative, the **gradient**, is $2(w - 3)$,
# which is −6 at $w = 0$. **Gradient descent** subtracts the gradient, multiplied by a **learning rate**, from
# the weight. With a learning rate of 0.25 the new weight is 1.5.
#
# PyTorch records the operations of the forward pass. `backward` then applies the chain rule to them in
# reverse order, which gives the gradient of every weight. This is **backpropagation**, or the backward pass.

# %%
weight = torch.tensor(0.0, requires_grad=True)
for _ in range(4):
    ((weight - 3) ** 2).backward()  # stores the gradient in weight.grad
    print(f"weight {weight:.3f}, gradient {weight.grad:.2f}")
    weight = (weight - 0.25 * weight.grad).detach().requires_grad_()  # detach: forget the operations

# %% [markdown]
# So a loss must be lowest at the correct answer, and must also have a nonzero gradient elsewhere. Where the
# gradient is zero, the weights do not change.
#
# ## Box regression with L1 and smooth L1 loss
#
# The simplest **box regression loss** compares four numbers separately. RetinaNet first **encodes** the
# ground-truth box relative to its anchor box, the inverse of RetinaNet's decoding. For centers $(x, y)$,
# sizes $(w, h)$ and the anchor box $a$, the **regression targets** are
#
# $$
# \frac{x - x_a}{w_a} \qquad \frac{y - y_a}{h_a} \qquad \ln \frac{w}{w_a} \qquad \ln \frac{h}{h_a}
# $$
#
# torchvision's `BoxCoder.encode_single` returns them as `target_regression`. The **L1 loss** is the absolute
# difference between them and the network's outputs. The **smooth L1 loss** is quadratic for differences below
# `beta`, so that its gradient becomes small near the target. Here we encode our four predictions too.

# %%
anchor = torch.tensor([4.0, 4, 2, 2])  # center x, center y, width, height


def encode_box(box_xyxy):
    box = xyxy_to_cxcywh(box_xyxy)
    return torch.cat([(box[:2] - anchor[:2]) / anchor[2:], (box[2:] / anchor[2:]).log()])


for name, prediction in predictions.items():
    pair = encode_box(prediction), encode_box(target)
    l1, smooth_l1 = l1_loss(*pair, reduction="sum"), smooth_l1_loss(*pair, reduction="sum", beta=1.0)
    print(f"{name:9} L1 {l1:.2f}, smooth L1 {smooth_l1:.2f}")

# %% [markdown]
# These losses treat the four numbers as independent. But a detector is evaluated by how much its boxes
# overlap the ground truth, so YOLOv5 optimizes the overlap directly.
#
# ## Intersection over union (IoU)
#
# The target and the shifted prediction each have an area of 4 × 4 = 16. Their **intersection** starts at the
# larger left and top, (4, 3), and ends at the smaller right and bottom, (6, 6). Its area is 2 × 3 = 6. Their
# **union** has an area of 16 + 16 − 6 = 26. So their **intersection over union** is 6 / 26 = 0.23.
#
# $$ \text{IoU} = \frac{\text{area of the intersection}}{\text{area of the union}} $$
#
# IoU is 1 for identical boxes, so $1 - \text{IoU}$ is a loss. It does not change if both boxes are scaled, so
# small and large objects count equally.
#
# ### Exercise 1: IoU (easy, 7 minutes)
#
# Compare each row of `a` with the same row of `b`, without a loop. `torch.maximum(x, y)` and
# `torch.minimum(x, y)` work element by element, and `x.clamp(min=0)` replaces negative numbers with 0.


# %%
def box_iou(a, b):
    """`a` and `b` are (N, 4) tensors of corners. Return the N IoUs, with shape (N,)."""
    raise NotImplementedError


exercises.IOU.check(box_iou)

# %% [markdown]
# ## IoU regression losses: GIoU, DIoU and CIoU
#
# The near and the far prediction both have an IoU of 0. After a small movement it is still 0, so the gradient
# is zero. Three variants of IoU solve this by subtracting a penalty.

# %%
show(
    figures.plot_iou_variants(shifted, target, thin),
    alt="IoU uses the intersection, GIoU the empty corners of the enclosing box, DIoU the line between the "
    "centers and the enclosing diagonal, and CIoU the angles of the two boxes' own diagonals.",
)

# %% [markdown]
# **Generalized IoU (GIoU)** takes the smallest box that encloses both, and subtracts the fraction of it that
# is empty. For the shifted prediction, the enclosing box has an area of 6 × 5 = 30, of which 30 − 26 = 4 is
# empty. So GIoU = 0.231 − 4 / 30 = 0.097.
#
# **Distance IoU (DIoU)** subtracts $\rho^2 / d^2$, where $\rho$ is the distance between the centers and $d$
# is the enclosing box's diagonal. Here $\rho^2 = 2^2 + 1^2 = 5$ and $d^2 = 6^2 + 5^2 = 61$, so DIoU =
# 0.231 − 5 / 61 = 0.149.
#
# **Complete IoU (CIoU)** adds a penalty for a wrong **aspect ratio**, the width divided by the height. For
# boxes $a$ and $b$:
#
# $$
# \text{CIoU} = \text{IoU} - \frac{\rho^2}{d^2} - \alpha v \qquad
# v = \frac{4}{\pi^2} \left( \arctan\frac{w_a}{h_a} - \arctan\frac{w_b}{h_b} \right)^2 \qquad
# \alpha = \frac{v}{1 - \text{IoU} + v}
# $$
#
# $v$ is 0 for equal aspect ratios. Its weight $\alpha$ increases with the IoU, so the position is corrected
# before the shape. For the thin prediction, the angles are arctan(2 / 6) = 0.322 and arctan(4 / 4) = 0.785,
# so $v$ = 0.087. Its IoU is 0.4, so $\alpha$ = 0.127, and CIoU = 0.4 − 0 − 0.011 = 0.389.

# %%
iou_functions = {"IoU": compute_iou, "GIoU": compute_giou, "DIoU": compute_diou, "CIoU": compute_ciou}
print(" " * 12, *(f"{name:>7}" for name in iou_functions))
for name, prediction in predictions.items():
    values = [iou_function(prediction, target) for iou_function in iou_functions.values()]
    print(f"{name:12}", *(f"{value:7.3f}" for value in values))

# %% [markdown]
# All three variants give the near prediction a higher value than the far one. To see the effect on training,
# we run gradient descent on the center and size of one box, which starts with no overlap.


# %%
def run_gradient_descent(iou_function, step_count=360):
    box, trajectory = torch.tensor([12.0, 9, 5, 2]), []  # center x, center y, width, height
    for _ in range(step_count):
        trajectory.append(cxcywh_to_xyxy(box.requires_grad_()))
        (1 - iou_function(trajectory[-1], target)).backward()
        box = (box - 0.5 * box.grad).detach()
    return torch.stack(trajectory).detach()


trajectories = {name: run_gradient_descent(function) for name, function in iou_functions.items()}

# %%
has_converged = [compute_iou(boxes[-1], target) > 0.8 for boxes in trajectories.values()]
expect(has_converged == [False, True, True, True], "every loss except IoU moves the box to the target")
show(
    figures.plot_trajectories(trajectories, target),
    alt="With the IoU loss the prediction never moves. With GIoU, DIoU and CIoU it grows, moves to the "
    "target and converges on it.",
)

# %% [markdown]
# Gray boxes are earlier steps. With IoU the box never moves, and all three variants converge. The boxes grow
# at first, because growing also reduces the penalty. YOLOv5's box loss is 1 − CIoU. torchvision has
# `generalized_box_iou_loss`, `distance_box_iou_loss` and `complete_box_iou_loss`.
#
# In the widget, each panel shows one loss and the direction in which it moves the prediction.
#
# - Move the prediction towards the target. When does the IoU loss first have a gradient?
# - Make the prediction 2×2, and move it inside the target. Which losses still move it to the center?
# - Give it the target's center but another shape. How much do DIoU and CIoU differ?

# %%
from yolo_edu.course.widgets.iou import show_iou_widget

show_iou_widget()

# %% [markdown]
# ### Exercise 2: CIoU (hard, 15 minutes)
#
# You may call `compute_iou(a, b)`, and you need `torch.atan` and `torch.pi`. The check compares values and
# gradients, so two details matter:
#
# - Add `1e-7` to each denominator. A perfect prediction gives $\alpha$ = 0 / 0, and a height can be 0.
# - Call `.detach()` on $\alpha$, so that backpropagation treats it as a constant.
#
# This exercise and the next become part of `loss.py` in your own project, `my_detector/`.


# %%
def box_ciou(a, b):
    """`a` and `b` are (N, 4) tensors of corners. Return the N CIoUs, with shape (N,)."""
    raise NotImplementedError


exercises.CIOU.check(box_ciou)

# %% [markdown]
# ## Objectness loss: binary cross-entropy (BCE)
#
# Only positive samples have a box loss. But every prediction has an objectness loss, because the negative
# samples must learn that they are background. For a predicted probability $p$ and a target $y$, this loss is
# the **binary cross-entropy**:
#
# $$ \text{BCE}(p, y) = -y \ln p - (1 - y) \ln (1 - p) $$
#
# If $y = 1$, predicting 0.9 gives $-\ln 0.9 = 0.11$, and predicting 0.1 gives 2.30. The target can be any
# value from 0 to 1, and the loss is lowest at $p = y$. PyTorch's `binary_cross_entropy_with_logits` takes the
# logit and applies the sigmoid itself. This is numerically stable: a separate sigmoid can round $p$ to
# exactly 0 or 1, and $\ln 0$ is infinite.

# %%
p = torch.linspace(0.01, 0.99, 99)
losses = {
    f"target {y}": binary_cross_entropy_with_logits(p.logit(), torch.full_like(p, y), reduction="none")
    for y in (0, 0.7, 1)
}
min_loss, min_index = losses["target 0.7"].min(dim=0)
print(f"for the target 0.7, the lowest loss is {min_loss:.2f}, at p = {p[min_index]:.2f}")

# %%
show(
    plot_curves(p, losses, xlabel="predicted probability p"),
    alt="Binary cross-entropy against the probability. For target 0 it rises, for target 1 it falls, and "
    "for target 0.7 its minimum is at 0.7, above zero.",
)

# %% [markdown]
# ### Why the objectness target is the IoU
#
# A negative sample's target is 0. A positive sample's target is not 1: it is **the CIoU of the box that it
# has just predicted**, or 0 if that is negative.
#
# The reason is lesson 10's non-maximum suppression, which keeps only the highest-scoring box of each object.
# If every target were 1, all positive samples would learn the same score, and the kept box would be
# arbitrary. With CIoU targets, the most accurate box learns the highest score. This is also why even an
# obvious object rarely scores 0.99.

# %%
positive_boxes = torch.tensor([[1.4, 1.4, 5.7, 5.7], [2.1, 2.1, 6.1, 6.2], [2.8, 2.6, 6.9, 6.5]])
ciou_values = compute_ciou(positive_boxes, target)
show(
    figures.plot_objectness_targets(positive_boxes, target, ciou_values),
    alt="Three boxes on one object, of which B fits best. With a target of 1, all have the same score. With "
    "their CIoU as the target, B has the highest score.",
)

# %% [markdown]
# To build the targets, start from zeros and assign to the positive samples with **index tensors**: one tensor
# per axis, each with one entry per positive sample. The same indices select their logits.

# %%
logits = torch.zeros(1, 3, 2, 4, 7)  # batch, anchors, rows, columns, fields
image_index, anchor_index = torch.tensor([0, 0, 0]), torch.tensor([1, 1, 1])
row, column = torch.tensor([0, 0, 1]), torch.tensor([1, 2, 2])
indices = (image_index, anchor_index, row, column)

objectness_targets = torch.zeros_like(logits[..., 4])
objectness_targets[indices] = ciou_values.detach().clamp(min=0)
print(objectness_targets[0, 1].numpy().round(2))
print("logits of the positive samples:", list(logits[indices].shape))

# %% [markdown]
# ### The level balance: 4, 1 and 0.4
#
# Each level's objectness loss is a mean over its predictions. P3 has 16 times as many predictions as P5, so
# one error at P3 has a sixteenth of the weight. To compensate, YOLOv5 multiplies the three means by the
# **balance** weights 4, 1 and 0.4. Exact compensation would need 4, 1 and 0.25.

# %%
prediction_counts = 3 * (640 // torch.tensor([8, 16, 32])) ** 2
show(
    figures.plot_level_weights(prediction_counts, balance=torch.tensor([4, 1, 0.4])),
    alt="The levels have 19,200, 4,800 and 1,200 predictions. One prediction's relative weight is 1, 4 and "
    "16, and with the balance it is 1, 1 and 1.6.",
)

# %% [markdown]
# ## Classification loss: one-hot targets and label smoothing
#
# Only positive samples have a classification loss. The target is a **one-hot** vector: 1 for the correct
# class, and 0 for every other (RetinaNet's `gt_classes_target`). Each class has its own sigmoid and its own
# BCE, so the probabilities need not sum to 1.
#
# A sigmoid never reaches 1, so training keeps increasing the logit, even if the label is wrong. **Label
# smoothing** with a factor $\varepsilon$ prevents this. It changes the targets to $1 - \varepsilon / 2$ and
# $\varepsilon / 2$, so the loss is lowest at a finite logit.

# %%
class_targets = one_hot(torch.tensor([1]), num_classes=3).float()
smoothed = class_targets * (1 - 0.1) + 0.1 / 2
print("class 1 of 3:    ", class_targets.numpy())
print("smoothed by 0.1: ", smoothed.numpy())
print("the best logits: ", smoothed.logit().numpy().round(1))

# %% [markdown]
# ## Focal loss and class imbalance
#
# Negative samples are about a thousand times as numerous as positive samples, which is called
# foreground–background **class imbalance**. Suppose that 25,000 negative samples each predict 0.02, which is
# almost correct. Their losses sum to 25,000 × 0.02 = 500. If 20 positive samples each predict 0.1, which is
# very wrong, their losses sum to only 20 × 2.3 = 46.
#
# **Focal loss** reduces the loss of such **easy examples**. It multiplies each BCE by the error $|y - p|$,
# raised to a power $\gamma$. With $\gamma = 2$, the factor is $0.02^2 = 0.0004$ for these negative samples
# and $0.9^2 = 0.81$ for the positive ones. A constant $\alpha$ weights the positive samples, and $1 - \alpha$
# the negative ones. torchvision calls this function `sigmoid_focal_loss`.


# %%
def sigmoid_focal_loss(logits, targets, alpha=0.25, gamma=2):
    bce = binary_cross_entropy_with_logits(logits, targets, reduction="none")
    p = logits.sigmoid()
    error = targets * (1 - p) + (1 - targets) * p
    return (alpha * targets + (1 - alpha) * (1 - targets)) * error**gamma * bce


labels = torch.cat([torch.zeros(25_000), torch.ones(20)])
sample_logits = torch.where(labels == 1, 0.1, 0.02).logit()
for name, values in {
    "BCE": binary_cross_entropy_with_logits(sample_logits, labels, reduction="none"),
    "focal loss": sigmoid_focal_loss(sample_logits, labels),
}.items():
    print(f"{name}: the positive samples are {values[labels == 1].sum() / values.sum():.0%} of the sum")

# %% [markdown]
# RetinaNet depends on focal loss. YOLOv5 offers both focal loss and label smoothing, but by default uses
# neither. Lesson 06's prior probability already makes the loss of the negative samples small from the first
# step.
#
# ## The whole loss: normalization and gains
#
# **Loss normalization** divides a sum of losses by a count, so that its size does not depend on the number of
# objects. RetinaNet divides each image's sums by `num_foreground`, its number of positive samples, and then
# averages the images. YOLOv5 takes means within each level. If level $l$ has the predictions $S_l$, of which
# $P_l$ are positive samples, the loss is
#
# $$
# L = \sum_{l=1}^{3} \Big[\;
# \lambda_\text{box} \operatorname*{mean}_{i \in P_l} \big(1 - \text{CIoU}_i\big)
# + \lambda_\text{obj} \, b_l \operatorname*{mean}_{i \in S_l} \text{BCE}(o_i, t_i)
# + \lambda_\text{cls} \operatorname*{mean}_{i \in P_l,\, c} \text{BCE}(p_{ic}, y_{ic})
# \;\Big]
# $$
#
# Here $o_i$ is the objectness and $t_i$ its target, $p_{ic}$ is the probability of class $c$ and $y_{ic}$ its
# target, and $b_l$ is the balance. The weights $\lambda$ are the **loss gains**: 0.05, 1 and 0.5 by default.

# %%
show(
    figures.plot_loss_diagram(),
    alt="A prediction's box logits enter the CIoU term, its objectness the objectness term and its class "
    "logits the class term. Each term is averaged, multiplied by its gain and summed over the levels.",
)

# %% [markdown]
# ### Exercise 3: The loss of one level (hard, 20 minutes)
#
# Return the formula's three means for one level, without gains or balance. There are M positive samples.
#
# 1. Select their logits with `logits[indices]`.
# 2. Decode their boxes in grid cells: the center is $2\sigma(t) - 0.5$, and the size is $(2\sigma(t))^2$
#    times the anchor box. Do not add the column or the row, because `boxes_cells` is also relative to the
#    grid cell.
# 3. Convert both sets of boxes with `cxcywh_to_xyxy`, and call your `box_ciou`. (If you skipped it,
#    `exercises.CIOU.reveal()` shows code to copy.)
# 4. Build the objectness and class targets as above, without label smoothing.
#    `binary_cross_entropy_with_logits` returns the mean.
#
# Create tensors with `torch.zeros_like`, so that they are on the same device as `logits`, which may be a GPU.
# If M is 0, only the objectness loss is used, and the other two may be NaN (not a number).


# %%
def compute_level_loss(logits, indices, anchors_cells, boxes_cells, class_ids):
    """Return three scalar tensors: the box loss, the objectness loss and the class loss.

    logits: (batch, anchors, rows, columns, 5 + classes).
    indices: the tuple (image_index, anchor_index, row, column), each (M,).
    anchors_cells: (M, 2), each positive sample's anchor box.
    boxes_cells: (M, 4), its target's x offset, y offset, width and height.
    class_ids: (M,), its target's class.
    """
    raise NotImplementedError


exercises.LEVEL_LOSS.check(compute_level_loss)

# %% [markdown]
# The whole loss calls `build_targets` and this function once per level. We use yours if it has passed.

# %%
passed = exercises.LEVEL_LOSS.grade(compute_level_loss).status == "passed"
level_loss = compute_level_loss if passed else reference.compute_level_loss
print("Using", "your" if passed else "the reference", "compute_level_loss")


# %%
def compute_loss(levels, targets, anchors_cells):
    """Return a tensor of three terms: box, objectness and class, with their gains."""
    box = objectness = classes = torch.zeros(())
    for logits, anchors, balance in zip(levels, anchors_cells, (4, 1, 0.4), strict=True):
        matches = build_targets(targets, anchors, logits.shape[2:4])
        column, row = matches.cell_xy.T
        indices = (matches.image_index, matches.anchor_index, row, column)
        means = level_loss(logits, indices, anchors[indices[1]], matches.box_cells, matches.class_id)
        objectness = objectness + balance * means[1]
        if len(row) > 0:
            box, classes = box + means[0], classes + means[2]
    return torch.stack([0.05 * box, 1.0 * objectness, 0.5 * classes])


# %% [markdown]
# We verify it on a case that you can calculate by hand. Every logit is 0, so every probability is 0.5 and
# every BCE is $\ln 2$. Every predicted box is its anchor box, centered in its grid cell. The grids have 4×4,
# 2×2 and 1×1 grid cells, each with one anchor box of 1×1. The only target fills the top-left grid cell of the
# 4×4 grid, so it has no neighbor cells.
#
# | Grid | Side of the target | CIoU | Box term | Objectness term | Class term |
# |---|---|---|---|---|---|
# | 4×4 | 1 grid cell | 1 | 0 | 4 ln 2 | 0.5 ln 2 |
# | 2×2 | 1/2 grid cell | 1/4 − 1/16 | 0.05 × 13/16 | 1 ln 2 | 0.5 ln 2 |
# | 1×1 | 1/4 grid cell | no match | 0 | 0.4 ln 2 | 0 |
# | Sum | | | **0.041** | **3.743** | **0.693** |

# %%
levels = [torch.zeros(1, 1, cells, cells, 5 + 2) for cells in (4, 2, 1)]
targets = torch.tensor([[0, 1, 0.125, 0.125, 0.25, 0.25]])  # image index, class id, normalized cxcywh
print(compute_loss(levels, targets, torch.ones(3, 1, 2)).numpy().round(3))

# %% [markdown]
# ## Overfit one batch
#
# Before a long training run, train a new network on the same few images repeatedly. It should memorize them,
# which is called **overfitting**. If it cannot, there is a bug in the labels, the label assignment or the
# loss, and you have found that in seconds.
#
# A **training step** is a forward pass, the loss, backpropagation and an update of the weights. The
# **optimizer** does the update. As in lesson 04 we use Adam, which adapts the step size of each weight.
# `InterruptHandler` lets you end the loop with Jupyter's **Stop** button (■).

# %%
boards = [component_board(seed, size_hw=(128, 128)) for seed in (0, 1)]
batch = collate_samples([Sample(board.read(), board.boxes_xyxy, board.class_ids) for board in boards])
torch.manual_seed(0)
network = Yolo(describe("n", class_count=len(COMPONENTS)))

# %% tags=["training"]
with InterruptHandler() as stop:
    optimizer = torch.optim.Adam(network.parameters(), lr=0.005, betas=(0.9, 0.99), fused=True)
    step_losses = []
    for _ in range(150):
        terms = compute_loss(network(batch.images), batch.targets, network.head.anchors)
        optimizer.zero_grad()  # clear the previous step's gradients
        terms.sum().backward()
        optimizer.step()
        step_losses.append(terms.detach())
        if stop.requested:
            break
print(f"{len(step_losses)} steps")

# %%
history = torch.stack(step_losses)
has_decreased = history[-1] < history[0] * torch.tensor([0.5, 0.6, 0.05])
expect(stop.requested or has_decreased.all(), "all three loss terms decrease")
show(
    figures.plot_loss_history(history),
    alt="Over 150 steps the class loss decreases to almost zero, the box loss decreases steadily, and the "
    "objectness loss decreases but stays well above zero.",
)

# %% [markdown]
# The classes are learned quickly, and the boxes more slowly. The objectness loss stays above zero, which is
# correct: as you saw, a target of 0.7 has a loss of 0.61 even when it is predicted exactly.
#
# After so few steps, BatchNorm's running statistics still describe the outputs of earlier weights. Forward
# passes without updates correct that. Then we save the model in a new directory under `runs`, and look at its
# detections.

# %%
with InterruptHandler(), torch.no_grad():  # Stop does not interrupt these few seconds
    for _ in range(150):
        network(batch.images)
    model = Model(network, COMPONENTS, ResizeConfig((128, 128)))
    checkpoint = create_numbered_directory(Path("runs"), "lesson-08") / "last.pt"
    save_model(model, checkpoint)
print("Your model is", checkpoint.as_posix())

# %%
detections_by_board = [model.detector()(board.read(), channels="rgb") for board in boards]
for board, detections in zip(boards, detections_by_board, strict=True):
    ious = compute_iou(board.boxes_xyxy[:, None], detections.boxes_xyxy[None])
    expect(stop.requested or ious.max(axis=1, initial=0).mean() > 0.6, "the detections match the targets")
show(
    figures.plot_targets_and_detections(batch, detections_by_board, COMPONENTS),
    alt="Two small circuit boards, each with its ground-truth boxes and with the network's detections, "
    "which match them closely.",
)

# %% [markdown]
# The network has memorized two images, and would fail on a third. But we now know that the labels, the label
# assignment and the loss are consistent. To experiment, change a gain in `compute_loss`, and run the cells
# again from there. Your project's `compute_loss` has gains that suit short runs, and averages the box and
# class terms over the positive samples of all levels together.
#
# ## In other code
#
# | Here | YOLOv5 | Ultralytics (YOLOv8 and later) | torchvision's RetinaNet |
# |---|---|---|---|
# | Box term | `box_loss` | `box_loss` and `dfl_loss` | `bbox_regression`: L1, or GIoU in the `_v2` model |
# | Objectness term | `obj_loss` | none | none |
# | Class term | `cls_loss` | `cls_loss` | `classification`: focal loss |
# | Gains | `box`, `obj`, `cls` | `box`, `cls`, `dfl` | none |
# | Focal loss | `fl_gamma`, 0 by default | not used by default | `sigmoid_focal_loss` |
#
# Without objectness, RetinaNet applies its classification loss to the background too, with a target of all
# zeros. torchvision's `box_iou` returns all N × M pairs, where ours compares row by row.
#
# YOLOv5 scales the objectness gain with the image area and the class gain with the number of classes. It
# omits the class term if there is only one class, and multiplies the loss by the batch size before
# backpropagation. YOLOv8's **distribution focal loss (DFL)** is a box loss, which treats each side's position
# as a probability distribution.
#
# ## Key points
#
# - A loss needs a gradient towards the target. IoU has none for boxes that do not overlap, but CIoU has.
# - The box and class losses use only the positive samples. The objectness loss uses every prediction.
# - The objectness target is the predicted box's CIoU, so the most accurate box gets the highest score.
# - The balance compensates for the sizes of the levels, and the gains weight the three terms.
# - Focal loss reduces the weight of easy examples. YOLOv5 does not use it by default.
# - Overfit one batch before you train on a dataset.
#
# ## Read more
#
# - `yolo_edu/loss/criterion.py` implements YOLOv5's loss with all its options.
# - Rezatofighi and others, [Generalized Intersection over Union](https://arxiv.org/abs/1902.09630).
# - Zheng and others, [Distance-IoU Loss](https://arxiv.org/abs/1911.08287), for DIoU and CIoU.
# - Lin and others, [Focal Loss for Dense Object Detection](https://arxiv.org/abs/1708.02002).
#
# Next: [09 · Training](09_training.ipynb) trains on a whole dataset.
