# %% [markdown]
# # 09 · Training
#
# **A new network is 1.8 million random numbers. How do small updates turn it into a detector, and can that
# happen in one minute, on this computer?**

# %%
import math
import pickle
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import yaml

from yolo_edu.course import DATA, expect, show
from yolo_edu.course.exercises import training as exercises
from yolo_edu.course.figures import training as figures
from yolo_edu.course.project.reference.train import Batch  # noqa: F401  (for exercise 5)
from yolo_edu.datasets.boards import DEFECTS, defect_board
from yolo_edu.model.checkpoint import Model, load_model
from yolo_edu.model.description import describe
from yolo_edu.model.network import Yolo

# %%
torch.manual_seed(0)
network, trained = Yolo(describe("n", class_count=len(DEFECTS))), load_model(DATA / "boards.pt")
board = defect_board(seed=300).read()
random_detections = Model(network, DEFECTS, trained.resize).detector().find(board, confidence=0.001)[::150]
panels = {
    "a sample of a new network's detections": random_detections,
    "lesson 00's model": trained.detector().find(board),
}
show(
    figures.plot_detections(board, panels, DEFECTS),
    alt="One circuit board twice. A new network's boxes have nothing to do with the image and score almost "
    "zero. The trained model's boxes sit on the defects and score highly.",
)

# %% [markdown]
# The two networks have the same layers. Only their parameters, the **weights**, differ. **Training** changes
# the weights so that the loss falls. In this lesson you train the network that you wrote in lessons 05 to 08.
# The first attempt will fail, and you will find the cause.
#
# ## Objectives
#
# In about 70 minutes you will learn to:
#
# - write the training step and the epoch loop, with an optimizer, a scheduler and an EMA;
# - read YOLOv5's `hyp.yaml` and `opt.yaml`;
# - train your own project, log it to TensorBoard, and diagnose a run that learns nothing;
# - save a model in a form that is safe to share.
#
# You need lesson 08's loss, and gradient descent from the [primer](00b_primer.ipynb).
#
# ## The training step: forward pass, backpropagation and optimizer
#
# Start with a network of one weight, $w = 1$, whose loss is $(w - 3)^2$. The **gradient** $g$ is the loss's
# slope, $2(w - 3) = -4$. We move against it, by a small factor $\eta$ called the **learning rate**:
#
# $$ w \leftarrow w - \eta \, g $$
#
# With $\eta = 0.1$ the weight becomes $1 + 0.4 = 1.4$. There the slope is −3.2, so next it becomes 1.72. In
# torch, `backward()` computes the gradients by **backpropagation**, and an **optimizer** updates the weights.
# The simplest is SGD, stochastic gradient descent: "stochastic" because each gradient comes from one random
# batch.


# %%
def run_gradient_descent(zero_grad):
    weight = torch.tensor(1.0, requires_grad=True)
    optimizer, weight_history = torch.optim.SGD([weight], lr=0.1), [1.0]
    for _ in range(30):
        if zero_grad:
            optimizer.zero_grad()
        ((weight - 3) ** 2).backward()
        optimizer.step()
        weight_history.append(round(weight.item(), 2))
    return weight_history


# %%
trajectories = {
    "without zero_grad()": run_gradient_descent(zero_grad=False),
    "with zero_grad()": run_gradient_descent(zero_grad=True),
}
print({name: weight_history[:3] for name, weight_history in trajectories.items()})
show(
    figures.plot_trajectories(trajectories, optimum=3),
    alt="With zero_grad the weight settles at 3. Without it the weight swings between 1 and 5 for ever.",
)

# %% [markdown]
# `backward()` *adds* to the gradient that is already there. If it is not cleared, step 2 uses
# −4 − 3.2 = −7.2, and the weight never converges. So a step has five parts, for one weight or for millions:

# %%
show(
    figures.plot_training_step(),
    alt="Five stages in a loop: forward pass, loss, zero_grad, backpropagation and optimizer step.",
)

