# %% [markdown]
# # 01 · Boxes and formats
#
# **A label file says that the spoon is at 325, 67, 425, 327. Where is the spoon?**

# %%
import json
from pathlib import Path
from pprint import pprint
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import cv2
import numpy as np

from yolo_edu.course import DATA, show, show_source
from yolo_edu.course.exercises import boxes as exercises
from yolo_edu.course.figures import boxes as figures
from yolo_edu.formats import coco, createml, read_dataset, write_dataset
from yolo_edu.ops import boxes
from yolo_edu.structures import AnnotatedDataset, LabelledImage

# %%
photos = read_dataset(DATA / "photos")
photo = next(photo for photo in photos.split("train") if photo.path.name == "coffee.jpg")
numbers = np.array([325.0, 67, 425, 327])
interpretations = {
    "as two corners": (photo.read(), numbers),
    "as a corner and a size": (photo.read(), boxes.xywh_to_xyxy(numbers)),
    "as a center and a size": (photo.read(), boxes.cxcywh_to_xyxy(numbers)),
}
show(
    figures.plot_boxed_image(interpretations, height=2.4),
    alt="A cup of coffee, three times, with the same four numbers drawn as a box. As two corners they fit "
    "the spoon. The other two interpretations give large boxes that extend outside the photo.",
)

# %% [markdown]
# All three interpretations are common, and the numbers do not say which is correct. A program that uses the
# wrong one raises no error, and trains the network on wrong boxes. So we begin with reading labels.
#
# ## Objectives
#
# In about 40 minutes you will learn to:
#
# - convert a bounding box between three layouts and two units;
# - parse a Pascal VOC file, and read COCO, CreateML and YOLO labels;
# - convert a dataset, and find label mistakes that raise no error.
#
# You need "Shapes and axes" and "Broadcasting" from the [primer](00b_primer.ipynb).
#
# ## Pixel coordinates and bounding boxes
#
# The **OpenCV** library, `cv2`, decodes an image file into an array of shape (height, width, 3). It orders
# the channels blue, green, red (**BGR**). Our network and our plots expect **RGB**, so we convert.

