# %% [markdown]
# # 05 · The backbone
#
# **A 640×640 color image is 1,228,800 numbers, and each describes only one pixel. How does a network compute
# numbers that describe objects?**

# %%
import math

import numpy as np
import torch
import torchinfo
import yaml
from torch import nn

from yolo_edu.course import DATA, expect, show, show_source
from yolo_edu.course.exercises import backbone as exercises
from yolo_edu.course.figures import backbone as figures
from yolo_edu.course.project.reference.model import C3, SPPF, Bottleneck, Conv
from yolo_edu.datasets.boards import defect_board
from yolo_edu.images import read_image
from yolo_edu.model.checkpoint import load_model
from yolo_edu.model.description import SIZES, YOLOV5_YAML, describe
from yolo_edu.model.network import Yolo


# %%
@torch.no_grad()  # inference only, so no gradients are recorded
def collect_outputs(layers, features):
    """Run `layers` in sequence on `features`, and return every layer's output."""
    outputs = []
    for layer in layers:
        features = layer(features)
        outputs.append(features)
    return outputs


# %%
model, board = load_model(DATA / "boards.pt"), defect_board(seed=2).read()
backbone = nn.Sequential(*model.network.model[:10]).eval()  # the first ten layers of a trained detector
images = torch.tensor(board).permute(2, 0, 1)[None] / 255  # (batch, channels, rows, columns), from 0 to 1
outputs = collect_outputs(backbone, images)

# %%
show(
    figures.plot_backbone_overview(board, outputs, layers=[0, 4, 9]),
    alt="A circuit board and three feature maps of it, with 320, 80 and 20 grid cells per side. The first "
    "resembles the board, and the last shows only large bright and dark regions.",
)

# %% [markdown]
# The network computes them in many small steps, called layers. Each layer outputs **feature maps**: grids of
# numbers that say how strongly a pattern is present at each position. One position of such a grid is a
# **grid cell**. Later layers have fewer grid cells and more feature maps, so they describe *where* less
# precisely and *what* in more detail.
#
# The first ten layers of YOLOv5 are its **backbone**, or feature extractor. Running an input through the
# layers, as we just did, is a **forward pass**. Lesson 06 adds the layers that turn feature maps into boxes.
#
# ## Objectives
#
# In about 65 minutes you will learn to:
#
# - compute a convolution by hand, and explain what BatchNorm and SiLU add to it;
# - write YOLOv5's blocks as PyTorch modules, and load trained weights into them;
# - read a model's YAML file, and build the backbone from it;
# - calculate a receptive field, and explain why weight initialization matters.
#
# The [primer](00b_primer.ipynb) explains tensors, convolution, BatchNorm and `nn.Module` in more detail.
#
# ## Convolution: kernel, padding and stride
#
# Here is a 4×4 image, dark on the left and bright on the right, and a 3×3 table of weights called a
# **kernel**. Place the kernel on a 3×3 window of the image, multiply each pixel by its weight, and add the
# nine products. Repeating this at every position is a **convolution**. The kernel must also fit at the
# border, so we first surround the image with zeros: its **padding**.

# %%
image = np.array([[0.0, 0, 1, 1]] * 4)
kernel = np.array([[-1.0, 0, 1]] * 3)
padded = np.pad(image, 1)
result = np.array([[(padded[y : y + 3, x : x + 3] * kernel).sum() for x in range(4)] for y in range(4)])
print(result)

# %%
show(
    figures.plot_convolution(padded, kernel, result, row=1, column=1),
    alt="A 3 by 3 window with ones in its right column, multiplied by the kernel, sums to 3. The result is "
    "positive along the dark-to-bright edge and negative between the image and its padding.",
)