# %% [markdown]
# ### Exercise 1: The training step (medium, 6 minutes)
#
# - `network(batch.images)` gives the logits, one tensor for each detection level. This is the **forward
#   pass**.
# - `criterion(logits, batch.targets)` gives a `LossTerms` record, whose `.total` is the loss to minimize.
#   **Criterion** is PyTorch's usual name for the loss function.
# - Of the optimizer, use only `zero_grad()` and `step()`.
#
# A passing answer becomes part of `my_detector/train.py`, which you run later in this lesson.


# %%
def training_step(network, batch, criterion, optimizer):
    """Train on one batch. Return the `LossTerms` that `criterion` gave."""
    raise NotImplementedError


exercises.STEP.check(training_step)

# %% [markdown]
# ### Mixed precision
#
# Most GPUs compute faster with 16-bit floats. **Mixed precision** (AMP) runs the forward pass in 16 bits,
# inside `torch.autocast`, and keeps the weights in 32. With `float16`, small gradients would round to zero,
# so a **`GradScaler`** multiplies the loss by a large factor, and divides the gradients by it again:
#
# ```python
# with torch.autocast("cuda", torch.float16):
#     terms = criterion(network(batch.images), batch.targets)
# optimizer.zero_grad()
# scaler.scale(terms.total).backward()  # scaler = torch.amp.GradScaler(), made once
# scaler.step(optimizer)  # skipped if a gradient overflowed
# scaler.update()  # adjusts the factor
# ```
#
# `bfloat16` has the range of `float32`, and needs no scaler. On most CPUs neither is faster, so we stay with
# 32 bits.
#
# ## Momentum
#
# A real loss is steep for some weights and nearly flat for others. The learning rate must suit the steep
# ones, so the others change slowly. **Momentum** keeps a decaying sum of past gradients, the momentum buffer
# $v$, and moves by that:
#
# $$ v \leftarrow \mu \, v + g \qquad w \leftarrow w - \eta \, v $$
#
# Take $\mu = 0.5$. Gradients of 1, 1, 1 give $v$ = 1, 1.5, 1.75, on the way to $1 / (1 - \mu) = 2$.
# Gradients of 1, −1, 1 give only 1, −0.5, 0.75. Gradients of one sign add up, and others cancel. Here are 15
# steps with two weights. Each contour joins points of equal loss, and the star is the minimum.

# %%
curvature, trajectories = np.array([1.0, 40.0]), {}
for momentum in (0, 0.6):
    trajectory, velocity = [np.array([-10.0, 1.0])], 0
    for _ in range(15):
        velocity = momentum * velocity + curvature * trajectory[-1]  # gradient of curvature × weight² / 2
        trajectory.append(trajectory[-1] - 0.045 * velocity)
    distance = np.linalg.norm(trajectory[-1])
    trajectories[f"momentum {momentum}: still {distance:.1f} away"] = np.array(trajectory)

# %%
show(
    figures.plot_loss_surface(curvature, trajectories),
    alt="Fifteen steps along a narrow valley. Without momentum the weights get half way to the minimum. "
    "With momentum they nearly arrive.",
)

# %% [markdown]
# YOLOv5 uses $\mu = 0.937$, so a constant gradient is multiplied by 16. It also uses *Nesterov* momentum,
# which moves by $g + \mu v$ in place of $v$: an estimate of the next $v$.
#
# ## Weight decay and parameter groups
#
# **Weight decay** adds $\lambda w$ to each gradient, which moves the weight slightly towards zero. With
# $\lambda = 0.0005$ and $\eta = 0.01$, a weight of 2 loses 0.00001 per step. A weight stays large only if
# that lowers the loss, which reduces **overfitting**: learning the training images and failing on new ones.
#
# Not every parameter should decay. Lesson 06 set P3's objectness bias to −6.7 on purpose, and a BatchNorm
# scale of zero would erase its channel. So the optimizer gets three **parameter groups**, each with its
# own settings:
#
# | Group | How to recognize it | Decay |
# |---|---|---|
# | biases, BatchNorm's shifts included | its name ends in `bias` | no |
# | convolution kernels | it has four axes | yes |
# | BatchNorm's scales | the rest | no |
#
# The kernels are 99.5% of the parameters. A parameter in no group is never updated, and PyTorch gives no
# warning.
#
# ### Exercise 2: Three parameter groups (easy, 5 minutes)
#
# `network.named_parameters()` yields pairs of a name, such as `"0.bn.weight"`, and a tensor, whose `.ndim` is
# its number of axes.


