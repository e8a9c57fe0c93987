# %% [markdown]
# # 00b · Primer
#
# **An image is an array of numbers, and a neural network is arithmetic on that array. How do we write such
# arithmetic without loops, and how can it learn?**

# %%
import numpy as np
import torch
from torch import nn

from yolo_edu.course import DATA, expect, show, show_source
from yolo_edu.course.exercises import primer as exercises
from yolo_edu.course.figures import primer as figures
from yolo_edu.images import read_image
from yolo_edu.model.blocks import Conv

# %%
photo = read_image(DATA / "photos/images/train/cat.jpg")
show(
    figures.plot_pixels(photo, top=105, left=163),
    alt="A cat, sixteen pixels from the edge of its pupil, and tables of their red, green and blue values.",
)

# %% [markdown]
# ## Can you skip this lesson?
#
# This lesson teaches the NumPy and PyTorch that the course uses. Test yourself:
#
# 1. What is the shape of a (5, 1, 2) array minus a (3, 2) array?
# 2. What is the shape of `table[[0, 2], [1, 3]]`?
# 3. Why can `reshape` not convert a (rows, columns, 3) image to (3, rows, columns)?
# 4. What is the shape of the weights of `nn.Conv2d(3, 16, 5)`?
# 5. What does `eval()` change in a BatchNorm?
# 6. Why must a module's weight be an `nn.Parameter`?
# 7. What happens if a training loop never calls `zero_grad()`?
#
# <details><summary>The answers, and the section to read for each</summary>
#
# 1. (5, 3, 2). *Broadcasting*
# 2. (2,): the elements at (0, 1) and (2, 3). *Masks*
# 3. It keeps the elements in their order, so each channel mixes the colors. *Tensors*
# 4. (16, 3, 5, 5). *Convolution*
# 5. It uses the running statistics, and stops updating them. *Batch normalization*
# 6. Otherwise `parameters()` omits it, and it is never trained. *Modules*
# 7. The gradients of all steps accumulate. *Loss, gradient and backpropagation*
#
# </details>
#
# If all seven were right, continue with [lesson 01](01_boxes_and_formats.ipynb). Otherwise read this lesson.
# You can postpone the sections from Convolution onward until you start lesson 04.
#
# ## Objectives
#
# In about 70 minutes you will learn to:
#
# - read shapes, and replace loops with broadcasting and masks;
# - convert an image to a tensor, and move it to a device;
# - explain convolution and batch normalization, and write a module;
# - write a training loop: forward pass, loss, backpropagation and optimizer step.
#
# You need Python's functions and classes, and a little NumPy.
#
# ## Shapes and axes
#
# Each direction of an array is an **axis**, or dimension, numbered from 0. The array's **shape** lists the
# length of each axis. An image has three axes: rows, columns and colors. Its values run from 0 (dark) to 255
# (bright).
#
# An index has one entry for each axis. An integer selects one position and removes the axis. A **slice**,
# such as `:` or `10:20`, keeps the axis. `...` means all the remaining axes.

# %%
print("the photo      ", photo.shape)
print("one pixel      ", photo[105, 163].shape)  # the row comes first: y, then x
print("a patch        ", photo[100:140, 150:200].shape)
print("the red values ", photo[..., 0].shape)
print("with a new axis", photo[None].shape)  # None adds an axis of length 1

# %% [markdown]
# `sum`, `mean` and `max` are **reductions**: they combine the values along an axis, and **remove that axis**.

# %%
table = np.array([[1, 2, 3], [10, 20, 30]])
print("the photo's mean red, green and blue:", photo.mean(axis=(0, 1)).round())
show(
    figures.plot_axis_sums(table),
    alt="A table of two rows and three columns. Summed along axis 0 it gives 11, 22 and 33, and along axis 1 "
    "it gives 6 and 60.",
)

# %% [markdown]
# A shape with one axis is written (3,). A capital letter means any length, so (N, 2) is N rows of two
# numbers. If a line of code is unclear, print its shapes. Four more operations appear in most lessons:

