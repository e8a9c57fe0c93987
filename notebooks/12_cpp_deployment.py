# %% [markdown]
# # 12 · C++ deployment
#
# **The inspection machine's software is written in C++, without Python or NumPy. Which steps must we
# implement ourselves to get the same detections?**

# %%
import tempfile
from pathlib import Path

import numpy as np
import torch

from yolo_edu.course import DATA, cpp, expect, show, show_source
from yolo_edu.course.cpp import show_cpp
from yolo_edu.course.exercises import cpp as exercises
from yolo_edu.course.figures import cpp as figures
from yolo_edu.course.figures.common.scenes import plot_detections
from yolo_edu.datasets.boards import defect_board
from yolo_edu.export import export_onnx, export_pt2
from yolo_edu.export.pt2_file import compile_package
from yolo_edu.images import preprocess_images, write_image
from yolo_edu.model.checkpoint import load_model
from yolo_edu.model.fusion import fuse_model
from yolo_edu.ops.iou import compute_iou
from yolo_edu.ops.nms import filter_by_confidence, non_max_suppression

# %%
show(
    figures.plot_backends(),
    alt="Our C++ code reads the image, letterboxes it and converts it to planar RGB. ONNX Runtime or "
    "libtorch runs the network. Our C++ code then converts the rows to boxes and applies NMS.",
)

# %% [markdown]
# A library runs the network: either ONNX Runtime or **libtorch**, the C++ library of PyTorch. We call that
# library the **backend**. The preprocessing and the postprocessing are our own code. In C++, a tensor's data
# is only the memory address of its first element. So we must compute the position of every other element, and
# know how long that memory remains valid.
#
# ## Objectives
#
# In about 50 minutes you will learn to:
#
# - compute the position of any tensor element in memory;
# - convert an image from HWC to CHW, and parse the output buffer, with index arithmetic;
# - read ONNX Runtime's C++ API, and recognize a dangling pointer;
# - build and run a C++ detector, and test its parity with Python;
# - choose between ONNX Runtime and libtorch.
#
# You need [lesson 11](11_onnx_deployment.ipynb)'s preprocessing and output rows. You do not need to know C++:
# the exercises are in Python, and we only read the C++ code.
#
# ## Memory layout: row-major order and strides
#
# Memory is one-dimensional. NumPy, PyTorch and OpenCV store a table one row after another, which is called
# **row-major order**. An element's **offset** is the number of elements before it. In a table with 4 columns,
# the element in row 1 and column 2 has the offset 1 × 4 + 2 = 6.

# %%
table = np.array([[10, 11, 12, 13], [20, 21, 22, 23], [30, 31, 32, 33]])
memory = table.ravel().tolist()  # the data that C++ receives
print(table[1, 2], memory[1 * 4 + 2])
show(
    figures.plot_memory_layout(table, row=1, column=2),
    alt="A table of three rows and four columns, and its twelve elements in memory. The element 22, in row 1 "
    "and column 2, has the offset 6.",
)

# %% [markdown]
# The **memory stride** of an axis is the change in the offset when its index increases by 1. PyTorch returns
# it from `tensor.stride()`. It is unrelated to the stride of a convolution. In a **contiguous** tensor, which
# is in row-major order with no gaps, it is the product of the lengths of all later axes. For the shape
# $(C, H, W)$, the strides are $HW$, $W$ and 1:
#
# $$ \text{offset}(c, y, x) = c\,HW + y\,W + x = (c\,H + y)\,W + x $$
#
# For example, in the shape (2, 3, 4), the index (1, 0, 2) has the offset 1 × 12 + 0 × 4 + 2 = 14.
#
# ### Exercise 1: Compute an offset (easy, 5 minutes)
#
# Use a loop, and no NumPy. The tensor can have any number of axes.


# %%
def compute_offset(index, shape):
    """`index` and `shape` are tuples of the same length. Return an int."""
    raise NotImplementedError


exercises.OFFSET.check(compute_offset)

# %% [markdown]
# ## HWC to CHW: interleaved and planar images
#
# OpenCV stores an image in the shape (height, width, channels), or **HWC**. A pixel's blue, green and red
# bytes are adjacent, so this layout is called **interleaved**. The network needs (channels, height, width),
# or **CHW**: all red values, then all green values, then all blue values. Each channel is a **plane**, and
# the layout is called **planar**. Here is an image of four pixels in both.