# %%
def group_parameters(network):
    """Return three lists of parameter names: (biases, kernels, scales)."""
    raise NotImplementedError


exercises.GROUPS.check(group_parameters)

# %% [markdown]
# ## The scheduler: warm-up and learning-rate decay
#
# Each batch gives a slightly wrong gradient. We add such noise to our one weight's slope, and try a large
# learning rate, a small one, and one that falls from large to small. A plan for the learning rate is a
# **schedule**, and the object that applies it is a **scheduler**.

# %%
noise, trajectories = np.random.default_rng(0).normal(0, 2, 200), {}
schedules = {"0.1": np.full(200, 0.1), "falling": np.linspace(0.1, 0.001, 200), "0.003": np.full(200, 0.003)}
for name, learning_rates in schedules.items():
    trajectories[name] = weight_history = [1.0]
    for lr, gradient_noise in zip(learning_rates, noise, strict=True):
        weight_history.append(weight_history[-1] - lr * (2 * (weight_history[-1] - 3) + gradient_noise))

# %%
show(
    figures.plot_trajectories(
        {f"lr {name}": weight_history for name, weight_history in trajectories.items()}, optimum=3
    ),
    alt="At a large rate the weight arrives quickly and keeps fluctuating. At a small one it never "
    "arrives. With a falling rate it arrives quickly, and then converges.",
)

# %% [markdown]
# A large learning rate is fast and a small one is precise, so it should fall. But at the very start the
# network is random, and full steps can make the loss **diverge**: grow without limit. So the learning rate
# first rises from zero, which is called **warm-up**. At step $t$ of $T$, with
# $W$ steps of warm-up:
#
# $$
# \eta = \text{lr0} \times \underbrace{\min\left(1, \frac{t}{W}\right)}_{\text{warm-up factor}} \times
# \underbrace{\left(\text{lrf} + (1 - \text{lrf})\left(1 - \frac{t}{T}\right)\right)}_{\text{decay}}
# $$
#
# This is learning-rate decay, and has nothing to do with weight decay. `lr0` is the full learning rate, and
# `lrf` is the fraction of it that is left at the end. On paper, with lr0 = 0.01, lrf = 0.1, $T = 10$ and
# $W = 2$: step 1 has 0.01 × 0.5 × 0.91 = 0.00455, and step 10 has 0.001.
#
# ### Exercise 3: Warm-up and decay (easy, 5 minutes)


# %%
def compute_learning_rate(step, total_steps, warmup_steps, lr0, lrf):
    """Return the learning rate at `step`, which goes from 0 to `total_steps`."""
    raise NotImplementedError


exercises.RATE.check(compute_learning_rate)

# %% [markdown]
# In PyTorch, **`LambdaLR`** turns such a function into a scheduler. The function takes the step number and
# returns a multiplier for each group's initial learning rate. Call `scheduler.step()` after each
# `optimizer.step()`. `np.interp` draws straight lines between the points that it is given.

# %%
from torch.optim.lr_scheduler import LambdaLR

optimizer, learning_rates = torch.optim.SGD(network.parameters(), lr=0.01), []
scheduler = LambdaLR(optimizer, lambda step: np.interp(step, [0, 100, 400], [0, 1, 0.01]))
for _ in range(400):
    learning_rates.append(optimizer.param_groups[0]["lr"])
    optimizer.step()
    scheduler.step()
show(
    figures.plot_learning_rates({"LambdaLR": learning_rates}, shaded_batch_count=4),
    alt="The learning rate rises from 0 to 0.01 over 100 batches, and then falls linearly almost to 0.",
)

# %% [markdown]
# ## EMA: a moving average of the weights
#
# There is a second remedy for noisy weights. Keep a copy $a$ of each weight, and after every update move it a
# little towards the real one. The copy is an **exponential moving average**, or EMA:
#
# $$ a \leftarrow k \, a + (1 - k) \, w $$
#
# $k$ is the EMA's decay. With $k = 0.9$, an average of 2 and a new weight of 3 give 2.1. It averages about
# the last $1 / (1 - k) = 10$ updates. Here it follows the noisy weight from above.