# %%
file_bytes = np.fromfile(photo.path, np.uint8)  # cv2.imread can fail on non-ASCII Windows paths
image = cv2.cvtColor(cv2.imdecode(file_bytes, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)

left, top, right, bottom = 325, 67, 425, 327
crop = image[top:bottom, left:right]
print("photo:", image.shape, " crop:", crop.shape)

# %%
show(
    figures.plot_labels_and_crop(photo, photos.names, crop),
    alt="The photo with x increasing to the right and y increasing downward, and bounding boxes around the "
    "cup, the saucer and the spoon. Beside it is the spoon's crop.",
)

# %% [markdown]
# The **ground truth** of an image is one **label** for each object: a class and a **bounding box**, the
# smallest rectangle around the object whose sides are parallel to the axes. A collection of images with their
# labels is a **dataset**.
#
# The **origin**, (0, 0), is the top-left corner, and y increases downward. A box gives x before y, but an
# array's index gives the row, y, first. Coordinates count the boundaries *between* pixels, as slices do, so
# the box from 325 to 425 is exactly 100 pixels wide. (The photo is by Rachel Michetti, CC0. Its boxes were
# drawn by a model, not by a person.)
#
# ## Box layouts: xyxy, xywh and cxcywh
#
# A **layout** is a choice of four numbers that describe a box. The spoon's width is 425 − 325 = 100 and its
# height is 327 − 67 = 260. Its center is the mean of the corners: (325 + 425) / 2 = 375 and
# (67 + 327) / 2 = 197.

# %%
spoon = np.array([left, top, right, bottom], dtype=float)
top_left, bottom_right = spoon[:2], spoon[2:]
center, size = (top_left + bottom_right) / 2, bottom_right - top_left
print("center", center, " size", size)

# %%
show(
    figures.plot_box_layouts(spoon, image.shape[:2]),
    alt="The spoon's box in three layouts: the corners (325, 67) and (425, 327); the corner (325, 67) with "
    "size 100 by 260; and the center (375, 197) with the same size.",
)

# %% [markdown]
# With corners $(x_1, y_1)$ and $(x_2, y_2)$, center $(c_x, c_y)$ and size $(w, h)$:
#
# $$
# c_x = \frac{x_1 + x_2}{2} \qquad w = x_2 - x_1
# \qquad\text{and back:}\qquad
# x_1 = c_x - \frac{w}{2} \qquad x_2 = c_x + \frac{w}{2}
# $$
#
# The formulas for $y$ and $h$ are the same. **xyxy** is $x_1, y_1, x_2, y_2$, which suits drawing, cropping
# and measuring overlap. **xywh** is $x_1, y_1, w, h$. **cxcywh** is $c_x, c_y, w, h$, which the network
# predicts, because it separates position from size. We put the layout in each variable's name: `boxes_xyxy`.
#
# ### Exercise 1: Convert xyxy to cxcywh (easy, 5 minutes)
#
# The boxes of an image are the rows of one array. `boxes_xyxy[:, 0]` is the column of all left edges, and
# `np.stack([a, b, c, d], axis=1)` joins four columns.


# %%
def convert_to_cxcywh(boxes_xyxy):
    """`boxes_xyxy` is (N, 4). Return a new (N, 4) array of center x, center y, width, height."""
    raise NotImplementedError


exercises.CENTRE_AND_SIZE.check(convert_to_cxcywh)

# %% [markdown]
# The version in this course's **package**, `yolo_edu`, indexes with `[..., :2]`, so it also accepts one box.

# %%
show_source(boxes.xyxy_to_cxcywh)

# %% [markdown]
# ## Normalized coordinates
#
# Coordinates in pixels become wrong when the image is resized. **Normalized coordinates** are divided by the
# image's width $W$ and height $H$, so they run from 0 to 1 at any size:
#
# $$ \left( \frac{c_x}{W},\ \frac{c_y}{H},\ \frac{w}{W},\ \frac{h}{H} \right) $$
#
# The spoon's center is at 375 / 600 = 0.625 and 197 / 400 = 0.4925. To **denormalize**, multiply by the
# current size.

# %%
normalized = np.concatenate([center, size]) / [600, 400, 600, 400]
small_width, small_height = 300, 200
small = cv2.resize(image, (small_width, small_height))
rescaled = boxes.cxcywh_to_xyxy(normalized * [small_width, small_height, small_width, small_height])
print(normalized.round(4), "is now the box", rescaled)

# %%
panels = {"resized, label in pixels": (small, spoon), "resized, normalized label": (small, rescaled)}
show(
    figures.plot_boxed_image(panels, height=3.4, view_hw=(340, 440)),
    alt="The photo at half size, twice. The box in pixels is now outside the photo. The box from normalized "
    "coordinates still fits the spoon.",
)

# %% [markdown]
# Cropping and padding do change normalized coordinates, as lessons 02 and 03 show.
#
# ### Exercise 2: Denormalize and convert to xyxy (medium, 5 minutes)
#
# You need this conversion to draw a YOLO label. Both the unit and the layout change. Use the formulas above,
# not the package's functions.


# %%
def convert_from_yolo(normalized_cxcywh, width, height):
    """`normalized_cxcywh` is (N, 4). Return an (N, 4) array in pixels: left, top, right, bottom."""
    raise NotImplementedError


exercises.FROM_YOLO.check(convert_from_yolo)

# %% [markdown]
# ## Annotation formats
#
# An **annotation format** defines how labels are stored in files. These four cover most datasets:
#
# | Format | Files | Layout | Unit | Class | The spoon |
# |---|---|---|---|---|---|
# | Pascal VOC | an XML file for each image | xyxy | pixels | name | 325, 67, 425, 327 |
# | COCO | one JSON file for many images | xywh | pixels | id, from a list in the file | 325, 67, 100, 260 |
# | CreateML | one JSON file for many images | cxcywh | pixels | name | 375, 197, 100, 260 |
# | YOLO | a text file for each image | cxcywh | normalized | index, from 0 | 0.625, 0.4925, 0.1667, 0.65 |
#
# ### Parsing Pascal VOC XML
#
# An XML file is a tree of **elements**, such as `<name>cup</name>`. A **Pascal VOC** file has one `<object>`
# element for each label.

# %%
voc_text = """<annotation>
  <size> <width>600</width> <height>400</height> </size>
  <object>
    <name>cup</name>
    <bndbox> <xmin>172</xmin> <ymin>18</ymin> <xmax>409</xmax> <ymax>308</ymax> </bndbox>
  </object>
  <object>
    <name>spoon</name>
    <bndbox> <xmin>325</xmin> <xmax>425</xmax> <ymin>67</ymin> <ymax>327.0</ymax> </bndbox>
  </object>
</annotation>"""

# %% [markdown]
# Python's `ElementTree` parses it. `findall` returns the child elements with a given name, and `findtext`
# returns the text at a path. Labeling tools differ in the order of the coordinates, and some write decimals,
# as in the spoon's box. So read each coordinate by its name, and convert it with `float`.

# %%
root = ElementTree.fromstring(voc_text)  # for a file: ElementTree.parse(path).getroot()
print("image size:", int(root.findtext("size/width")), int(root.findtext("size/height")))
for element in root.findall("object"):
    box_xyxy = [float(element.findtext(f"bndbox/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax")]
    print(element.findtext("name"), box_xyxy)

# %% [markdown]
# ### COCO and CreateML JSON
#
# A **COCO** file has three main lists, of classes, images and boxes, which refer to each other by id. The
# spoon's `category_id` is 3, because these ids start at 1. Its `bbox` starts with the top-left *corner*.

# %%
names = ["cup", "saucer", "spoon"]
label = LabelledImage(photo.path, 600, 400, boxes_xyxy=np.array([spoon]), class_ids=np.array([2]))
text = coco.format_labels([(label, "coffee.jpg")], names)
pprint(json.loads(text), width=100, sort_dicts=False)

# %% [markdown]
# In Apple's **CreateML** format, `x` and `y` are the *center*:

# %%
text = createml.format_labels([(label, "coffee.jpg")], names)
pprint(json.loads(text), width=100, sort_dicts=False)

# %% [markdown]
# ### The YOLO label format
#
# A **YOLO** label file has one row for each box: the **class id**, then the normalized cxcywh. The class id
# is an index, from 0, into the list of names in the dataset's `data.yaml` file. If that list is reordered,
# every label changes its class. In the photo's own label file, the last row is the spoon:

# %%
print((DATA / "photos/labels/train/coffee.txt").read_text())
print(dict(enumerate(photos.names)))

# %% [markdown]
# ### Exercise 3: Write a YOLO row (medium, 7 minutes)
#
# With the parser above, this function converts VOC to YOLO. Separate the five values with single spaces.
# `names.index(name)` is the class id, and `f"{value:.6f}"` writes six decimals. Three would be too few: their
# error of up to 0.0005 is 1.2 pixels in an image 2448 pixels wide.


# %%
def format_yolo_row(name, box_xyxy, names, width, height):
    """`name` is one of `names`, and `box_xyxy` is four numbers in pixels. Return the row as a string."""
    raise NotImplementedError


exercises.YOLO_ROW.check(format_yolo_row)

# %% [markdown]
# ### The YOLO directory structure
#
# Only the file name connects a label file to its image: the labels of `images/train/coffee.jpg` are in
# `labels/train/coffee.txt`. An image without a label file is treated as having no objects, so a wrong name
# raises no error. A name can contain several dots. Its **suffix** starts at the *last* one.

# %%
correct_links = {"coffee.jpg": "coffee.txt", "board.v1.jpg": "board.v1.txt", "board.v2.JPEG": "board.v2.txt"}
truncated_links = {name: name.split(".")[0] + ".txt" for name in correct_links}
links = {"suffix replaced": correct_links, "truncated at the first dot": truncated_links}
show(
    figures.plot_file_links(links),
    alt="With the suffix replaced, three images have three label files. Truncated at the first dot, both "
    "boards have the label file board.txt.",
)

# %% [markdown]
# ### Exercise 4: Find the label file (easy, 3 minutes)
#
# Use the string method `rsplit`, which splits from the right, or the `Path` method `with_suffix`.


# %%
def get_label_name(image_name):
    """Return the name of the image's label file: "coffee.txt" for "coffee.jpg"."""
    raise NotImplementedError


exercises.LABEL_NAME.check(get_label_name)

# %% [markdown]
# ## A wrong layout raises no error
#
# Suppose that you normalize xyxy boxes, but forget to convert their layout. Every value is between 0 and 1,
# so the training program accepts the file, and reads the corners as a center and a size.

# %%
normalized_xyxy = spoon / [600, 400, 600, 400]
misread_box = boxes.cxcywh_to_xyxy(normalized_xyxy * [600, 400, 600, 400])
print("saved:", normalized_xyxy.round(4), " read as the box", misread_box)
panels = {"the intended box": (image, spoon), "the box used for training": (image, misread_box)}
show(
    figures.plot_boxed_image(panels),
    alt="On the left the box fits the spoon. On the right it is five times as large, centered on the spoon's "
    "top-left corner, and covers the cup.",
)

# %% [markdown]
# The network would learn that a cup is a spoon. To prevent this, **draw some labels from the files that you
# will train on**. `python run.py check DIRECTORY` draws them, and tests for this mistake and others.
#
# ## Converting between formats
#
# Four formats allow 4 × 3 = 12 conversions. The package needs only four readers and four writers, because it
# reads every format into one class, `LabelledImage`, which stores xyxy boxes in pixels.

# %%
show(
    figures.plot_format_conversion(["Pascal VOC", "COCO", "CreateML", "YOLO"]),
    alt="Four readers convert the four formats to LabelledImage, and four writers convert it to each format.",
)

# %% [markdown]
# A **round trip** tests a converter: write the labels, read them again, and compare. We pass four photos
# through all four formats. A dataset is divided into named **splits**: `train` for training, and `val` for
# measuring the result.

# %%
originals = photos.split("train")
dataset = AnnotatedDataset(photos.names, {"train": originals[:3], "val": originals[3:]})
with TemporaryDirectory() as temporary_directory:
    for format_name in ["voc", "coco", "createml", "yolo"]:
        directory = Path(temporary_directory, format_name)
        write_dataset(dataset, directory, format_name)
        dataset = read_dataset(directory)  # detects the format
        files = sorted(file.relative_to(directory).as_posix() for file in directory.rglob("*.*"))
        print(f"{format_name:9}", *(file for file in files if "coffee" in file or file.endswith(".json")))

# %%
converted = {photo.path.name: photo for photo in dataset.split("train") + dataset.split("val")}
for original in originals:
    copy = converted[original.path.name]
    is_close = abs(copy.boxes_xyxy - original.boxes_xyxy).max() < 0.01
    class_names = [dataset.names[class_id] for class_id in copy.class_ids]
    print(f"{original.path.name:14} within 0.01 px: {is_close} ", *class_names)

# %% [markdown]
# To convert your own dataset, run `python run.py convert SOURCE NEW --to yolo`.
#
# ## In other code
#
# **`xywh` has two meanings.** In YOLOv5 and Ultralytics it starts with the center. In COCO, torchvision and
# this course it starts with the top-left corner.
#
# | Here | YOLOv5 and Ultralytics | torchvision |
# |---|---|---|
# | cxcywh | `xywh` | `"cxcywh"` |
# | normalized cxcywh | `xywhn` | none: boxes are in pixels |
# | `xyxy_to_cxcywh(boxes)` | `xyxy2xywh(boxes)` | `box_convert(boxes, "xyxy", "cxcywh")` |
# | class id, from 0 | `cls`, from 0 | `labels`, where 0 usually means no object |
#
# torchvision reads VOC and COCO files with the classes `VOCDetection` and `CocoDetection`.
#
# ## Key points
#
# - The origin is at the top left. Boxes give x first, and array indices give y first.
# - To interpret a box, you need its layout (xyxy, xywh or cxcywh) and its unit (pixels or normalized).
# - VOC stores xyxy, COCO xywh and CreateML cxcywh. YOLO stores a class id and normalized cxcywh.
# - Convert once, when you read the files, and use one layout everywhere else.
# - Label mistakes seldom raise errors. Draw your labels before you train.
#
# ## Read more
#
# - [COCO's data format](https://cocodataset.org/#format-data), from its authors.
# - Albumentations' guide to
#   [bounding boxes](https://albumentations.ai/docs/3-basic-usage/bounding-boxes-augmentations/).
# - `yolo_edu/formats/` has a reader for each format, which handles the variations between labeling tools.
#
# Next: [02 · Letterbox](02_letterbox.ipynb).
