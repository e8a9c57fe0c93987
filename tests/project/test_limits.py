"""Every limit in docs/formats.md, through the real commands, with a memory limit and a timeout."""

import json
import os
import struct
import sys
import zlib
from zipfile import ZipFile

import PIL.Image
import pytest
from formats.samples import IMAGE, NUT, NUT_ROW, create_files, encode_image, make_coco, make_voc

import yolo_edu.images  # noqa: F401 (it registers HEIC with Pillow)

MB, GB = 2**20, 2**30
TIMEOUT_SECONDS = 60  # guards against a hang


@pytest.fixture
def run_limited(run_command):
    """Run a command in 1 GB. Only Linux enforces that."""

    def limit_memory():
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (GB, GB))

    options = {"preexec_fn": limit_memory} if sys.platform == "linux" else {}
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # each core would reserve memory
    return lambda *arguments, status=0: run_command(
        *arguments, status=status, timeout=TIMEOUT_SECONDS, env=one_thread, **options
    )


@pytest.fixture
def run_convert(run_limited, tmp_path):
    """Return a function that converts an image and `files`, and returns stdout and stderr."""

    def run(files, status=1, lengths=()):
        directory = create_files(tmp_path / "in", {"a.jpg": IMAGE} | files)
        for name, length in lengths:
            extend_file(directory / name, length)
        process = run_limited("convert", directory, tmp_path / "out", "--to", "coco", status=status)
        assert (tmp_path / "out").exists() == (status == 0)
        return process.stdout + process.stderr

    return run


def extend_file(path, size):
    """Extend `path` to `size` bytes as a sparse file, which uses no disk space."""
    if size > GB and sys.platform == "win32":
        pytest.skip("Windows would write every byte")
    os.truncate(path, size)


def encode_with_declared_size(format, width, height):
    """Return a small image file whose header declares `width` and `height`."""
    content = encode_image(PIL.Image.new("RGB", (192, 128)), format)
    if format == "PPM":
        return content.replace(b"192 128", b"%d %d" % (width, height))
    if format == "TIFF":  # a tag's number, type, count and value
        for tag, old, new in ((256, 192, width), (257, 128, height)):
            content = content.replace(*(struct.pack("<HHII", tag, 4, 1, side) for side in (old, new)))
        return content
    layouts = {"JPEG": ">HH", "GIF": "<HH", "WEBP": "<HH", "BMP": "<II"}
    order = -1 if format in ("JPEG", "JPEG2000") else 1  # these two give the height first
    sizes = (192, 128)[::order], (width, height)[::order]
    content = content.replace(*(struct.pack(layouts.get(format, ">II"), *size) for size in sizes))
    if format == "PNG":
        return content[:29] + zlib.crc32(content[12:29]).to_bytes(4) + content[33:]
    return content


@pytest.mark.parametrize(
    "format", ["JPEG", "PNG", "BMP", "GIF", "PPM", "HEIF", "AVIF", "JPEG2000", "TIFF", "WEBP"]
)
def test_too_many_declared_pixels_are_rejected(run_convert, format):
    output = run_convert({"a.jpg": encode_with_declared_size(format, 15_812, 15_812), "a.txt": NUT_ROW})
    assert "a.jpg is larger than the limit of 250 megapixels" in output


def test_200_megapixels_are_accepted_without_warning(run_convert):
    files = {
        "a.jpg": encode_with_declared_size("JPEG", 16_320, 12_240),
        "a.txt": NUT_ROW,
        "classes.txt": "nut",
    }
    [output] = run_convert(files, status=0).splitlines()
    assert "1 boxes" in output