# %%
averages = {decay: [1.0] for decay in (0.9, 0.9999)}
for decay, average in averages.items():
    for weight in trajectories["0.1"][1:]:
        average.append(decay * average[-1] + (1 - decay) * weight)
lines = {"weight": trajectories["0.1"]} | {f"EMA, k = {decay}": averages[decay] for decay in averages}
show(
    figures.plot_trajectories(lines, optimum=3),
    alt="With a decay of 0.9 the EMA follows the weight smoothly. With 0.9999 it stays at its start.",
)

# %% [markdown]
# A long run needs a large $k$, but 0.9999 would stay near the random start. So YOLOv5 lets $k$ grow
# with the number of updates $u$. It is 0.0005 at the first update, and 0.63 at the 2,000th:
#
# $$ k = 0.9999 \left(1 - e^{-u / 2000}\right) $$

# %%
print([round(0.9999 * (1 - math.exp(-count / 2000)), 4) for count in (1, 2000, 20_000)])

# %% [markdown]
# ### Exercise 4: The EMA update (easy, 4 minutes)


# %%
def update_ema(average, latest, update_count):
    """Return one weight's new EMA, given its `latest` value. `update_count` is 1 the first time."""
    raise NotImplementedError


exercises.AVERAGE.check(update_ema)

# %% [markdown]
# YOLOv5's `ModelEMA` does this to a copy of the whole network, and the copy is validated and saved. Our short
# runs end at a learning rate of 0, which removes the noise too, so your project needs no EMA.
#
# ## Hyperparameters: `hyp.yaml` and `opt.yaml`
#
# A **hyperparameter** is a setting that you choose and training does not learn. A set of them is a
# **recipe**. Every YOLOv5 run saves its recipe in two files. This is the first part of `hyp.yaml`:

# %%
hyp = yaml.safe_load("""
lr0: 0.01             # the full learning rate
lrf: 0.01             # the fraction of lr0 that is left at the end
momentum: 0.937
weight_decay: 0.0005
warmup_epochs: 3.0    # or 100 batches, if that is more
warmup_momentum: 0.8  # during warm-up, the momentum rises from this value
warmup_bias_lr: 0.1   # and the biases' learning rate falls from this one
""")

# %% [markdown]
# An **epoch** is one pass over the training data. The other keys are below. `opt.yaml` holds the options of
# the command line.
#
# | File | Keys | Meaning |
# |---|---|---|
# | `hyp.yaml` | `box`, `obj`, `cls`; `obj_pw`, `cls_pw`; `fl_gamma` | Lesson 08's loss |
# | | `anchor_t` | Lesson 07's ratio limit, 4 |
# | | `hsv_h`, `degrees`, `scale`, `fliplr`, `mosaic`, `mixup`… | Lesson 03's augmentations |
# | `opt.yaml` | `data`, `cfg`, `imgsz` | The dataset, the model's YAML and the letterbox size |
# | | `epochs`, `patience` | Stop after `epochs`, or after `patience` epochs with no better score |
# | | `weights`, `freeze` | Trained weights to start from (lesson 10); layers not to update |
# | | `batch_size` | Images in a batch |
#
# YOLOv5 uses 64 images for each optimizer step. With `batch_size: 16` it runs four batches without
# `zero_grad()`, and then one `step()`. This is **gradient accumulation**.
#
# ## The epoch loop and `.to(device)`
#
# A **device** is where a tensor is stored and computed: `"cpu"`, `"cuda"` (an NVIDIA GPU) or `"mps"` (a Mac's
# GPU). The model and its inputs must be on the same one. `model.to(device)` moves a model in place, but
# `images.to(device)` returns a new tensor, which you must use.
#
# ### Exercise 5: The epoch loop (medium, 8 minutes)
#
# For each pair `images, targets` that `loader` yields:
#
# 1. Move both to `device`, and put them in a `Batch(images, targets)`.
# 2. Call your `training_step`, and then step the scheduler.
# 3. Keep the total loss as a Python number, with `.item()`.
#
# Do not call `model.train()` here. The caller sets the mode.