# %%
print("every second column: ", table[:, ::2].tolist())  # a slice's third number is its step
print("columns reversed:    ", table[:, ::-1].tolist())
print("joined on a new axis:", np.stack([table, table]).shape)
print("joined on axis 0:    ", np.concatenate([table, table]).shape)

# %% [markdown]
# ## Broadcasting
#
# Arithmetic on two arrays of the same shape is **elementwise**: it combines the elements at each position. If
# the shapes differ, NumPy repeats elements until they are equal. This is **broadcasting**.

# %%
tens, units = np.array([10, 20, 30]), np.array([1, 2, 3, 4])
column = tens[:, None]  # from (3,) to (3, 1)
show(
    figures.plot_broadcasting(column, units),
    alt="The column 10, 20, 30 is repeated across, and the row 1, 2, 3, 4 is repeated down. Their sum is a "
    "table from 11 to 34.",
)

# %% [markdown]
# The rule is to **compare the shapes from the right**. Each pair of lengths must be equal, unless one is 1 or
# missing. That axis is then repeated.
#
# | First shape | Second shape | Result | Use |
# |---|---|---|---|
# | (300, 451, 3) | (3,) | (300, 451, 3) | scale each color separately |
# | (3, 1) | (4,) | (3, 4) | compute every pair |
# | (5, 1, 2) | (3, 2) | (5, 3, 2) | pair 5 points with 3, separately for x and y |
# | (3,) | (4,) | an error | |
#
# An unintended axis of length 1 raises no error, and gives a wrong result:

# %%
predictions, targets = np.array([[1], [2], [3]]), np.array([1, 2, 3])  # (3, 1) and (3,)
print("every prediction against every target:", abs(predictions - targets).sum())
print("each prediction against its own:      ", abs(predictions[:, 0] - targets).sum())

# %% [markdown]
# ### Exercise 1: Pairwise distances (medium, 6 minutes)
#
# A detector often compares every box of one list with every box of another. Practice with points. The
# distance from (0, 0) to (3, 4) is $\sqrt{3^2 + 4^2} = 5$. `np.sqrt` is elementwise.


# %%
def compute_distances(first_xy, second_xy):
    """The arrays are (N, 2) and (M, 2). Return an (N, M) array: a row for each point of `first_xy`."""
    raise NotImplementedError


exercises.DISTANCES.check(compute_distances)

# %% [markdown]
# ## Masks and index arrays
#
# A comparison gives an array of True and False, called a **Boolean mask**. Indexing with a mask keeps the
# elements where it is True. Combine masks with `&` (and), `|` (or) and `~` (not), and put each comparison in
# parentheses. Python's `and` and `or` do not work on arrays.

# %%
scores, names = np.array([0.9, 0.2, 0.6, 0.4]), np.array(["cat", "cup", "dog", "car"])
is_confident = scores > 0.5
print("the mask: ", is_confident, "with", is_confident.sum(), "True")
print("confident:", names[is_confident])  # a mask from one array can index another
print("uncertain:", names[(scores > 0.3) & ~is_confident])

# %% [markdown]
# An **index array** lists positions, so it can also reorder and repeat elements. `argsort` returns the index
# array that sorts its input. Index arrays for two axes are read *in pairs*: the first row with the first
# column, and so on.

# %%
print("highest score first:", names[np.argsort(-scores)])
table, rows, columns = column + units, np.array([0, 2]), np.array([1, 3])
selections = {"table[table > 22]": table > 22, "table[rows]": rows, "table[rows, columns]": (rows, columns)}
show(
    figures.plot_selections(table, selections),
    alt="A mask selects the six elements over 22. Rows 0 and 2 select two whole rows. Together with columns "
    "1 and 3, they select only the elements 12 and 34.",
)

# %% [markdown]
# ### Exercise 2: Index a table with points (medium, 6 minutes)
#
# Each point is a pair of integers: x is a column and y is a row. Remove the points that are outside the table
# on any side, and return the table's values at the others.


# %%
def gather_values(table, points_xy):
    """`table` is (rows, columns) and `points_xy` is (N, 2). Return an array of the values, in their order."""
    raise NotImplementedError


exercises.VALUES_AT.check(gather_values)