# %%
show(
    figures.plot_channel_layouts(),
    alt="Twelve bytes in the order blue, green, red for each of four pixels. Lines connect them to three "
    "planes: four red, four green and four blue values.",
)

# %% [markdown]
# The red value of pixel 1 is read from offset 1 × 3 + 2 = 5, and written to offset 0 × 4 + 1 = 1.
#
# Both layouts have the same number of elements, so no runtime can detect that you omitted the conversion. It
# reads the interleaved values as planes. NumPy's `reshape` also keeps the order in memory, so it reproduces
# this mistake.

# %%
model = load_model(DATA / "boards.pt")
detector, labelled_board = model.detector(), defect_board(seed=2)
board = labelled_board.read()
inputs = {
    "planar": preprocess_images(board[None]),
    "interleaved": (board / np.float32(255)).reshape(1, 3, 640, 640),
}

# %%
panels = {}
for name, images in inputs.items():
    candidates = filter_by_confidence(detector.network(images)[0], model.confidence)
    keep = non_max_suppression(candidates.boxes_xyxy, candidates.scores, candidates.class_ids)
    detections = candidates[keep]
    panels[name] = images, detections
    ious = compute_iou(labelled_board.boxes_xyxy[:, None], detections.boxes_xyxy[None])
    is_detected = (ious > 0.5).any(axis=1)
    print(f"{name}: {len(detections)} detections, {is_detected.sum()} of {len(is_detected)} defects detected")

# %%
show(
    figures.plot_network_inputs(panels),
    alt="The planar input is the board, and its defects are detected. The interleaved input is three "
    "stretched parts of the board, overlaid in false colors, and the defects are not detected.",
)

# %% [markdown]
# The top third of the image has become the red plane, the middle third the green plane, and the bottom third
# the blue plane. Each image row has 3 × 640 values and fills three rows of a plane, which causes the stripes.
# When a deployed model detects nothing, draw its input tensor.
#
# ### Exercise 2: Convert HWC to CHW (medium, 8 minutes)
#
# Use loops and offsets, and no NumPy. Red is the last byte of a pixel, but the first plane. The network needs
# values from 0 to 1.


# %%
def convert_to_planes(pixels, height, width):
    """`pixels` is a flat list of interleaved BGR bytes. Return a flat list of floats: RGB planes."""
    raise NotImplementedError


exercises.TO_PLANES.check(convert_to_planes)

# %% [markdown]
# ### Preprocessing in C++
#
# This table has the C++ syntax that the rest of the lesson uses.
#
# | C++ | Meaning |
# |---|---|
# | `int x = 0;` | A variable, with its type first |
# | `const auto x = 0;` | With `auto`, the compiler infers the type. `const` forbids changes |
# | `float* p` | A **pointer**: the memory address of a float |
# | `p[4]`, `p + 4`, `*p` | The float at offset 4, a pointer to it, and `p[0]` |
# | `Thing& t` | A **reference**: the caller's object, not a copy |
# | `std::vector<float> v` | A list of floats. `v.data()` is a pointer to the first |
# | `cv::Mat3b`, `cv::Mat1f` | OpenCV's matrices, of 3-byte pixels and of floats |
# | `for (int i = 0; i < 3; ++i)` | `for i in range(3)` |
# | `cv::split`, `runtime->session` | `cv.split` for a library, and `runtime.session` for a pointer |
# | `test ? a : b`, `a && b` | `a if test else b`, `a and b` |

# %%
show_cpp("detector.cpp", "// Interleaved")

# %% [markdown]
# `split` separates the three channels, and `convertTo` scales one of them and writes it to `plane`. Like a
# NumPy slice, `plane` is a **view**: it uses the memory of `planes`, from the offset $c\,HW$. `total()` is
# the number of pixels. The decimal point in `255.0` is necessary. In C++, `1 / 255` is **integer division**
# and equals 0, so every input would be black. Lesson 11's `blobFromImage` exists in C++ too, as
# `cv::dnn::blobFromImage`, if you link OpenCV's `dnn` module.
#
# ## Parsing the output buffer
#
# The backend returns a pointer to a **buffer**: one block of memory, which contains the 25,200 output rows in
# row-major order. Here are three rows of a model with two classes.

