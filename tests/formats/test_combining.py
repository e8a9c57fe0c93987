import pytest
from formats.samples import BOLT, IMAGE, NUT, NUT_ROW, collect_boxes, create_files, make_coco, make_voc

from yolo_edu.datasets.boards import generate_boards
from yolo_edu.formats import convert_dataset, read_dataset, write_dataset
from yolo_edu.utils.errors import InputError

WASHER = ("washer", *NUT[1:])
FILES = {
    "voc/a.jpg": IMAGE,
    "voc/a.xml": make_voc(NUT),
    "voc2/JPEGImages/b.jpg": IMAGE,
    "voc2/Annotations/b.xml": make_voc(BOLT, filename="b.jpg"),
    "coco/c.jpg": IMAGE,
    "coco/result.json": make_coco({"c.jpg": [BOLT]}),
    "yolo/d.jpg": IMAGE,
    "yolo/d.txt": NUT_ROW,
    "yolo/classes.txt": "washer\n",
    "plain/images/e.jpg": IMAGE,
    "plain/labels/e.txt": NUT_ROW,
}
EXPECTED = {"train/a": [NUT], "train/b": [BOLT], "train/c": [BOLT], "train/d": [WASHER]}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return create_files(tmp_path, FILES)


def test_list_combines_formats_by_class_name(root):
    dataset = read_dataset(["voc", read_dataset("voc2"), root / "coco", "yolo", "voc"])
    assert dataset.names == ["nut", "bolt", "washer"]
    assert collect_boxes(dataset) == EXPECTED and len(dataset.splits["train"]) == 4


@pytest.mark.parametrize("source", [".", "data.yaml"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("train: [voc, voc2]", {"train/a": [NUT], "train/b": [BOLT]}),
        ("train: [voc, voc2, coco/result.json, yolo]", EXPECTED),
        ("train: voc\nval: coco\ntest: yolo", {"train/a": [NUT], "val/c": [BOLT], "test/d": [WASHER]}),
        ("train: voc\nval: voc", {"train/a": [NUT]}),
        ("train: [voc2, plain/images]\nnames: [washer]", {"train/b": [BOLT], "train/e": [WASHER]}),
    ],
)
def test_data_yaml_lists_any_format(root, source, text, expected):
    create_files(root, {"data.yaml": text})
    dataset = read_dataset(source)
    assert collect_boxes(dataset) == expected and not dataset.findings


def test_yolo_directories_with_different_class_lists(root):
    files = {"other/f.jpg": IMAGE, "other/f.txt": NUT_ROW, "other/classes.txt": "nut"}
    create_files(root, files | {"data.yaml": "train: [yolo, other]\nnames: [nut, washer]"})
    assert collect_boxes(read_dataset("data.yaml")) == {"train/d": [WASHER], "train/f": [NUT]}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(["nut"], ["Nut"], ["nut"]), (["nut", "Nut"], ["Nut"], ["nut", "Nut"]), (["k"], ["K"], ["k", "K"])],
)
def test_case_is_ignored_between_datasets(root, first, second, expected):
    create_files(root, {"yolo/classes.txt": "\n".join(first), "plain/classes.txt": "\n".join(second)})
    dataset = read_dataset(["yolo", "plain"])
    assert dataset.names == expected and collect_boxes(dataset)["train/e"][0][0] == expected[-1]
    assert len(dataset.findings) == (len(expected) == 1)


def test_flips_are_settable_and_combine_to_the_strictest(root):
    create_files(root, {"voc/data.yaml": "flips: all", "voc2/data.yaml": "train: .\nflips: horizontal"})
    assert [read_dataset(source).flips for source in ("voc", "voc2", ["voc", "voc2"], ["voc", "coco"])] == [
        *("all", "horizontal", "horizontal", "none")
    ]
    convert_dataset(["voc", "coco"], "out", "coco", flips="all")
    assert read_dataset("out").flips == "all"
    with pytest.raises(InputError, match="`flips` must be one of"):
        read_dataset("voc", flips="vertical")


@pytest.mark.parametrize("format", ["voc", "yolo", "coco", "createml"])
def test_equal_file_names_keep_their_boxes(root, format):
    create_files(root, {"other/a.jpg": IMAGE, "other/a.xml": make_voc(BOLT)})
    convert_dataset(["voc", "other"], "out", format)
    assert collect_boxes(read_dataset("out")) == {"train/a": [NUT], "train/a-2": [BOLT]}


def test_splits_are_kept_and_validation_covers_every_dataset(root):
    write_dataset(generate_boards(10), "split", "voc")
    unsplit = generate_boards(10, seed=1)
    unsplit.splits = {"train": unsplit.splits["train"]}
    write_dataset(unsplit, "unsplit", "createml")
    create_files(root, {"both.yaml": "train: [split, unsplit]"})
    for source in (["split", "unsplit"], "both.yaml"):
        paths = {
            split: [image.path for image in images] for split, images in read_dataset(source).splits.items()
        }
        directories = {split: {path.relative_to(root).parts[0] for path in paths[split]} for split in paths}
        assert directories == {"train": {"split", "unsplit"}, "val": {"split", "unsplit"}, "test": {"split"}}
        assert sum(map(len, paths.values())) == len(set().union(*paths.values())) == 18
        (val,) = read_dataset(source, splits=["val"]).splits.values()
        assert [image.path for image in val] == paths["val"]


@pytest.mark.parametrize(
    ("source", "files", "message"),
    [
        ([], {}, "Expected a dataset"),
        (["voc", "plain"], {}, "combined by class name.*plain.*no names"),
        (["coco", "coco/b.json"], {}, "does not exist"),
        (["coco/result.json", "coco/b.json"], {"coco/b.json": make_coco({"c.jpg": [NUT]})}, "Two datasets"),
        ("data.yaml", {"data.yaml": "train: [voc, vco]"}, "there is no 'vco'"),
        ("data.yaml", {"data.yaml": "train: [voc, data.yaml]"}, "lists itself"),
    ],
)
def test_invalid_combination_is_rejected(root, source, files, message):
    create_files(root, files)
    with pytest.raises(InputError, match=message):
        read_dataset(source)