# %% [markdown]
# ## Tensors
#
# A **tensor** is PyTorch's array. Shapes, indexing, broadcasting and masks work as in NumPy.
#
# | | NumPy | PyTorch |
# |---|---|---|
# | Create | `np.array(...)`, `np.ones(3)` | `torch.tensor(...)`, `torch.ones(3)` |
# | Convert to it | `t.numpy()` | `torch.from_numpy(a)` |
# | Reduce | `a.sum(axis=0, keepdims=True)` | `t.sum(dim=0, keepdim=True)` |
# | Reorder the axes | `a.transpose(2, 0, 1)` | `t.permute(2, 0, 1)` |
# | Change the shape | `a.reshape(-1, 2)` | `t.reshape(-1, 2)` or `t.view(-1, 2)` |
# | Copy | `a.copy()` | `t.clone()` |
# | Get a Python number | `a.item()` | `t.item()` |
#
# `keepdim` keeps the reduced axis with length 1, for broadcasting. A length of −1 is computed from the
# others. The type of the elements is the **dtype**. Images use `uint8`, integers from 0 to 255. Networks use
# `float32`, but NumPy's default is `float64`:

# %%
pixels = torch.from_numpy(photo)
print("the photo:         ", pixels.dtype)
print("divided in PyTorch:", (pixels / 255).dtype)
print("divided in NumPy:  ", torch.from_numpy(photo / 255).dtype)

# %% [markdown]
# A network's input has the shape **(batch, channels, rows, columns)**, abbreviated **NCHW**: number of
# images, channels, height, width. A **batch** is several images that are processed together. A **channel** is
# one value for each pixel, such as its red. So the photo's last axis must become its first.
#
# `permute` does that: its arguments are the old axes in their new order. `reshape` gives the same shape, but
# keeps the elements in their old order (red, green, blue, red…), which mixes the channels.

# %%
permuted = pixels.permute(2, 0, 1)
reshaped = pixels.reshape(permuted.shape)
show(
    figures.plot_channels({"channel 0 after permute": permuted[0], "channel 0 after reshape": reshaped[0]}),
    alt="After permute, channel 0 is the cat in gray. After reshape the cat cannot be recognized.",
)

# %% [markdown]
# ### Exercise 3: Convert an image to a batch (easy, 4 minutes)


# %%
def convert_to_batch(photo):
    """`photo` is a NumPy array (rows, columns, 3), from 0 to 255.
    Return a float32 tensor (1, 3, rows, columns), from 0 to 1."""
    raise NotImplementedError


exercises.TO_BATCH.check(convert_to_batch)

# %% [markdown]
# ## Devices: `.to(device)`
#
# A tensor is stored on a **device**: `"cpu"`, `"cuda"` for an NVIDIA graphics card (**GPU**), or `"mps"` for
# an Apple GPU. `.to(device)` returns the tensor on that device, so you must assign its result. An operation's
# tensors must all be on one device, and NumPy can read only the CPU's.

# %%
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
batch = permuted[None] / 255
channel_means = batch.to(device).mean(dim=(0, 2, 3))  # computed on the device
print(channel_means.cpu().numpy().round(2))  # .cpu() is .to("cpu")

# %% [markdown]
# ## Convolution, kernels and feature maps
#
# Take one row of pixels, 0 0 5 5 5 0, and a **kernel** of two weights, −1 and 1. Multiply the first two
# pixels by the weights and add the products: 0 × −1 + 0 × 1 = 0. Move one pixel to the right:
# 0 × −1 + 5 × 1 = 5. This weighted sum at every position is a **convolution**.

# %%
signal, kernel = np.array([0, 0, 5, 5, 5, 0]), np.array([-1, 1])
positions = range(len(signal) - len(kernel) + 1)
result = np.array([(signal[x : x + len(kernel)] * kernel).sum() for x in positions])
print(result)

# %%
show(
    figures.plot_sliding_kernel(signal, kernel, result),
    alt="The kernel at three positions along the row. It gives 0 where the pixels are equal, 5 where they "
    "increase and −5 where they decrease.",
)

