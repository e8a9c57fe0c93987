# %% [markdown]
# # 06 · Neck and head
#
# **The backbone outputs feature maps at three resolutions, but no boxes. How does the network compute boxes,
# in pixels, from these feature maps?**

# %%
import copy
import math

import torch
import yaml
from torch import nn

from yolo_edu.course import DATA, expect, show, show_source
from yolo_edu.course.exercises import neck as exercises
from yolo_edu.course.figures import neck as figures
from yolo_edu.course.figures.common.scenes import plot_detections
from yolo_edu.course.project.reference import model as reference
from yolo_edu.course.project.reference.model import C3, SPPF, Concat, Conv, Detect  # noqa: F401
from yolo_edu.datasets.boards import defect_board
from yolo_edu.model.checkpoint import Model, load_model
from yolo_edu.model.description import YOLOV5_YAML

# %%
model, board = load_model(DATA / "boards.pt"), defect_board(seed=2).read()
network = model.network.requires_grad_(False)  # inference only, so no gradients are recorded
images = torch.tensor(board).permute(2, 0, 1)[None] / 255
levels, detections = network(images), model.detector()(board)

# %%
show(
    figures.plot_head_overview(board, levels, detections),
    alt="Three dark grids with 80, 40 and 20 grid cells per side and a few bright spots, and a circuit "
    "board with boxes around its defects, at the same positions as the spots.",
)

# %% [markdown]
# The network makes predictions on three grids, the **detection levels** P3, P4 and P5. Every grid cell
# predicts boxes, and how likely it is that they contain an object. The bright grid cells have a high
# probability. Three steps produce this result. The **neck** combines the backbone's feature maps. The
# **head** computes a few numbers per grid cell, and **decoding** converts those numbers to boxes in pixels.
#
# ## Objectives
#
# In about 70 minutes you will learn to:
#
# - explain feature fusion, FPN and PAN, and read the rest of the model's YAML file;
# - say what each number in the head's output means, and what an anchor box is;
# - write the whole network as an `nn.Module`, and run it with trained weights;
# - decode its output to boxes, and explain why there are 25,200 of them;
# - calculate the head's initial biases from a prior probability.
#
# You need lesson 05's blocks, and the [primer](00b_primer.ipynb)'s section on broadcasting.
#
# ## The neck: feature fusion and upsampling
#
# The backbone's P3 has a stride of 8, so its positions are precise, but its receptive field is only 58
# pixels. P5's receptive field contains whole objects, but its stride is 32. Combining feature maps of
# different resolutions, to get both advantages, is **feature fusion**.
#
# In this example, a fine map marks three positions where copper ends, and a coarse map marks the region that
# contains a broken track. We fuse them in three steps:
#
# 1. **Upsample** the coarse map. Nearest-neighbor upsampling copies each grid cell into 2×2 grid cells.
# 2. Concatenate both maps along the channels.
# 3. Combine the channels with a 1×1 convolution. Ours has the weights 1 and 1, and a **bias** of −1. The
#    activation function `relu` then replaces negative values with 0.

# %%
coarse = torch.tensor([[0.0, 1], [0, 0]]).view(1, 1, 2, 2)  # batch, channels, rows, columns
fine = torch.tensor([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0], [0, 1, 0, 0]]).view(1, 1, 4, 4)
upsample = nn.Upsample(scale_factor=2, mode="nearest")
merged = torch.cat([upsample(coarse), fine], dim=1)
mixed = torch.conv2d(merged, weight=torch.ones(1, 2, 1, 1), bias=torch.tensor([-1.0])).relu()
print("both maps are 1 at row and column", mixed[0, 0].nonzero().tolist())

# %%
show(
    figures.plot_feature_fusion(coarse, merged, mixed),
    alt="A 2 by 2 map with a one at the top right becomes a 4 by 4 map with four ones there. Of the fine "
    "map's three ones, only the one inside that quarter remains after the convolution.",
)