# %%
buffer = [30, 40, 21, 10, 0.9, 0.1, 0.8, 70, 70, 30, 30, 0.4, 0.5, 0.3, 60, 25, 20, 20, 0.6, 0.9, 0.2]
start = 2 * (5 + 2)
print("row 2 has objectness", buffer[start + 4], "and classes", buffer[start + 5 : start + 7])
show(
    figures.plot_output_buffer(buffer, class_count=2),
    alt="A buffer of three rows with seven values each: four for the box, the objectness and two class "
    "probabilities. Row 2 starts at offset 14.",
)

# %% [markdown]
# $$ \text{offset}(\text{row}, \text{field}) = \text{row} \times (5 + \text{classes}) + \text{field} $$
#
# Row 2 is class 0, with a confidence score of 0.6 × 0.9 = 0.54.
#
# Read the row length from the output's shape. Many programs contain the constant 85, for COCO's 80 classes.
# With another model, they interpret box sizes as probabilities, and read beyond the end of the buffer.
#
# ### Exercise 3: Parse the output buffer (medium, 8 minutes)
#
# Keep the rows whose score is above `threshold`, in their order. There are at least two classes.


# %%
def parse_buffer(buffer, class_count, threshold):
    """`buffer` is a flat list. Return a list of (row_index, class_id, score)."""
    raise NotImplementedError


exercises.READ_BUFFER.check(parse_buffer)

# %%
show_cpp("detector.cpp", "// Append the predictions")

# %% [markdown]
# `predictions[index]` computes the row's offset, and returns a pointer to the row. `best` points to the
# highest class probability, so `row[4] * *best` is the score. The difference between two pointers is an
# offset, so `best - row - 5` is the class id. A score cannot exceed the objectness, so the first `if` skips
# most rows. `push_back` is Python's `append`.
#
# `tile.to_source` rescales a point to the original image. `tile.contains_center` matters only in **tiled
# inference**, where a large image is cut into overlapping tiles, and the network runs on each.
#
# ## ONNX Runtime's C++ API
#
# The steps are those of lesson 11. A session needs an **environment**, which holds the logging state and must
# exist for as long as the session does. A `struct` is a class. This one has those two members, which are
# listed last, and `Runtime(...)` is its constructor, like `__init__`.

# %%
show_cpp("onnx_model.cpp", "struct Runtime")

# %% [markdown]
# For each image, `CreateTensor` combines our planes with a shape, without copying them. `Run` takes arrays of
# names and tensors as pointers, followed by their length. So `input_names, &input, 1` means an array of
# names, the address of a tensor, and the length 1 of both. A `char*` points to text.

# %%
show_cpp("onnx_model.cpp", "const auto memory", "return")

# %% [markdown]
# ### Ownership and dangling pointers
#
# Python keeps an object for as long as anything refers to it. In C++, a block of memory has an **owner**, and
# is freed when the owner is destroyed. A local variable is destroyed at the closing brace of its block. A
# **temporary**, which is an object with no name, is destroyed at the end of its statement. A pointer to freed
# memory is a **dangling pointer**.
#
# Above, `predictions` points into memory that `outputs` owns, and `outputs` is destroyed when the function
# returns. That is why the last line returns a copy, with `.clone()`. Here is a common mistake of this kind:
#
# ```cpp
# const char* name = session.GetInputNameAllocated(0, allocator).get();  // wrong
# ```
#
# The call returns a temporary that owns the name, and `.get()` returns a pointer to its memory. On the next
# line, that pointer is already dangling.

# %%
show(
    figures.plot_lifetimes(),
    alt="Two timelines. In both, the name's owner is destroyed at the end of the statement. A pointer is "
    "then dangling when Run reads it. A string that copied the name remains valid.",
)

# %% [markdown]
# We can simulate this safely in Python. Like a pointer, a `memoryview` refers to another object's bytes.

# %%
owner = bytearray(b"images")
pointer, copy = memoryview(owner), bytes(owner)
print("at first:", bytes(pointer), copy)
owner[:] = b"\x90\x1feSU\x00"  # the memory is freed, and reused
print("later:   ", bytes(pointer), copy)

# %% [markdown]
# The wrong line compiles, and even works until the memory is reused. Then `Run` fails with `Invalid input
# name:` and a few random characters, as in
# [this report](https://github.com/microsoft/onnxruntime/issues/20568). The fix is a `std::string`, which
# copies the characters before the temporary is destroyed, and owns its copy.