# %%
def train_one_epoch(model, criterion, loader, optimizer, scheduler, device):
    """Train on every batch of `loader`. Return the mean of the total losses, as a float."""
    raise NotImplementedError


exercises.EPOCH.check(train_one_epoch)

# %% [markdown]
# ## Your project
#
# `load_project` assembles your passing answers into six plain Python files in `my_detector/`, with the
# reference solution for each exercise that you skipped. They import nothing from `yolo_edu`. You can edit
# them: your edits are never overwritten.

# %% tags=["nbval-ignore-output"]
from yolo_edu.course.project.assembly import load_project

load_project()

# %%
from data import PhotoDataset, build_loader, collate_items, load_image, read_labels  # isort: skip
from loss import compute_loss
from model import YOLOv5
from train import Muon, save_and_validate, train_one_epoch

# %% [markdown]
# The project reads a YOLO-format directory, so we write one: 120 generated boards to train on, and 16 to
# validate on.
# %%
from yolo_edu.formats import write_dataset
from yolo_edu.structures import AnnotatedDataset

scratch = TemporaryDirectory()  # deleted when the kernel shuts down
directory, seeds = Path(scratch.name, "boards"), {"train": range(120), "val": range(120, 136)}
write_dataset(
    AnnotatedDataset(DEFECTS, {name: [*map(defect_board, seeds[name])] for name in seeds}), directory
)
labels, val_labels = (read_labels(directory / "images" / name, len(DEFECTS)) for name in seeds)

# %% [markdown]
# ### The outer loop, with a callback
#
# `fit` calls your `train_one_epoch` once for each epoch. `model.train()` makes BatchNorm use each batch's
# statistics. In the last 15% of the epochs, `model.train(False)`, or `model.eval()`, makes it use its stored
# ones, as in inference. A **non-finite loss** (infinite or NaN) means that training has diverged, so we stop.
#
# A **callback** is a function that you pass to a loop, and that the loop calls at a fixed point. It adds
# logging or validation without a change to the loop.

# %%
from tqdm import tqdm

from yolo_edu.course.interrupts import InterruptHandler

device = "cuda" if torch.cuda.is_available() else "cpu"


def fit(model, get_loader, optimizer, scheduler, epoch_count, on_epoch_end):
    criterion = partial(compute_loss, anchors_cells=model.model[24].anchors)
    with InterruptHandler() as stop:  # Jupyter's Stop button (■) then only sets `stop.requested`
        for epoch in tqdm(range(epoch_count), file=sys.stdout, unit="epoch", ncols=80):
            model.train(epoch < 0.85 * epoch_count)
            loss = train_one_epoch(model, criterion, get_loader(epoch), optimizer, scheduler, device)
            if not math.isfinite(loss):
                raise RuntimeError(f"Loss is {loss} in epoch {epoch}. Lower the learning rate.")
            on_epoch_end(model, scheduler, loss)
            if stop.requested:
                break
    return not stop.requested


# %% [markdown]
# ### Logging with `SummaryWriter`
#
# **TensorBoard** is a web page that draws the log of a run. A **`SummaryWriter`** writes that log, an event
# file, into a directory. Each entry has a **tag** that names it, a value and a step. Our callback logs two
# scalars and a histogram. Each run gets a new directory in `runs/`, beside this notebook.

# %%
from torch.utils.tensorboard import SummaryWriter


def log_epoch(writer, model, scheduler, loss):
    step = scheduler.last_epoch  # despite its name, the number of calls of scheduler.step()
    writer.add_scalar("loss", loss, step)
    writer.add_scalar("learning rate", scheduler.get_last_lr()[0], step)
    writer.add_histogram("layer 4", model.model[4].cv3.conv.weight, step, max_bins=40, bins="auto")
    writer.flush()


def start_run(name):
    torch.manual_seed(0)
    model = YOLOv5(len(DEFECTS)).to(device, memory_format=torch.channels_last)  # a faster memory layout
    return model, SummaryWriter(Path("runs", time.strftime(f"lesson-09-{name}-%Y%m%d-%H%M%S")))