# %% [markdown]
# Neither map identifies that grid cell alone. In the real neck, step 3 is a C3 with learned weights.
#
# ## FPN and PAN: the top-down and bottom-up paths
#
# Diagrams draw the feature maps as a pyramid, with P5 at the top. The neck passes through it twice.
#
# - The **top-down path** fuses P5 into P4, and the result into P3, so that the fine maps receive information
#   about whole objects. This is a **feature pyramid network (FPN)**.
# - The **bottom-up path** then fuses P3 into P4, and P4 into P5, so that the coarse maps receive precise
#   positions. It downsamples with a Conv of stride 2. An FPN with this second path is a **path aggregation
#   network (PAN, or PANet)**.

# %%
show(
    figures.plot_neck_diagram(),
    alt="Backbone layers 4, 6 and 9 are the neck's inputs. The top-down path upsamples from layer 10 to 13 "
    "to 17. The bottom-up path downsamples from 17 to 20 to 23. Layers 17, 20 and 23 are the head's inputs.",
)

# %% [markdown]
# ### The neck in the model YAML file
#
# The YAML file lists the neck and the head together, under `head`. We print each row with the shape of its
# output. The loop is the forward pass of any YOLOv5 model: it keeps every output, because later rows refer to
# earlier ones.

# %%
config = yaml.safe_load(YOLOV5_YAML.read_text(encoding="utf-8"))
outputs, features = [], images
for index, row in enumerate(config["backbone"] + config["head"][:-1]):
    source = row[0]  # -1 is the previous layer, which is also the last item of `outputs`
    if isinstance(source, list):
        features = [outputs[source_index] for source_index in source]
    features = network.model[index](features)
    outputs.append(features)
    print(f"{index:2} {row!s:50} {list(features.shape)}")
print(24, config["head"][-1])

# %% [markdown]
# | Rows | Meaning |
# |---|---|
# | 10, 14 | A 1×1 Conv halves the channels |
# | 11, 15 | Upsample by a factor of 2 |
# | 12, 16, 19, 22 | Concatenate the previous layer and one earlier layer, in that order, along axis 1 |
# | 13, 17, 20, 23 | A C3. `False` means that its bottlenecks have no residual connection |
# | 18, 21 | A Conv with kernel 3 and stride 2 downsamples |
# | 24 | The head, `Detect`, reads layers 17 (P3), 20 (P4) and 23 (P5). `nc` is the number of classes |
#
# ## The head: anchor boxes, objectness and class logits
#
# An **anchor box**, or anchor, is a predefined width and height. The network does not predict a size
# directly. It predicts how to scale an anchor box. Each detection level has three: small ones at P3, and
# large ones at P5. Each anchor box at each grid cell makes one **prediction**, which has these **fields**:
#
# - four for the box: x, y, width and height. Predicting continuous values is called **regression**;
# - one for **objectness**: the probability that there is an object and that this box fits it;
# - one for each class. Predicting a category is called **classification**.
#
# With six classes, a prediction has 5 + 6 = 11 fields, and a grid cell has 3 × 11 = 33 numbers. So the head
# is one 1×1 convolution per level, with 33 output channels. It has no BatchNorm and no activation function.
# Its raw outputs are called **logits**. Here are the logits of the P3 grid cell with the highest objectness.

# %%
output = network.head.m[0](outputs[17])
objectness_map = output[0, [4, 15, 26]].amax(dim=0)  # the objectness channels of the three anchors
row, column = (objectness_map == objectness_map.max()).nonzero()[0].tolist()
print(f"shape {list(output.shape)}; the highest objectness is in row {row}, column {column}")

# %%
show(
    figures.plot_cell_logits(output[0, :, row, column], model.names, network.head.anchors[0] * 8),
    alt="A table of 3 anchor boxes by 11 fields. At least one objectness logit is positive, and in its row "
    "one class logit is much higher than the others.",
)

# %% [markdown]
# A positive objectness or class logit means a probability above 0.5, and a negative one a probability below
# 0.5. Which anchor boxes predict an object here, and of which class?
#
# ### Reshaping the output: `view` and `permute`
#
# The convolution outputs one map per field. Decoding needs the shape **(batch, anchors, rows, columns,
# fields)**, in which `[..., 4]` selects the objectness of every prediction. (`...` means all earlier axes.)
# Two tensor methods are easy to confuse:
#
# - `view`, like `reshape`, keeps the numbers in their order. It can split an axis, or join adjacent axes.
# - `permute` reorders the axes. `permute(1, 2, 0)` means: old axis 1, then old axis 2, then old axis 0.
#
# We apply both to two maps of 2×3 grid cells. Each grid cell should receive one number from each map.