# %%
show_cpp("onnx_model.cpp", "// Copy the names", "const std::string output_name")

# %% [markdown]
# ## Rounding differs between Python and C++
#
# A **port** is a translation of a program into another language. Functions with the same name can behave
# differently there. Letterboxing a 1280×721 image to 640 pixels gives a height of 360.5. Python's `round`
# uses **round half to even**, which gives 360. C++'s `std::round` rounds a half away from zero, to 361.

# %%
heights = np.array([358.5, 359.5, 360.5, 361.5])
rounded = {"Python's round": [round(height) for height in heights], "std::round": np.floor(heights + 0.5)}
for name, results in rounded.items():
    print(f"{name}: height {results[2]:.0f}, with {(640 - results[2]) // 2:.0f} rows of padding above")
show(
    figures.plot_rounding(heights, rounded),
    alt="Python rounds 358.5 and 360.5 down and 359.5 and 361.5 up. std::round rounds all four up.",
)

# %% [markdown]
# The two programs would compute different inputs, but only for a few image sizes. So test a port with odd
# sizes too. Our C++ code rounds as Python does:

# %%
show_cpp("tiling.cpp", "// Like Python's round", "int round_half_to_even")

# %% [markdown]
# ## Building and running the C++ detector
#
# C++ source is **compiled** to the processor's instructions, and then **linked** with the libraries that it
# calls. The programs that do this are a **toolchain**. `python run.py cpp` installs a toolchain, OpenCV and
# ONNX Runtime, and builds the detector. It needs
# [micromamba](https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html), mamba or
# conda. The packages come from conda-forge, each under its own open-source license, and take about 3 GB in
# `cpp/.env`. Setting `DOWNLOAD = True` does the same from this notebook, in a few minutes.
#
# If the toolchain is installed, this cell compiles the files in `cpp/src` that have changed. If not, continue
# reading: the cells that need it do nothing.

# %% tags=["nbval-ignore-output"]
DOWNLOAD = False
is_built = cpp.build_programs(download=DOWNLOAD)

# %% [markdown]
# The program takes a model and an image. It reads the class names, the resize configuration and the
# confidence threshold from the model's metadata. Our test image is 603×501 pixels, so the padding is unequal
# on the two sides of both axes.

# %%
temporary_directory = tempfile.TemporaryDirectory()  # deleted when the notebook closes
onnx_path = Path(temporary_directory.name, "boards.onnx")
pt2_path, image_path = onnx_path.with_suffix(".pt2"), onnx_path.with_name("a.png")
export_onnx(model, onnx_path)
write_image(image_path, board[:501, :603])
python_result = detector(image_path)

# %% [markdown]
# In a terminal, `cpp/build/detect-onnx boards.onnx a.png` prints the detections as JSON. Our parity test runs
# that command, and measures the distance from each box to the nearest box from PyTorch.


# %%
def compare_with_python(program, model_path):
    cpp_result = cpp.detect_objects(program, model_path, image_path, model.names)
    print(f"{len(cpp_result)} detections from C++, and {len(python_result)} from Python")
    errors = abs(cpp_result.boxes_xyxy[:, None] - python_result.boxes_xyxy[None]).max(axis=2)
    errors[cpp_result.class_ids[:, None] != python_result.class_ids[None]] = np.inf
    max_error = errors.min(axis=1).max(initial=0)
    print(f"the largest difference is {max_error:.3f} px")
    expect(len(cpp_result) == len(python_result) and max_error < 0.5, "C++ and Python detect the same boxes")
    return cpp_result


# %% tags=["nbval-ignore-output"]
if is_built:
    detections_by_runtime = {
        "Python with PyTorch": python_result,
        "C++ with ONNX Runtime": compare_with_python("detect-onnx", onnx_path),
    }
    show(
        plot_detections(python_result.image, detections_by_runtime, model.names),
        alt="One board twice, with the same boxes and classes from Python and from C++.",
    )

# %% [markdown]
# The program prints two decimals, which explains a difference of up to 0.005. To see the test fail, change
# `1 / 255.0` to `1 / 255` in `cpp/src/detector.cpp`, run this section again, and then undo the change. The
# compiler and the runtime both accept the mistake. Only the parity test detects it.
#
# ## libtorch: `torch.export` and AOTInductor
#
# Older tutorials give libtorch a **TorchScript** file, from `torch.jit.trace`. PyTorch has replaced that with
# two steps. First, `torch.export` records the network as a graph of PyTorch's own operators. Here is the
# graph of the first Conv block:

# %%
program = torch.export.export(fuse_model(model.network).model[0], (torch.zeros(1, 3, 64, 64),))
print([str(node.target) for node in program.graph.nodes if node.op == "call_function"])

# %% [markdown]
# Then **AOTInductor** generates C++ code for the graph, compiles it, and stores it with the weights in a
# `.pt2` file. AOT means **ahead-of-time compilation**: the code is compiled at export, and not when the
# application starts.

# %%
show(
    figures.plot_compilation_stages(),
    alt="An ONNX file contains the graph, and the runtime selects code for each node at run time. A pt2 file "
    "contains machine code that was compiled at export time, and libtorch only loads it.",
)

# %%
show_source(compile_package)

# %% [markdown]
# The two steps are `torch.export.export` and `aoti_compile_and_package`. The settings add our metadata, and
# shorten the compilation.
#
# In C++, only the file that loads and runs the model differs. `package` is the loaded `.pt2` file.
# `InferenceMode` disables gradients, like `torch.inference_mode()`. `from_blob` corresponds to
# `CreateTensor`, and `.clone()` again prevents a dangling pointer.

# %%
show_cpp("torch_model.cpp", "const c10::InferenceMode", "return")

# %% [markdown]
# Compiling the network takes about a minute, and needs the system's compiler: `g++` on Linux, `clang++` on
# macOS or `cl` on Windows. Set `COMPILE = True` to try it. In a terminal, it is
# `python run.py export data/boards.pt --format pt2 --out boards.pt2`.

# %% tags=["nbval-ignore-output"]
COMPILE = False
if COMPILE and is_built:
    export_pt2(model, pt2_path, overwrite=True)
    compare_with_python("detect-torch", pt2_path)

# %% [markdown]
# | | ONNX Runtime | libtorch |
# |---|---|---|
# | The file is | data: a graph and its weights | a program: load it only if you trust it |
# | It runs on | any computer that has the runtime | the kind of system and processor that compiled it |
# | Operators | those of the opset | those of PyTorch, which are many more |
# | Choose it | by default | if an operator is unsupported, or you already use libtorch |
#
# ## In other code
#
# | Here | YOLOv5 | Ultralytics (YOLOv8, YOLO11) | torchvision |
# |---|---|---|---|
# | Row length | 5 + classes | no rows: 4 + classes planes | separate output tensors |
# | Offset of a field | `index * (5 + classes) + field` | `field * 8400 + index` | |
# | File for libtorch | `--include torchscript` | `format="torchscript"` | `torch.jit.script` |
# | HWC to CHW | `transpose`, in NumPy | inside `predict` | `ToTensor`, `to_image` |
#
# Many C++ examples for both YOLOs use OpenCV as the backend too: `cv::dnn::readNetFromONNX`, `blobFromImage`
# and `NMSBoxes`. `NMSBoxes` takes xywh boxes and ignores the class, whereas our NMS is per class. On NVIDIA
# GPUs, the usual backend is **TensorRT**, which compiles an ONNX file to an *engine* for one kind of GPU.
#
# ## Key points
#
# - Tensors are stored in row-major order. An axis's memory stride is the product of the later lengths.
# - OpenCV's images are interleaved BGR, and the network needs planar RGB. No runtime checks this.
# - Read the row length, the class names and the input size from the model, instead of hard-coding them.
# - A pointer does not keep its memory valid. Copy data that you need after its owner is destroyed.
# - Test a port against the original program, with odd image sizes.
#
# ## Read more
#
# - `cpp/src` has the whole program, including NMS. [Its manual](../docs/cpp.md) lists the Python module that
#   corresponds to each file.
# - ONNX Runtime's [C++ header](https://onnxruntime.ai/docs/api/c/onnxruntime__cxx__api_8h_source.html) begins
#   with its rules of ownership.
# - PyTorch's guide to
#   [AOTInductor](https://docs.pytorch.org/docs/2.16/user_guide/torch_compiler/torch.compiler_aot_inductor.html).
#
# Next: [13 · Case study: DeepPCB](13_deeppcb.ipynb) applies the whole course to a public dataset.