# %% [markdown]
# With only two weights, this kernel detects an edge at any position. For an image, the kernel is a small
# square that moves along both axes, and the output is a **feature map**. The weights determine which pattern
# it detects:

# %%
gray = batch.mean(dim=1, keepdim=True)[..., ::2, ::2]  # the mean of the colors, at half size
edge_kernel = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]]).view(1, 1, 3, 3)  # 1 kernel, 1 channel
kernels = {"vertical edges": edge_kernel, "horizontal edges": edge_kernel.permute(0, 1, 3, 2)}
feature_maps = {name: nn.functional.conv2d(gray, weights)[0, 0] for name, weights in kernels.items()}
show(
    figures.plot_channels({"the photo in gray": gray[0, 0]} | feature_maps),
    alt="The cat and two feature maps. One shows the sides of its eyes, and the other their lids.",
)

# %% [markdown]
# A network is a sequence of operations called **layers**. The layer `nn.Conv2d` has many kernels. Each covers
# all input channels and computes one output channel, to which it adds a constant, its **bias**. The
# **stride** is the distance between the kernel's positions, and **padding** is a border of zeros around the
# input. Lesson 05 explains both.

# %%
convolution = nn.Conv2d(in_channels=3, out_channels=16, kernel_size=3, stride=2, padding=1)
print("input  ", list(batch.shape))
print("weights", list(convolution.weight.shape), "= output channels, input channels, rows, columns")
print("output ", list(convolution(batch).shape))

# %% [markdown]
# ## Batch normalization (BatchNorm)
#
# Each layer multiplies the previous layer's output, so values can become very large or very small. **Batch
# normalization** rescales each channel. Suppose that a channel's values in the whole batch are 1, 1, 5 and 5.
#
# 1. Subtract their mean, $\mu$ = 3, to get −2, −2, 2, 2.
# 2. The mean of their squares is the **variance**, $\sigma^2$ = 4. Divide by its square root: −1, −1, 1, 1.
# 3. Multiply by a weight $\gamma$ and add a bias $\beta$. These start at 1 and 0, and are trained.
#
# $$ \text{BatchNorm}(x) = \gamma \, \frac{x - \mu}{\sqrt{\sigma^2 + \epsilon}} + \beta $$
#
# $\epsilon$ = 0.00001 prevents division by zero. An image's output depends on the other images in its batch.
# Here the image 1 1 is in two different batches:


# %%
def normalize_first_image(norm, other_image):
    """Return the output of `norm` for the image [1, 1], in a batch with `other_image`."""
    two_images = torch.tensor([[1.0, 1], other_image]).view(2, 1, 1, 2)
    return norm(two_images)[0].detach().flatten().numpy().round(2)  # detach: keep only the values


norm = nn.BatchNorm2d(1)
print("with 5 5:", normalize_first_image(norm, [5, 5]), " with 0 0:", normalize_first_image(norm, [0, 0]))

# %% [markdown]
# At inference, an image must always give the same output, so BatchNorm has two modes. In **training mode** it
# uses the batch's mean and variance. It also moves stored estimates of them, its **running statistics**, 10%
# of the distance toward those values (`momentum=0.1`). In **eval mode** it uses the running statistics.

# %%
norm, history = nn.BatchNorm2d(1), []
for _ in range(60):
    history.append(norm.running_mean.item())
    normalize_first_image(norm, [5, 5])
norm.eval()  # norm.train() returns to training mode
print("with 5 5:", normalize_first_image(norm, [5, 5]), " with 0 0:", normalize_first_image(norm, [0, 0]))

# %%
show(
    figures.plot_running_mean(history, batch_mean=3),
    alt="The running mean starts at 0 and approaches the batch's mean of 3 in about forty batches.",
)

# %% [markdown]
# Now the other image has no effect. (The output is not −1 because the running variance is the sum of squares
# divided by 3, not 4. In a large batch the difference is small.) A new layer is in training mode. If you
# forget `eval()`, no error is raised, but the outputs and the running statistics both change.
#
# ## Modules, parameters and the forward pass
#
# Every layer and every network is a **module**: a subclass of `nn.Module`. `__init__` stores its parts, and
# `forward` computes the output from the input, which is called the **forward pass**. The tensors that
# training changes are the **parameters**. `nn.Parameter` marks a tensor as one.