# %% [markdown]
# ## First attempt: whole images and SGD
#
# This is YOLOv5's recipe: whole images of 640 px, SGD, and 100 batches of warm-up. In a few seconds a CPU
# processes about four batches, so we use four boards, two in a batch, for two epochs.
#
# The score is **mAP50**, which lesson 10 builds by hand. It is 0 for a model that finds nothing, and 1 for a
# perfect one. It is measured on the validation boards, which the model does not learn from.
#
# **Training cell: about 10 seconds.** Before you run it, guess the score.

# %% tags=["training", "nbval-ignore-output"]
dataset = PhotoDataset([load_image(*item, 640) for item in labels[:4]], 640)
loader = torch.utils.data.DataLoader(dataset, batch_size=2, shuffle=True, collate_fn=collate_items)
model, first_writer = start_run("whole")
optimizer = torch.optim.SGD(model.parameters(), hyp["lr0"], hyp["momentum"], nesterov=True)
scheduler = LambdaLR(optimizer, lambda step: min(1, step / 100))
fit(model, lambda epoch: loader, optimizer, scheduler, 2, partial(log_epoch, first_writer))
map50 = save_and_validate(model, Path(first_writer.log_dir), 640, DEFECTS, val_labels[:2])
print(f"mAP50 {map50:.2f}. Saved in {Path(first_writer.log_dir).as_posix()}")
expect(map50 < 0.05, "the first attempt finds nothing")

# %% [markdown]
# There was no error, and there is no detector. Always look first at what the network was given.
# `add_images` logs a batch, and `EventAccumulator` reads a log back. We mark the targets' centers in red.

# %%
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def log_batch(writer, loader):
    """Log the first batch of `loader`, and return the run's whole log."""
    images, targets = next(iter(loader))
    for index, _, x, y, _, _ in (targets * torch.tensor([1, 1, *[images.shape[-1]] * 4])).long():
        images[index, :, y - 4 : y + 4, x - 4 : x + 4] = torch.tensor([1.0, 0, 0]).view(3, 1, 1)
    writer.add_images("batch", images[:16])
    writer.flush()
    print(f"{targets[:, 4:].prod(dim=1).sum() / len(images):.0%} of the pixels are inside a box")
    return EventAccumulator(str(writer.log_dir), {"histograms": 0}).Reload()  # 0: keep them all


# %% tags=["nbval-ignore-output"]
logs = {"whole": log_batch(first_writer, loader)}
show(
    figures.plot_logged_image(logs["whole"], "batch", width=7),
    alt="Two whole circuit boards. Each has a few small defects marked in red, and is otherwise background.",
)

# %% [markdown]
# The targets are on the defects, so the data is right. The recipe is meant for hundreds of epochs on a GPU,
# and it has three problems here:
#
# | Problem | Remedy |
# |---|---|
# | Nearly all the computation is spent on background | Train on small **crops** around the defects |
# | Only 4 optimizer steps. Our single weight needed more | Fewer pixels per batch, so more steps |
# | Tiny steps: all 4 are in the warm-up (shaded in the `LambdaLR` figure) | A short warm-up, and **Muon** |
#
# Muon is an optimizer that gives every direction of a kernel's update a similar size. Lesson 15 explains it,
# and measures each remedy. **Measure a run's length in optimizer steps, not in epochs.**
#
# ## Second attempt: crops and Muon
#
# `fit` and your loop stay the same. `build_loader` returns an epoch of 16 batches of new crops. The last
# epochs use larger crops, which have more background, as a whole board has.
#
# **Training cell: about a minute on two cores.** The bar shows the time left. **Stop** (■) ends the run after
# the current epoch, and keeps the model.

# %% tags=["training", "nbval-ignore-output"]
EPOCH_COUNT = 14


def get_crop_loader(epoch):
    crop_size = 64 if epoch < 0.7 * EPOCH_COUNT else 160
    return build_loader(labels, size=640, crop_size=crop_size, flips="all", seed=epoch)