# %% [markdown]
# Each row of the outlined window gives 0×(−1) + 0×0 + 1×1 = 1, so the window gives 3. The result is a feature
# map that is positive wherever brightness increases to the right: this kernel detects vertical edges.
#
# The **stride** is the distance between two positions of the window. A stride of 2 halves the width and the
# height of the output, which is called **downsampling**. For an input side $n$, kernel side $k$, padding $p$
# and stride $s$, the output side is
#
# $$ \left\lfloor \frac{n + 2p - k}{s} \right\rfloor + 1 $$
#
# Here that is (4 + 2 − 3) / 1 + 1 = 4. With a stride of 2 it is ⌊3 / 2⌋ + 1 = 2.
#
# ## Channels and feature maps in PyTorch
#
# PyTorch stores images and feature maps in tensors of shape **(batch, channels, rows, columns)**, also
# written NCHW. A **channel** is one color of an image, or one feature map. A kernel has weights for every
# input channel, and produces one output channel. So a layer's weights have the shape (output channels, input
# channels, $k$, $k$). Here we apply our kernel and its transpose to a photo.

# %%
photo = torch.tensor(read_image(DATA / "photos/images/train/coffee.jpg")).permute(2, 0, 1)[None] / 255
weights = torch.tensor(np.array([[kernel] * 3, [kernel.T] * 3]), dtype=torch.float32)
edges = nn.functional.conv2d(photo, weights, stride=2, padding=1)
responses = edges[0].clamp(0, 2)  # keep only the positive responses
print(f"photo {list(photo.shape)}, weights {list(weights.shape)}, result {list(edges.shape)}")

# %%
show(
    figures.plot_maps(
        {"red channel": photo[0, 0], "vertical edges": responses[0], "horizontal edges": responses[1]}
    ),
    alt="A cup of coffee, and two feature maps. Vertical edges are bright in one, and horizontal edges in "
    "the other.",
)

# %% [markdown]
# We chose these weights. A network starts with random weights, and training adjusts them. All the numbers
# that training adjusts are the network's **parameters**.
#
# ## The Conv block: convolution, BatchNorm and SiLU
#
# YOLOv5's basic block, `Conv`, applies two more operations after each convolution.
#
# **Batch normalization** (BatchNorm) subtracts each channel's mean $\mu$ and divides by its standard
# deviation $\sigma$. The values 1, 1, 5, 5 have $\mu$ = 3 and $\sigma$ = 2, so they become −1, −1, 1, 1. Two
# parameters per channel, $\gamma$ and $\beta$, then set a learned scale and mean. A small $\epsilon$ prevents
# division by zero.
#
# **SiLU** is an **activation function**: a nonlinear function that is applied to each number. It keeps large
# positive values almost unchanged, and maps negative values to almost 0. Without a nonlinear function, a
# sequence of convolutions would be equivalent to a single convolution.
#
# $$
# \text{BatchNorm}(x) = \gamma \, \frac{x - \mu}{\sqrt{\sigma^2 + \epsilon}} + \beta \qquad
# \text{SiLU}(x) = \frac{x}{1 + e^{-x}}
# $$

# %%
torch.manual_seed(0)
convolution = nn.Conv2d(3, 16, kernel_size=3, stride=2, padding=1, bias=False)
normalization = nn.BatchNorm2d(16, eps=0.001, momentum=0.03)
convolved, normalized, activated = collect_outputs([convolution, normalization, nn.SiLU()], photo)
print(f"largest channel mean after BatchNorm: {normalized.mean(dim=(2, 3)).abs().max():.2f}")
print(f"smallest value after SiLU: {activated.min():.2f}")

# %%
show(
    figures.plot_conv_steps(convolved, normalized),
    alt="After the convolution, three channels have different means and standard deviations. After BatchNorm "
    "all have a mean of zero. The SiLU curve is near zero for negative inputs and rises for positive ones.",
)

# %% [markdown]
# A convolution can add a constant, its **bias**. Here BatchNorm would subtract it again, so `bias=False`.
#
# In **training mode**, as here, BatchNorm computes $\mu$ and $\sigma$ from the current batch. It also updates
# its **running statistics**, which are averages of both over recent batches; `momentum` is the weight of the
# newest batch. In **evaluation mode**, after `.eval()`, it uses the running statistics, so that the result
# for one image does not depend on the other images in the batch.
#
# Every PyTorch block is a subclass of **`nn.Module`**. `__init__` creates the layers and stores them as
# attributes, which is how PyTorch finds their parameters. `forward` defines the forward pass, and runs when
# you call `block(features)`.

# %%
show_source(Conv)