# %%
class Brighten(nn.Module):
    def __init__(self):
        super().__init__()  # always first
        self.gain = nn.Parameter(torch.tensor(2.0))
        self.offset = torch.tensor(0.5)  # not a parameter, so never trained

    def forward(self, features):
        return features * self.gain + self.offset


brighten = Brighten()
print("result:", brighten(torch.tensor([1.0, 2])).tolist())  # calling a module runs its forward
print("parameters:", [name for name, _ in brighten.named_parameters()])

# %% [markdown]
# A module can contain other modules. YOLOv5's basic block, `Conv`, has three. The last is an **activation
# function**, a nonlinear function of each element. Without one, a sequence of convolutions would equal a
# single large convolution. YOLOv5 uses **SiLU**, which keeps large positive values and maps negative values
# to nearly 0.
#
# Read `forward` first, and ignore `groups` and `dilation`.

# %%
show_source(Conv)
block = Conv(3, 16, kernel=3)
show(
    figures.plot_module_tree(block),
    alt="A Conv contains a Conv2d with one weight tensor, a BatchNorm2d with a weight and a bias, and a SiLU "
    "with no parameters.",
)

# %% [markdown]
# `block.eval()` and `block.to(device)` apply to every module in this tree. `block.state_dict()` returns all
# their parameters and running statistics by name, for saving.
#
# ### Exercise 4: Write a BatchNorm module (hard, 10 minutes)
#
# Implement the formula, for training mode only. Create two parameters of shape (channels,), named
# `weight` and `bias`. A channel's mean is taken over all other axes, `dim=(0, 2, 3)`. Before you apply the
# parameters, ask which axis broadcasting would align them with.


# %%
class MyBatchNorm(nn.Module):
    def __init__(self, channels):
        super().__init__()
        raise NotImplementedError

    def forward(self, features):
        """`features` is (batch, channels, rows, columns). Return the same shape."""
        raise NotImplementedError


exercises.BATCH_NORM.check(MyBatchNorm)

# %% [markdown]
# ## Loss, gradient and backpropagation
#
# A detector has millions of weights, too many to choose by hand. To train them, we measure the network's
# error as one number, the **loss**. Take one weight $w$, whose correct value is 3, and the loss $(w - 3)^2$.
#
# At $w$ = 0 the loss is 9, and at $w$ = 0.01 it is 8.94. Its slope is −0.06 / 0.01 = −6. The slopes for all
# parameters are the **gradient**. **Backpropagation**, or the backward pass, computes the gradient by going
# through the forward pass's operations in reverse order. PyTorch's **autograd** records those operations for
# every tensor with `requires_grad`, which includes every parameter.

# %%
weight = torch.tensor(0.0, requires_grad=True)
((weight - 3) ** 2).backward()  # backpropagation
print("the gradient:", weight.grad.item())
((weight - 3) ** 2).backward()
print("after a second backward:", weight.grad.item())

# %% [markdown]
# `backward` *adds* to `.grad`, so you must clear the gradient after each use.
#
# ## Gradient descent and the learning rate
#
# **Gradient descent** repeatedly subtracts the gradient, times a small factor, from the weight. That factor
# is the **learning rate**. With 0.25, the weight becomes 0 − 0.25 × −6 = 1.5. The gradient there is −3, so
# the next value is 2.25.
#
# $$ w \leftarrow w - \text{learning rate} \times \text{gradient} $$


# %%
def run_gradient_descent(learning_rate):
    weight, path = torch.tensor(0.0, requires_grad=True), []
    for _ in range(7):
        path.append(weight.item())
        loss = (weight - 3) ** 2
        loss.backward()
        with torch.no_grad():  # autograd must not record the update
            weight -= learning_rate * weight.grad
        weight.grad = None
    return path


print(np.round(run_gradient_descent(0.25), 2))