model, writer = start_run("crops")
optimizer, step_count = Muon(model, lr=0.03), 16 * EPOCH_COUNT
optimizer.param_groups[1]["lr"] = 0.012  # the head, biases and scales. A short run needs large steps
scheduler = LambdaLR(optimizer, lambda step: np.interp(step / step_count, [0, 0.03, 0.3, 1], [0, 1, 1, 0]))
is_complete = fit(model, get_crop_loader, optimizer, scheduler, EPOCH_COUNT, partial(log_epoch, writer))
run = Path(writer.log_dir)
map50 = save_and_validate(model, run, 640, DEFECTS, val_labels)
print(f"mAP50 {map50:.2f}. Saved in {run.as_posix()}")
expect(map50 > 0.25 or not is_complete, "mAP50 is above 0.25")

# %% tags=["nbval-ignore-output"]
with warnings.catch_warnings(action="ignore"):  # `add_graph` uses a deprecated part of PyTorch
    writer.add_graph(model, torch.zeros(1, 3, 64, 64), use_strict_trace=False)
logs["crops"] = log_batch(writer, get_crop_loader(0))
show(
    figures.plot_logged_image(logs["crops"], "batch", width=7),
    alt="Sixteen small crops of circuit boards, most with one large defect that is marked in red.",
)

# %% [markdown]
# Here is your model on the board from the top of this lesson. `save_and_validate` exported it as an ONNX file
# (lesson 11), and your project's `detect` runs that.

# %% tags=["nbval-ignore-output"]
from detect import InferenceSession, detect

from yolo_edu.structures import Detections

rows = detect(InferenceSession(run / "model.onnx"), board, confidence_threshold=0.2)
detections = Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int))
panels = {"your model": detections, "lesson 00's model": trained.detector().find(board)}
show(
    figures.plot_detections(board, panels, DEFECTS),
    alt="The first board again. The model that you have just trained finds some of the defects that lesson "
    "00's model finds, with lower scores.",
)

# %% [markdown]
# Your scores are lower, and some boxes may be wrong. Lesson 00's model had far more time and boards. Raise
# `EPOCH_COUNT`, and compare them again.
#
# ## Reading TensorBoard
#
# To open all of your runs, set `OPEN_TENSORBOARD = True` and follow the link. The page is served only to
# your own computer. In a terminal, the command is `tensorboard --logdir runs`.

# %%
from tensorboard.program import TensorBoard

OPEN_TENSORBOARD = False
if OPEN_TENSORBOARD:
    server = TensorBoard()
    server.configure(logdir="runs", host="127.0.0.1")
    print(server.launch())

# %% [markdown]
# You have seen what its **Images** tab holds. The figures below are drawn from the same event files, one for
# each of the other tabs.
#
# ### Scalars: two runs overlaid
#
# Each directory is a run, and runs that use the same tag share a chart. Set the horizontal axis to
# *Relative*, which means time, and *Smoothing* to 0, or a short curve will seem to lag.

# %%
show(
    figures.plot_scalars(logs, ["loss", "learning rate"]),
    alt="Two charts by time. With crops the loss falls, and the learning rate stays flat and then falls to "
    "zero. The run on whole images has two points in each, with a learning rate near zero.",
)

# %% [markdown]
# The loss drops suddenly where the crops become larger. The model has not improved so much: background is
# easy, and there is more of it. **Compare runs by their validation score, never by their loss.**
#
# ### Histograms: are the weights moving?
#
# A histogram counts how many of a layer's weights have each value. A new kernel's are spread evenly between
# two limits. TensorBoard draws one histogram for each epoch, the first at the back.

# %%
show(
    figures.plot_histograms(logs, "layer 4"),
    alt="On whole images, layer 4's histogram keeps its flat shape. With crops it becomes a wider bell.",
)

# %% [markdown]
# A shape that never changes means that the layer is not learning: its learning rate is too low, or it is in
# no parameter group.
#
# ### Graphs: are the layers connected as you meant?
#
# `add_graph` runs the network once and records each operation, so it shows what your `forward` really does.
# In TensorBoard, double-click the model to see these layers.

# %%
show(
    figures.plot_layer_graph(logs["crops"].Graph()),
    alt="The 25 layers in a row, each feeding the next. Long arrows run from layers 6, 4, 14 and 10 to the "
    "four Concat layers, and from layers 17 and 20 to Detect.",
)