# %%
maps = torch.arange(12).view(2, 2, 3)  # fields, rows, columns
permuted, viewed = maps.permute(1, 2, 0), maps.view(2, 3, 2)
print(f"permute: shape {list(permuted.shape)}, first grid cell {permuted[0, 0].tolist()}")
print(f"view:    shape {list(viewed.shape)}, first grid cell {viewed[0, 0].tolist()}")

# %%
show(
    figures.plot_layouts(maps, {"permute: one from each map": permuted, "view: two from one map": viewed}),
    alt="One map contains 0 to 5 and the other 6 to 11. After permute the grid cells contain 0 and 6, 1 and "
    "7, and so on. After view they contain 0 and 1, 2 and 3, and so on.",
)

# %% [markdown]
# The shapes are equal, so the wrong version raises no error.
#
# ### Exercise 1: From channels to predictions (medium, 6 minutes)
#
# Use one method to split the channels into anchors and fields, and the other to move the fields to the last
# axis. As in the table of 33 logits, all the channels of anchor 0 come first.


# %%
def reshape_head_output(output, anchor_count):
    """From (batch, anchors × fields, rows, columns) to (batch, anchors, rows, columns, fields)."""
    raise NotImplementedError


exercises.TO_SLOTS.check(reshape_head_output)

# %% [markdown]
# Here is the whole head. An `nn.Buffer` is a tensor that is saved in the `state_dict` but is not
# trained. `unflatten` splits one axis, like `view`. The initial biases are explained below.

# %%
show_source(Detect)

# %% [markdown]
# ## The whole network as an `nn.Module`
#
# Our loop read the connections from the YAML file. A hand-written module states them in `forward`, so it is
# easier to read and to modify.
#
# ### Exercise 2: The whole network (hard, 20 minutes)
#
# Write YOLOv5n from the 25 printed rows. Store the layers in order in `self.model`, an `nn.ModuleList`: a
# list whose parameters PyTorch can find. The keys then match the official weights, such as
# `model.4.cv1.conv.weight`.
#
# | Row | Module |
# |---|---|
# | Conv | `Conv(in_channels, out_channels, kernel, stride)` |
# | C3 | `C3(in_channels, out_channels, repeats, residual)`. At size n, 3, 6 and 9 repeats become 1, 2 and 3 |
# | SPPF | `SPPF(in_channels, out_channels)` |
# | nn.Upsample | `nn.Upsample(scale_factor=2)` |
# | Concat | `Concat()`, which you call with a list of tensors |
# | Detect | `Detect([64, 128, 256], class_count)`, which you call with the list of P3, P4 and P5 |
#
# Take the channels from the printed shapes, because the rows' arguments are for size l. In `forward`, follow
# the neck diagram, and keep the outputs of layers 4, 6, 10, 14, 17 and 20 for later layers. A passing answer
# becomes the network in your project's `model.py`.


# %%
class MyYOLOv5(nn.Module):
    def __init__(self, class_count):
        super().__init__()
        # self.model = nn.ModuleList([Conv(3, 16, 6, 2), Conv(16, 32, 3, 2), C3(32, 32, 1), ...])
        raise NotImplementedError

    def forward(self, images):
        """`images` is (batch, 3, height, width). Return the list of logits that `Detect` returns."""
        raise NotImplementedError


exercises.NETWORK.check(MyYOLOv5)

# %% [markdown]
# We load the trained weights into your network, or into the reference solution if yours has not passed.

# %%
passed = exercises.NETWORK.grade(MyYOLOv5).status == "passed"
my_network = (MyYOLOv5 if passed else reference.YOLOv5)(class_count=6).eval().requires_grad_(False)
print(type(my_network).__name__, my_network.load_state_dict(network.state_dict()))

# %%
my_levels = my_network(images)
for actual, expected in zip(my_levels, levels, strict=True):
    print(
        list(actual.shape), "equals the trained model's output:", torch.allclose(actual, expected, atol=1e-3)
    )