# %%
paths = {learning_rate: run_gradient_descent(learning_rate) for learning_rate in [0.03, 0.25, 1.07]}
show(
    figures.plot_descent_paths(paths, optimum=3),
    alt="The loss against the weight, three times. With a small learning rate the loss falls slowly, with a "
    "medium one it reaches the minimum, and with a large one it rises at every step.",
)

# %% [markdown]
# With a small learning rate, training is slow. With a large one it **diverges**: each step passes the minimum
# and increases the loss. The update uses `-=`, which changes the tensor **in place**. `weight = weight - ...`
# would create a new tensor without `requires_grad`.
#
# ### Exercise 5: Linear regression (medium, 8 minutes)
#
# **Regression** means predicting a continuous value, such as a coordinate. Predict `weight * x + bias`. The
# loss is the **mean squared error**: the mean of the squared differences from `y`. Start both parameters at
# 0.0, and take exactly `steps` steps.


# %%
def fit_line(x, y, learning_rate, steps):
    """`x` and `y` are tensors of shape (N,). Return (weight, bias), as Python numbers."""
    raise NotImplementedError


exercises.FIT_LINE.check(fit_line)

# %% [markdown]
# ## The optimizer and the training loop
#
# An **optimizer** updates all of a model's parameters from their gradients. The simplest is **stochastic
# gradient descent** (SGD), which applies the formula above to each batch. Let us train a randomly initialized
# kernel, using only inputs and outputs of the edge kernel. The model and its data go to the same device.

# %%
torch.manual_seed(0)  # the same random numbers on every run
inputs = torch.randn(8, 1, 16, 16).to(device)
expected = nn.functional.conv2d(inputs, edge_kernel.to(device))
model = nn.Conv2d(1, 1, 3, bias=False).to(device)
initial_weight, losses = model.weight.detach().clone(), []

optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(40):
    loss = ((model(inputs) - expected) ** 2).mean()  # 1. forward pass and loss
    optimizer.zero_grad()  # 2. clear the gradients
    loss.backward()  # 3. backpropagation
    optimizer.step()  # 4. optimizer step
    losses.append(loss.item())

# %%
expect(torch.allclose(model.weight.cpu(), edge_kernel, atol=0.01), "the model learns the edge kernel")
kernels = {"initial": initial_weight, "trained": model.weight, "the edge kernel": edge_kernel}
show(
    figures.plot_learned_kernel(losses, kernels),
    alt="The loss falls to zero. The kernel starts as small random numbers and ends as the edge kernel.",
)

# %% [markdown]
# The model has learned all nine weights. These four steps are the **training loop**, which also trains the
# detector in lesson 09. (`expect` checks a statement of the text, and prints a note if your changes make it
# false.)
#
# ## In other code
#
# - YOLOv5 and Ultralytics also call the block `Conv`. torchvision calls it `Conv2dNormActivation`, and its
#   default activation function is ReLU, max(0, x).
# - YOLOv5's BatchNorm has `eps=0.001` and `momentum=0.03`. PyTorch's defaults are 0.00001 and 0.1.
# - YOLOv5 only divides pixels by 255. torchvision's detectors also normalize them, with a fixed mean and
#   variance.
# - Shapes are often abbreviated: HWC for OpenCV's images, and NCHW or BCHW for PyTorch's batches.
#
# ## Key points
#
# - A reduction removes its axis. Broadcasting compares shapes from the right, and repeats axes of length 1.
# - A mask filters elements. Index arrays select them in pairs, rows first.
# - Networks take float32 NCHW tensors, on the model's device. Reorder axes with `permute`.
# - A convolution applies one kernel at every position. BatchNorm needs `eval()` for inference.
# - A training step is a forward pass, a loss, `zero_grad`, backpropagation and an optimizer step.
#
# ## Read more
#
# - VanderPlas's [Python Data Science Handbook](https://github.com/jakevdp/PythonDataScienceHandbook) has
#   chapters on broadcasting and on masks.
# - `help(nn.Conv2d)` and `help(nn.BatchNorm2d)` give each layer's formula and options.
#
# Next: [01 · Boxes and formats](01_boxes_and_formats.ipynb).