# %% [markdown]
# ## Checkpoints
#
# A **checkpoint** is a model saved in a file. `torch.save` can write the whole Python object, or its
# **`state_dict`**, a dictionary from names to tensors. Your project saves the second. To load it, build the
# same architecture and copy the tensors in.

# %%
state_dict = torch.load(run / "weights.pt", weights_only=True)
print(list(state_dict)[:2])
print(YOLOv5(len(DEFECTS)).load_state_dict(state_dict))

# %% [markdown]
# A whole saved object names its classes, so it fails to load when one is renamed. Worse, its
# format, Python's **pickle**, is a list of functions to call, and the file chooses them. An object's
# `__reduce__` method says which call will rebuild it. Ours only prints. Another file's could do anything.


# %%
class PicklePayload:
    def __reduce__(self):
        return print, ("Hello! I am code inside a model file, and you have just run me.",)


network.extra = PicklePayload()
torch.save(network, directory / "untrusted.pt")
untrusted_network = torch.load(directory / "untrusted.pt", weights_only=False)

# %% [markdown]
# We never used the model. Loading it ran the code. With `weights_only=True`, torch accepts only tensors and
# plain data, and refuses this file:

# %%
try:
    torch.load(directory / "untrusted.pt", weights_only=True)
except pickle.UnpicklingError:
    print("Refused, and nothing was run.")
show(
    figures.plot_checkpoint_formats(),
    alt="Loading a whole model makes the calls that the file names, so its author decides what runs. With a "
    "state_dict your own code builds the network, so you decide.",
)

# %% [markdown]
# So share a `state_dict`, and never set `weights_only=False` for a file that you did not make.
#
# ## In other code
#
# torchvision's `references/detection/engine.py` has the loop that you wrote:
#
# | There | Here |
# |---|---|
# | `train_one_epoch` | Yours. Its model returns the loss terms, `loss_dict`, so there is no criterion |
# | `LinearLR(start_factor=0.001)` in epoch 0 | Warm-up, as a scheduler of its own |
# | `autocast`, `GradScaler` | Mixed precision |
# | `math.isfinite(loss_value)` | The test for a non-finite loss in `fit` |
# | `MetricLogger`, `SmoothedValue` | The mean loss, and `tqdm`'s time left |
# | `reduce_dict` | Averages the logged losses over `DistributedDataParallel`'s processes (lesson 15) |
# | `evaluate` | `save_and_validate`, which lesson 10 explains |
#
# YOLOv5's `train.py` steps its `LambdaLR` once an epoch, and sets the warm-up by hand in each batch.
# `smart_optimizer` builds the three parameter groups. It saves whole objects as `last.pt` and `best.pt`, the
# latter from the epoch with the best validation score. Ultralytics has the same loop in `BaseTrainer`, takes
# callbacks with `model.add_callback`, and saves all settings in one `args.yaml`.
#
# Our package's `yolo-edu train` adds validation during the run, resuming, and `Callback` classes. With
# `--hyp hyp.yaml --opt opt.yaml` it follows YOLOv5's recipe.
#
# ## Key points
#
# - A step is the forward pass, the loss, `zero_grad()`, `backward()` and `step()`. Gradients add up until you
#   clear them.
# - The epoch loop moves each batch to the device, takes a step, and steps the scheduler.
# - Only kernels decay. The learning rate warms up and then decays. An EMA is less noisy than the weights.
# - When a run learns nothing, look at a batch, count the optimizer steps, and see whether the weights moved.
# - Compare runs by validation score and by time, not by loss or by epochs.
# - Share a `state_dict`, and load with `weights_only=True`.
#
# ## Read more
#
# - [docs/project.md](../docs/project.md) describes your project, and [docs/recipes.md](../docs/recipes.md)
#   the package's recipes.
# - Goyal and others, [Accurate, Large Minibatch SGD](https://arxiv.org/abs/1706.02677), 2017, for warm-up.
# - PyTorch's page on [`torch.load`](https://pytorch.org/docs/stable/generated/torch.load.html).
#
# Next: [10 · NMS and evaluation](10_nms_and_evaluation.ipynb).