# %% [markdown]
# ### Two errors that do not change any shape
#
# The neck's bottlenecks have **no residual connection**, and each concatenation has the **resized map
# first**. A network can be trained with other choices, but trained weights are valid only for the choices
# that they were trained with. We make each error in a copy of the trained network.

# %%
with_residuals, reversed_order = copy.deepcopy(network), copy.deepcopy(network)
for index in (13, 17, 20, 23):  # the neck's C3 blocks
    with_residuals.model[index].m[0].residual = True
    reversed_order.sources[index - 1].reverse()  # the two inputs of the Concat before it
faulty_results = {
    name: Model(variant, model.names, model.resize, model.confidence).detector()(board)
    for name, variant in {"residuals on": with_residuals, "order reversed": reversed_order}.items()
}

# %%
faulty_scores = [result.scores.tolist() for result in faulty_results.values()]
expect(detections.scores.tolist() not in faulty_scores, "each error changes the detections")
show(
    plot_detections(board, {"as trained": detections} | faulty_results),
    alt="As trained, the network detects the board's defects. With residual connections in the neck, or "
    "with the concatenations reversed, its detections are wrong or missing.",
)

# %% [markdown]
# ## Box decoding: from logits to pixels
#
# A convolution computes the same function at every grid cell, so it cannot output an absolute position such
# as x = 580. It predicts a center *relative to its grid cell*, and a size *relative to its anchor box*.
#
# Decoding first applies the **sigmoid** function, $\sigma(t) = 1 / (1 + e^{-t})$, to every logit $t$. Its
# result is between 0 and 1, and $\sigma(0) = 0.5$. For objectness and the classes, that result is the
# probability. For the box logits $t_x$, $t_y$, $t_w$, $t_h$ and an anchor box of $w_a \times h_a$ grid cells:
#
# $$
# x = \big(\text{column} + \underbrace{2\sigma(t_x) - 0.5}_{\text{offset}}\big) \times \text{stride}
# \qquad\qquad
# w = \big(2\sigma(t_w)\big)^2 \times w_a \times \text{stride}
# $$
#
# The formulas for $y$ and $h$ use the row and $h_a$. The **offset** is measured from the grid cell's top-left
# corner. Here is a prediction in column 5 and row 2, at stride 8, with an anchor box of 2 × 3.75 grid cells:
#
# | Field | Logit | Sigmoid | Offset or scale | In grid cells | In pixels |
# |---|---|---|---|---|---|
# | x | 0.4 | 0.6 | 1.2 − 0.5 = 0.7 | 5 + 0.7 | **45.6** |
# | y | −0.4 | 0.4 | 0.8 − 0.5 = 0.3 | 2 + 0.3 | **18.4** |
# | width | 1.1 | 0.75 | 1.5² = 2.25 | 2.25 × 2 | **36** |
# | height | 0 | 0.5 | 1² = 1 | 1 × 3.75 | **30** |

# %%
logits = torch.tensor([0.4, -0.4, 1.1, 0])
cell, anchor = torch.tensor([5, 2]), torch.tensor([2, 3.75])
center = (cell + 2 * logits[:2].sigmoid() - 0.5) * 8
size = (2 * logits[2:].sigmoid()) ** 2 * anchor * 8
print("center", center.numpy().round(1), "size", size.numpy().round(1))

# %%
show(
    figures.plot_box_decoding(cell, anchor, logits, stride=8),
    alt="A tall anchor box is centered in its grid cell. Its center moves slightly up and to the right, and "
    "then its width increases from 16 to 36 pixels.",
)

# %% [markdown]
# ### Grid sensitivity: why −0.5 to 1.5, and why 0 to 4
#
# [YOLOv2](https://arxiv.org/abs/1612.08242) used simpler formulas: $\sigma(t)$ for the offset, and $e^t$ for
# the scale. Each has a problem.

# %%
for offset in (0.9, 0.999):
    logit_v2, logit_v5 = torch.tensor([offset, (offset + 0.5) / 2]).logit()  # the sigmoid's inverse
    print(f"offset {offset}: logit {logit_v2:.1f} in YOLOv2, {logit_v5:.1f} in YOLOv5")