# %% [markdown]
# ## Bottleneck and the residual connection
#
# A 1×1 kernel reads no neighboring grid cells. It only combines the channels at one position. A
# **Bottleneck** is a 1×1 Conv followed by a 3×3 Conv, and it can add its input to their output:
# $y = x + \text{cv2}(\text{cv1}(x))$. This addition is a **residual connection**, also called a shortcut or
# skip connection. (In the older network ResNet, a bottleneck's 1×1 convolution reduces the channels.)

# %%
show(
    figures.plot_bottleneck_diagram(),
    alt="The input passes through cv1 and cv2. The residual connection bypasses both, and the two results "
    "are added.",
)

# %% [markdown]
# With the residual connection, the two Convs learn only the difference between the input and the best output.
# If the input is 5 and the best output is 5.2, they must output 0.2. If they output zeros, the block changes
# nothing. This makes deep networks much easier to train
# ([He and others, 2015](https://arxiv.org/abs/1512.03385)).
#
# ### Exercise 1: A Bottleneck (easy, 5 minutes)
#
# Use `Conv(in_channels, out_channels, kernel)`, and keep the number of channels constant. Add the input only
# if `residual` is true. Name the layers `self.cv1` and `self.cv2`, because trained weights are loaded by
# name.
#
# A passing answer is saved in `my_detector/answers/`, and becomes part of `my_detector/model.py`. That is
# your own project, which you train and run in lessons 09 and 10.


# %%
class MyBottleneck(nn.Module):
    def __init__(self, channels, residual=True):
        super().__init__()
        raise NotImplementedError

    def forward(self, features):
        raise NotImplementedError


exercises.BOTTLENECK.check(MyBottleneck)

# %% [markdown]
# ## C3: a cross stage partial (CSP) block
#
# A 3×3 convolution from 64 channels to 64 has 64 × 64 × 9 = 36,864 weights. From 32 to 32 it has 9,216, so
# half the channels cost a quarter as much. A **cross stage partial (CSP)** block uses this: only half of its
# channels pass through the bottlenecks, and the other half bypasses them.
#
# YOLOv5's CSP block is called **C3**, because it has three Convs besides its bottlenecks. `cv1` and `cv2`
# each read the whole input, and each produce half of the output channels. After the bottlenecks, the two
# halves are **concatenated**: their channels are placed one after the other in a single tensor. `cv3` then
# combines them.

# %%
show(
    figures.plot_c3_diagram(),
    alt="One branch passes through cv1 and the bottlenecks m, and the other through cv2 only. They are "
    "concatenated, with m's channels first, and pass through cv3.",
)

# %%
narrow, wide = C3(64, 64, repeats=3), nn.Sequential(Bottleneck(64), Bottleneck(64), Bottleneck(64))
for name, module in {"a C3 with three bottlenecks": narrow, "three bottlenecks at full width": wide}.items():
    print(f"{name}: {sum(parameter.numel() for parameter in module.parameters()):,} parameters")

# %% [markdown]
# ### Exercise 2: A C3 (hard, 12 minutes)
#
# Implement the diagram, with the attribute names `cv1`, `cv2`, `cv3` and `m`. "Half" is `out_channels // 2`.
# Use `Conv`, `Bottleneck(channels, residual)` or your own `MyBottleneck`, and two PyTorch functions:
#
# - `nn.Sequential(*blocks)` creates one module that runs a list of blocks in order;
# - `torch.cat([first, second], dim=1)` concatenates along the channels.


# %%
class MyC3(nn.Module):
    def __init__(self, in_channels, out_channels, repeats=1, residual=True):
        super().__init__()
        raise NotImplementedError

    def forward(self, features):
        raise NotImplementedError


exercises.C3_BLOCK.check(MyC3)

# %% [markdown]
# ## SPPF: spatial pyramid pooling
#
# A gap in the copper can be a broken track, or the correct end of two tracks. To decide, the network needs
# information from a larger area. **Max pooling** moves a window as a convolution does, but has no weights: it
# outputs the largest value in the window. With a window of 3, the row 0 0 7 0 0 becomes 0 7 7 7 0.
#
# **Spatial pyramid pooling (SPP)** applies windows of 5, 9 and 13 grid cells, and concatenates the three
# results with their input. We apply a window of 5 three times to a map with a single 1. A stride of 1 and a
# padding of 2 keep the map's size.