@pytest.mark.parametrize(
    ("files", "size", "limit"),
    [
        ({"a.txt": NUT_ROW}, 16 * MB, "16 MB"),
        ({"a.xml": make_voc(NUT)}, 16 * MB, "16 MB"),
        ({"classes.txt": "nut", "a.txt": NUT_ROW}, 16 * MB, "16 MB"),
        ({"data.yaml": "names: [nut]", "a.txt": NUT_ROW}, MB, "1 MB"),
        ({"all.json": make_coco({"a.jpg": [NUT]})}, 2 * GB, "2 GB"),
        ({"train.txt": "a.jpg", "a.txt": NUT_ROW}, 2 * GB, "2 GB"),
        ({"a.jpg": encode_image(format="WEBP"), "a.txt": NUT_ROW}, 2 * GB, "2 GB"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_file_one_byte_over_the_limit_is_rejected(run_convert, files, size, limit):
    name = next(iter(files))
    output = run_convert(files, lengths=[(name, size + 1)])
    assert name in output and f"limit of {limit}" in output


def make_nested_xml(levels):
    return make_voc(NUT).replace("<filename>", "<a>" * (levels - 1) + "</a>" * (levels - 1) + "<filename>")


def make_nested_json(levels):
    return json.dumps(make_coco({"a.jpg": [NUT]}))[:-1] + f', "info": {"[" * levels}{"]" * levels}}}'


def make_data_yaml(extra_text):
    return {"data.yaml": f"names: [nut]\n{extra_text}", "a.txt": NUT_ROW}


def make_alias_chain(levels, factor):
    """YAML in which each list is `factor` aliases of the one before. The first has 100,000 items."""
    lists = [f"k{level}: &k{level} [{f'*k{level - 1},' * factor}]" for level in range(1, levels + 1)]
    return "\n".join([f"k0: &k0 [{'images,' * 100_000}]", *lists])


ENTITIES = "".join(f'<!ENTITY e{level} "{f"&e{level - 1};" * 10}">' for level in range(1, 10))
OVER_LIMIT_CASES = {
    "256 levels": {"a.xml": make_nested_xml(257)},
    "entit": {
        "a.xml": f'<!DOCTYPE annotation [<!ENTITY e0 "ha">{ENTITIES}]>' + make_voc(("&e9;", 1, 1, 9, 9))
    },
    "thousands of levels": {"all.json": make_nested_json(10**6)},
    "20 levels": make_data_yaml(f"more: {'[' * 20}{']' * 20}"),
    "levels of nesting": make_data_yaml(f"more: {'[' * 10**6}"),
    "20 aliases": make_data_yaml(make_alias_chain(7, 3)),
    "a list of paths": make_data_yaml(make_alias_chain(6, 3) + "\ntrain: *k6"),
    "classes with no names (0 to 9999)": {"a.txt": "10000 0.5 0.5 0.1 0.1"},
}
WITHIN_LIMIT_CASES = {
    "XML nesting": ({"a.xml": make_nested_xml(256)}, "1 boxes"),
    "JSON nesting": ({"all.json": make_nested_json(500)}, "1 boxes"),
    "YAML nesting": (make_data_yaml(f"more: {'[' * 19}{']' * 19}"), "1 boxes"),
    "YAML aliases": (make_data_yaml(make_alias_chain(10, 2)), "1 boxes"),
    "unnamed classes": ({"a.txt": "9999 0.5 0.5 0.1 0.1"}, "10000 classes"),
    "named classes": (
        {"data.yaml": "names:" + "".join(f"\n  {n}: class {n}" for n in range(22_000)), "a.txt": NUT_ROW},
        "22000 classes",
    ),
    "many boxes": ({"a.xml": make_voc(*[NUT] * 20_000)}, "20,000 boxes"),
}


@pytest.mark.parametrize("message", OVER_LIMIT_CASES)
def test_input_over_a_limit_is_rejected(run_convert, message):
    assert message in run_convert(OVER_LIMIT_CASES[message])


@pytest.mark.parametrize("case", WITHIN_LIMIT_CASES)
def test_input_within_a_limit_is_accepted(run_convert, case):
    files, message = WITHIN_LIMIT_CASES[case]
    assert message in run_convert(files, status=0)


def test_oversized_checkpoint_archive_is_rejected(run_limited, tmp_path):
    with ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", b"")
        archive.infolist()[0].file_size = 4 * GB + 1
    create_files(tmp_path, {"a.jpg": IMAGE})
    process = run_limited(
        "detect", tmp_path / "model.pt", tmp_path / "a.jpg", "--out", tmp_path / "out", status=1
    )
    assert "exceeds the limit of 4 GB" in process.stderr


def test_onnx_file_one_byte_over_the_limit_is_rejected(run_limited, tmp_path):
    create_files(tmp_path, {"a.jpg": IMAGE, "model.onnx": ""})
    extend_file(tmp_path / "model.onnx", 2 * GB + 1)
    assert (
        "limit of 2 GB" in run_limited("detect", tmp_path / "model.onnx", tmp_path / "a.jpg", status=1).stderr
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_out_of_memory_is_reported_without_traceback(run_convert):
    assert "memory is full" in run_convert({"all.json": "{}"}, lengths=[("all.json", 3 * GB // 2)])