large_logit = torch.tensor(8.0)
scale_v2, scale_v5 = large_logit.exp(), (2 * large_logit.sigmoid()) ** 2
print(f"logit 8: scale {scale_v2:,.0f} in YOLOv2, {scale_v5:.1f} in YOLOv5")

# %%
show(
    figures.plot_decoding_curves(),
    alt="YOLOv2's offset approaches 0 and 1 without reaching them, and its scale has no upper limit. "
    "YOLOv5's offset ranges from −0.5 to 1.5, and its scale from 0 to 4.",
)

# %% [markdown]
# A sigmoid never reaches 0 or 1, so YOLOv2 needs an infinite logit for a center on the edge of a grid cell.
# This problem is called **grid sensitivity**. YOLOv5's offset ranges from −0.5 to 1.5, so it reaches the
# edges easily, and even half of each neighboring grid cell.
#
# $e^t$ has no upper limit, so one large logit gives an enormous box and an unstable gradient. YOLOv5's scale
# is always below 4. A prediction therefore cannot fit an object that is 4 times as large as its anchor box.
# Lesson 07 depends on both ranges.
#
# ### Exercise 3: Decode one level (hard, 12 minutes)
#
# Apply the formulas to all predictions at once, with broadcasting.
#
# - Start with `sigmoids = logits.sigmoid()` and `decoded = sigmoids.clone()`. The probabilities are then
#   complete, and you can overwrite the box fields: `decoded[..., 0] = ...`.
# - `logits[..., 0]` is (batch, anchors, rows, columns). Broadcasting aligns shapes from the right, so
#   `torch.arange(columns, device=logits.device)` adds the column indices. Row indices need shape (rows, 1).
# - `logits[..., 2:4]` has one more axis, of length 2. Use `view` to give the anchors two axes of length 1.


# %%
def decode_level(logits, anchors_cells, stride):
    """`logits` is (batch, anchors, rows, columns, fields), and `anchors_cells` is (anchors, 2).

    Return a tensor of the same shape: x, y, width and height in pixels, then probabilities.
    """
    raise NotImplementedError


exercises.DECODE_LEVEL.check(decode_level)

# %% [markdown]
# ## The output tensor: why 25,200 predictions
#
# After decoding, a box no longer depends on its grid cell. So all predictions are flattened into one table,
# with one row each, ordered by level, anchor, grid row and grid column. A 640×640 image always gives
# 3 × (80² + 40² + 20²) = 25,200 rows, even if it is empty. The figure shows the order for two small levels.

# %%
show(
    figures.plot_row_order([(2, 4), (1, 2)]),
    alt="The first level's three anchors fill rows 0 to 7, 8 to 15 and 16 to 23, each from left to right "
    "and top to bottom. The second level's fill rows 24 to 29.",
)

# %% [markdown]
# ### Exercise 4: Decode every level (medium, 6 minutes)
#
# Call your `decode_level` for each level. (If you skipped it, `exercises.DECODE_LEVEL.reveal()` shows code to
# copy.) `tensor.flatten(1, 3)` joins axes 1 to 3 in the order of the figure. This function also becomes part
# of your `model.py`.


# %%
def decode(levels, anchors_cells, strides):
    """`levels` is a list of logits, `anchors_cells` is (levels, anchors, 2), `strides` is (levels,).

    Return (batch, predictions, fields): x, y, width and height in pixels, then probabilities.
    """
    raise NotImplementedError


exercises.DECODE.check(decode)

# %%
passed = exercises.DECODE.grade(decode).status == "passed"
rows = (decode if passed else reference.decode)(my_levels, network.head.anchors, (8, 16, 32))[0]
confident_rows = rows[rows[:, 4] > 0.5]
expect(len(detections) < len(confident_rows) < 1260, "under 5% of the rows have an objectness over 0.5")
print(f"{'your' if passed else 'the reference'} decode returns {list(rows.shape)}")
show(
    figures.plot_decoded_boxes(board, {"every 97th row": rows[::97], "objectness over 0.5": confident_rows}),
    alt="A sample of the rows covers the board with boxes of all sizes. The rows with a high objectness "
    "are almost identical boxes around each defect.",
)