# %%
pool = nn.MaxPool2d(5, stride=1, padding=2)
impulse = torch.zeros(1, 1, 17, 17)
impulse[0, 0, 8, 8] = 1
pooled = [impulse, *collect_outputs([pool, pool, pool], impulse)]
print("widths of the nonzero region:", [int(output.amax(dim=2).sum()) for output in pooled])

# %% [markdown]
# Each pass extends the region by two grid cells on every side. So two windows of 5 are equivalent to one of
# 9, and three to one of 13. **SPPF** (SPP, fast) uses this. It reads 3 × 25 = 75 values per grid cell, where
# SPP reads 25 + 81 + 169 = 275, and its result is exactly the same:

# %%
features = torch.randn(1, 8, 20, 20)
for side, chained in zip((5, 9, 13), collect_outputs([pool, pool, pool], features), strict=True):
    direct = nn.functional.max_pool2d(features, side, stride=1, padding=side // 2)
    print(f"window of {side:2}: equal is {torch.equal(chained, direct)}")

# %%
show(
    figures.plot_sppf_diagram(),
    alt="Three max pooling layers follow cv1 in sequence. The outputs of all four are concatenated and "
    "passed to cv2.",
)

# %% [markdown]
# ### Exercise 3: An SPPF (medium, 6 minutes)
#
# Implement the diagram, with the attribute names `cv1` and `cv2`. Here "half" is `in_channels // 2`.
# Create the pooling layer in `__init__`. Concatenate in the order of the diagram, with `cv1`'s output first.


# %%
class MySPPF(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        raise NotImplementedError

    def forward(self, features):
        raise NotImplementedError


exercises.SPPF_BLOCK.check(MySPPF)

# %% [markdown]
# ## The model YAML file, row by row
#
# YOLOv5 lists its layers in a YAML file, with one row per layer.

# %%
config = yaml.safe_load(YOLOV5_YAML.read_text(encoding="utf-8"))
for index, row in enumerate(config["backbone"]):
    print(index, row)

# %% [markdown]
# A row is `[from, repeats, module, arguments]`. `from` is the index of the layer that provides the input, and
# −1 means the previous layer. The first argument is the number of output channels. The number of input
# channels is not listed, because it follows from `from`.
#
# | Rows | Meaning | Total stride |
# |---|---|---|
# | 0 | The **stem**: a Conv with 64 channels, kernel 6, stride 2 and padding 2 | 2 |
# | 1, 2 | A Conv with 128 channels, kernel 3 and stride 2, then a C3 with 3 bottlenecks | 4 |
# | 3, 4 | The same with 256 channels and 6 bottlenecks. The output is **P3** | 8 |
# | 5, 6 | The same with 512 channels and 9 bottlenecks. The output is **P4** | 16 |
# | 7, 8, 9 | The same with 1024 channels and 3 bottlenecks, then SPPF. The output is **P5** | 32 |
#
# The total stride of a feature map is the number of input pixels per grid cell, along one side. P$n$ is the
# standard name for the feature maps with a total stride of $2^n$. Lesson 06 uses P3, P4 and P5 to detect
# small, medium and large objects.
#
# ### Model sizes: `depth_multiple` and `width_multiple`
#
# YOLOv5 has five sizes, n (nano), s, m, l and x, and all use these rows. `depth_multiple` scales the repeats,
# and `width_multiple` scales the channels, which are rounded up to a multiple of 8. Size n has 0.33 and 0.25,
# so its row 6 has round(9 × 0.33) = 3 bottlenecks and 512 × 0.25 = 128 channels.


# %%
def build_backbone(blocks, depth_multiple=0.33, width_multiple=0.25):
    layers, in_channels = [], 3
    for _source, repeats, name, (channels, *arguments) in config["backbone"]:
        out_channels = 8 * math.ceil(channels * width_multiple / 8)
        options = {  # our blocks choose the padding and the pooling window themselves
            "Conv": arguments[:2],
            "C3": [max(1, round(repeats * depth_multiple))],
            "SPPF": [],
        }
        layers.append(blocks[name](in_channels, out_channels, *options[name]))
        in_channels = out_channels
    return nn.Sequential(*layers)


# %%
blocks = {"Conv": Conv, "C3": C3, "SPPF": SPPF}
print(torchinfo.summary(build_backbone(blocks), input_size=(1, 3, 640, 640), depth=1, verbose=0))

# %% [markdown]
# This **model summary** comes from the torchinfo library, which counts from 1: its row 1-1 is layer 0. That
# layer has 16 kernels of 3 × 6 × 6 weights, and a $\gamma$ and a $\beta$ for each: 1,728 + 32 = 1,760
# parameters. "Mult-adds" is the number of multiplications per image, in billions (not bytes, as its label
# says). Next are the complete detector's totals.

# %%
parameters, operations = {}, {}
for size, (depth, width) in SIZES.items():
    with torch.device("meta"):  # tensors with shapes but no data, which take no memory
        summary = Yolo(describe(size)).summary()
    parameters[size], operations[size] = summary.total_params, summary.total_mult_adds
    print(f"{size}: depth_multiple {depth:.2f}, width_multiple {width:.2f}, {parameters[size]:,} parameters")

# %%
show(
    figures.plot_model_sizes(parameters, operations),
    alt="From n to x the parameters increase from 1.9 to 86.7 million, and the multiply-adds increase in "
    "proportion.",
)

# %% [markdown]
# From n to s the width doubles, and the cost increases almost four times: each layer has twice as many
# kernels, and each kernel reads twice as many channels. This course uses n, which a laptop can train.
#
# ## Loading trained weights: `state_dict`
#
# A module's **`state_dict`** is a dictionary of its parameters and running statistics. Each key is a path of
# attribute names, such as `2.m.0.cv1.conv.weight`. `load_state_dict` copies the values into any module with
# the same keys and shapes. We load the trained backbone into one that uses your blocks, if they have passed,
# and into one whose C3 concatenates in the opposite order.

# %%
my_blocks = {
    "C3": MyC3 if exercises.C3_BLOCK.grade(MyC3).status == "passed" else C3,
    "SPPF": MySPPF if exercises.SPPF_BLOCK.grade(MySPPF).status == "passed" else SPPF,
}


# %%
class ReversedC3(C3):
    def forward(self, features):
        return self.cv3(torch.cat([self.cv2(features), self.m(self.cv1(features))], dim=1))


for replacements in (my_blocks, {"C3": ReversedC3}):
    candidate = build_backbone(blocks | replacements).eval().requires_grad_(False)
    status = candidate.load_state_dict(backbone.state_dict())
    is_equal = torch.allclose(candidate(images), outputs[-1], atol=1e-3)
    print(f"{replacements['C3'].__name__:10} {status} same output: {is_equal}")

# %% [markdown]
# `ReversedC3` has the correct keys and shapes, so the weights load without an error. But each weight of `cv3`
# now multiplies the wrong channel. To verify a reimplementation, always compare its *outputs*.
#
# ## Receptive field
#
# The **receptive field** of a grid cell is the region of input pixels that can change its value. The figure
# follows one grid cell back through three layers, along one row.

# %%
show(
    figures.plot_receptive_field([(3, 1), (3, 2), (3, 1)]),
    alt="One grid cell at the top depends on 3 grid cells below it, these on 7, and these on 9 pixels.",
)

# %% [markdown]
# A grid cell of the first layer depends on 3 pixels. The second layer adds one neighbor on each side, 1 pixel
# away, which gives 5. Its grid cells are 2 pixels apart, so the third adds 2 × 2, giving 9. In general, start
# with a field $r = 1$ and a total stride $j = 1$. For each kernel $k$ with stride $s$, compute
#
# $$ r \leftarrow r + (k - 1) \, j \qquad \text{and then} \qquad j \leftarrow j \, s $$
#
# A 1×1 kernel adds nothing, so a C3 counts as one 3×3 kernel per bottleneck.

# %%
kernels_by_layer = [[6], [3], [3], [3], [3, 3], [3], [3, 3, 3], [3], [3], [5, 5, 5]]
field, total_stride = 1, 1
for layer, (kernels, stride) in enumerate(zip(kernels_by_layer, [2, 2, 1, 2, 1, 2, 1, 2, 1, 1], strict=True)):
    field += sum(side - 1 for side in kernels) * total_stride
    total_stride *= stride
    print(f"layer {layer}: total stride {total_stride:2}, receptive field {field:3} pixels")

# %% [markdown]
# We can also measure it. `backward` computes the **gradient**: the rate at which a result changes with each
# input. For a pixel outside the receptive field, the gradient is exactly 0.


# %%
def compute_input_gradient(layer):
    """Return (rows, columns): the gradient magnitude of the center grid cell of `layer` at each pixel."""
    pixels = torch.rand(1, 3, 640, 640, requires_grad=True)  # noise, so that all positions are equivalent
    features = backbone[: layer + 1](pixels)
    middle = features.shape[-1] // 2
    features[0, :, middle, middle].sum().backward()
    return pixels.grad[0].abs().sum(dim=0)


input_gradients = {layer: compute_input_gradient(layer) for layer in (4, 6, 8)}
for layer, gradient in input_gradients.items():
    print(f"layer {layer}: {gradient.any(dim=0).sum()} columns have a nonzero gradient")

# %%
center_sums = [gradient[:, 280:360].sum() / gradient.sum() for gradient in input_gradients.values()]
expect(min(center_sums) > 0.4, "the gradient is largest near the center of the receptive field")
show(
    figures.plot_input_gradients(input_gradients),
    alt="Squares of 58, 170 and 266 pixels. In each, the gradient is large at the center and almost zero "
    "near the outline.",
)

# %% [markdown]
# The measurements agree with the formula. But the gradient, drawn dark, is large only near the center. This
# smaller region is the **effective receptive field**, and SPPF helps to enlarge it.
#
# ## Visualizing feature maps
#
# These are the four channels with the highest variance in each of three layers, for the board at the top of
# the lesson. High values are bright.

# %%
show(
    figures.plot_feature_maps(outputs, layers=[1, 4, 6]),
    alt="Twelve feature maps. Those of layer 1 show the board's edges and surfaces sharply. Those of layers "
    "4 and 6 have a lower resolution and resemble the board less.",
)

# %% [markdown]
# Layer 1 has a receptive field of 10 pixels, which is enough to detect copper, background or an edge. The
# fields of layers 4 and 6 contain a whole defect. Training does not assign a meaning to each channel, so
# later layers must combine many channels to detect one class.
#
# In the widget, the top row shows any channel of any layer. The bottom row shows where the complete
# detector predicts an object.
#
# - In layer 0, which channels respond to edges, and which to copper?
# - In layer 4 or 6, find a channel that is bright at a defect. Is it also bright at another board's defects?

# %%
from yolo_edu.course.widgets.features import show_features_widget

show_features_widget()

# %% [markdown]
# ## Weight initialization: Xavier and He
#
# **Weight initialization** is the choice of the random weights before training. A kernel adds $n$ products.
# If they are independent, the standard deviation (std) of the sum is $\sqrt{n}$ times that of one product. A
# 3×3 kernel on 64 channels has $n$ = 576, so weights with a std of 1 make the output $\sqrt{576}$ = 24 times
# as large as the input. These factors multiply from layer to layer. Three common rules therefore scale the
# weights by about $1 / \sqrt{n}$. ($n_\text{out}$ is $k \times k \times$ the number of output channels.)
#
# | Rule | Std of the weights | Remark |
# |---|---|---|
# | Xavier (Glorot) | $\sqrt{2 / (n + n_\text{out})}$ | ignores the activation function |
# | He (Kaiming) | $\sqrt{2 / n}$ | compensates for an activation function that removes negative values |
# | PyTorch's default | $\sqrt{1 / (3n)}$ | used by `nn.Conv2d` |
#
# We measure the std of each layer's outputs, its **activations**. A new BatchNorm has the running statistics
# $\mu$ = 0 and $\sigma$ = 1, so evaluation mode shows the backbone as if it had no BatchNorm.

# %%
initializers = {
    "std 1": nn.init.normal_,
    "He": nn.init.kaiming_normal_,
    "Xavier": nn.init.xavier_normal_,
    "default": lambda weight: None,
}


def measure_activation_stds(initializer, training):
    torch.manual_seed(0)
    layers = build_backbone(blocks).train(training)
    for module in layers.modules():
        if isinstance(module, nn.Conv2d):
            initializer(module.weight)
    return [features.double().std().item() for features in collect_outputs(layers, photo)]


# %%
stds_without_norm, stds_with_norm = {}, {}
for name, initializer in initializers.items():
    stds_without_norm[name] = measure_activation_stds(initializer, training=False)
    stds_with_norm[name] = measure_activation_stds(initializer, training=True)

# %%
final_stds = [stds[-1] for stds in stds_without_norm.values()]
expect(max(final_stds) > 1e15 and min(final_stds) < 1e-3, "without BatchNorm, activations explode or vanish")
expect(all(0.3 < stds[-1] < 1 for stds in stds_with_norm.values()), "with BatchNorm, each std is near 1")
show(
    figures.plot_activation_stds({"without BatchNorm": stds_without_norm, "with BatchNorm": stds_with_norm}),
    alt="Without BatchNorm, the activations grow rapidly for weights with a std of 1, and shrink for the "
    "three rules, least for He's. With BatchNorm all four lines coincide, slightly below 1.",
)

# %% [markdown]
# The vertical axis is logarithmic. Without BatchNorm the activations grow without limit (they **explode**) or
# shrink towards zero (they **vanish**). With BatchNorm the four lines coincide, because it divides each
# output by its own std. This is why YOLOv5 can use PyTorch's default.
#
# ## In other code
#
# | Here | YOLOv5 | Ultralytics (YOLOv8 and later) | torchvision |
# |---|---|---|---|
# | Backbone | CSPDarknet53 | `backbone` in the YAML file | `model.backbone`: a ResNet and lesson 06's FPN |
# | `Conv` | `Conv` | `Conv` | `Conv2dNormActivation`, with ReLU by default |
# | `Bottleneck` | `Bottleneck` | `Bottleneck` | ResNet's `Bottleneck` has three convolutions |
# | `C3` | `C3` | `C2f` or `C3k2`, also CSP blocks | no equivalent |
# | `SPPF` | `SPPF`; `SPP` before v6.0 | `SPPF` | no equivalent |
# | Model sizes | `depth_multiple`, `width_multiple` | `scales` | `resnet18`, `resnet50` and others |
#
# Before v6.0, the stem was a block called `Focus`. YOLOv5's BatchNorm uses `eps=0.001` and `momentum=0.03`,
# where PyTorch's defaults are 0.00001 and 0.1. A `state_dict` does not store these two numbers, so your code
# must set them. Papers often write C3, C4 and C5 for the backbone's *outputs*, which is unrelated to the C3
# block.
#
# ## Key points
#
# - A convolution applies the same kernel at every position. `Conv` adds BatchNorm and the SiLU activation.
# - A Bottleneck has a residual connection. C3 is a CSP block: half of its channels bypass the bottlenecks.
# - SPPF's three pooling windows of 5 give exactly the result of SPP's 5, 9 and 13.
# - The backbone outputs P3, P4 and P5, with strides 8, 16 and 32. Receptive fields are far larger than that.
# - A YAML row is `[from, repeats, module, arguments]`. The sizes n to x differ only in depth and width.
# - Weights can load without an error into an incorrect block. Compare the outputs.
#
# ## Read more
#
# - Wang and others, [CSPNet](https://arxiv.org/abs/1911.11929).
# - Araujo, Norris and Sim,
#   [Computing Receptive Fields of Convolutional Neural Networks](https://doi.org/10.23915/distill.00021).
# - Luo and others, [Understanding the Effective Receptive Field](https://arxiv.org/abs/1701.04128).
# - Glorot and Bengio, [Understanding the difficulty of training deep feedforward neural
#   networks](https://proceedings.mlr.press/v9/glorot10a.html), for Xavier initialization.
#
# Next: [06 · Neck and head](06_neck_and_head.ipynb) turns these feature maps into boxes.