# %% [markdown]
# Every prediction has a box, but almost all have a low objectness: they are **background**. The others are
# several almost identical boxes per object. Lesson 10's non-maximum suppression keeps one of each group.
#
# ## Bias initialization: the prior probability
#
# Before training, the head's output is approximately its bias. A bias of 0 would give every prediction an
# objectness of 0.5, although almost all are background. Their errors would dominate the first training steps.
#
# So the bias is initialized to give the **prior probability** $p$: the probability of an object when nothing
# is known about the image. The sigmoid's inverse gives $b = \ln \frac{p}{1 - p}$, which is almost $\ln p$ for
# a small $p$. YOLOv5 assumes 8 objects in a 640×640 image, so P3 has $p$ = 8 / 80² = 0.00125. Each class
# starts with a probability of about 0.6 / (classes − 1).

# %%
for stride in (8, 16, 32):
    prior = 8 / (640 / stride) ** 2
    print(f"stride {stride:2}: prior probability {prior:.5f}, bias {math.log(prior):.2f}")

# %% [markdown]
# The sum of all objectness values is the number of objects that an untrained network expects. With 8 for each
# of the nine anchor boxes, it should be 72. The random weights change it a little.

# %%
torch.manual_seed(0)
untrained = reference.YOLOv5(class_count=6).requires_grad_(False)
initial_objectness = {}
for name in ("prior probability", "bias of 0"):
    initial_objectness[name] = torch.cat([level[..., 4].flatten() for level in untrained(images)]).sigmoid()
    print(f"{name}: about {round(initial_objectness[name].sum().item(), -1):,.0f} objects")
    for predictor in untrained.model[24].m:
        predictor.bias.zero_()

# %%
show(
    figures.plot_initial_objectness(initial_objectness),
    alt="With the prior probability, the initial objectness has three peaks between 0.001 and 0.02, one for "
    "each level. With a bias of 0, it is near 0.5 for all predictions.",
)

# %% [markdown]
# ## In other code
#
# | Here | YOLOv5 | Ultralytics (YOLOv8 and later) | torchvision's RetinaNet |
# |---|---|---|---|
# | Neck | PANet, under `head` in the YAML file | the same | `FeaturePyramidNetwork`, P3 to P7 |
# | Head | `Detect` | `Detect`, with separate box and class branches | `RetinaNetHead` |
# | Anchor boxes | `anchors`, 3 per grid cell | none: **anchor-free** | `AnchorGenerator`, 9 per grid cell |
# | Objectness | `obj` | none | none |
# | Logits | one tensor per level | 4 + classes values after decoding | `cls_logits`, `bbox_regression` |
# | Decoding | inside the model | inside the model | `BoxCoder.decode` |
#
# torchvision's FPN adds the two maps where YOLOv5 concatenates them, and has no bottom-up path. Its head has
# two branches, `classification_head` and `regression_head`, which all levels share, and its class biases
# start from `prior_probability=0.01`. An anchor-free head predicts the distances from a grid cell's center to
# the four sides of the box. Ultralytics' `yolov5nu` has such a head, so its weights do not fit our network.
#
# ## Key points
#
# - The neck fuses feature maps by resizing, concatenating and convolving: top-down (FPN), then bottom-up
#   (PAN).
# - The head is one 1×1 convolution per level. Each anchor box at each grid cell predicts a box, an objectness
#   and class probabilities.
# - `view` splits the channels into anchors and fields, and `permute` moves the fields to the last axis.
# - Decoding gives a center offset from −0.5 to 1.5 grid cells, and a size from 0 to 4 times the anchor box.
# - A 640×640 image gives 25,200 predictions. Almost all are background, as the initial biases assume.
#
# ## Read more
#
# - Lin and others, [Feature Pyramid Networks for Object Detection](https://arxiv.org/abs/1612.03144).
# - Liu and others, [Path Aggregation Network for Instance Segmentation](https://arxiv.org/abs/1803.01534).
# - Lin and others, [Focal Loss for Dense Object Detection](https://arxiv.org/abs/1708.02002), introduces
#   RetinaNet and the prior probability.
#
# Next: [07 · Label assignment](07_matching.ipynb) decides which predictions learn each object.
