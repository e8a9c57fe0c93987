"""Each reader must accept a valid file, and raise nothing but `InputError` for corrupt copies of it.

YOLO_EDU_FUZZ=10 generates ten times as many copies.
"""

import json
import os
import random
import re
import shutil
from contextlib import nullcontext, suppress
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from formats.samples import JPEG, create_files
from formats.test_tool_exports import NUT_EXPORTS
from paths import TESTS

from yolo_edu.formats import read_dataset
from yolo_edu.images import read_header, read_image, write_image
from yolo_edu.load import load_detector
from yolo_edu.model.checkpoint import load_model
from yolo_edu.model.description import describe
from yolo_edu.model.network import Yolo, validate_network
from yolo_edu.training.recipes import apply_yolov5_file, dump_recipe, load_recipe
from yolo_edu.utils.errors import InputError

STORED_DIRECTORY = TESTS / "stored" / "format-1"
LABEL_CASES = json.loads((TESTS / "formats" / "expected.json").read_bytes())
MUTATION_COUNT = 25 * int(os.environ.get("YOLO_EDU_FUZZ", 1))
TOKEN_PATTERNS = [rb"[\w.-]+", rb"[\d.]+", rb'"[^"]*"|\[[^][]*]', rb".*\n", rb"(?s)."]
REPLACEMENT_TOKENS = [
    *b"0 -1 1e999 -1e999 nan 1e-320 99999999999999999999999 0.5 true null [] {} [[1]]".split(),
    *b"'' \"\" .. / &a *a".split(),
    *[b"", b" ", b"\n", b"\0", b"\xff", b":", b"- ", b"<", b"&#0;", b'"\\ud800"', "电".encode(), b"x" * 300],
]
IMAGE = np.zeros((40, 50, 3), np.uint8)


def mutate_tokens(contents, mutation_count=MUTATION_COUNT):
    """Yield seeded copies with a token, line or byte removed, repeated or replaced. Some are truncated."""
    generator = random.Random(len(contents))
    for _ in range(mutation_count):
        mutated = contents
        for _ in range(generator.choice([1, 1, 2])):
            if not (matches := [*re.finditer(generator.choice(TOKEN_PATTERNS), mutated)]):
                continue
            start, end = generator.choice(matches).span()
            token = generator.choice([*REPLACEMENT_TOKENS, mutated[start:end] * 2, generator.randbytes(1)])
            mutated = mutated[:start] + token + (mutated[end:] if generator.random() < 0.95 else b"")
        yield mutated


def flip_bits(contents):
    """Yield seeded copies with one bit inverted."""
    generator = random.Random(0)
    for _ in range(MUTATION_COUNT):
        mutated = bytearray(contents)
        mutated[generator.randrange(len(mutated))] ^= 1 << generator.randrange(8)
        yield bytes(mutated)


def fuzz_file(path, load_file, mutate=mutate_tokens, *, is_valid=True):
    """Check that `load_file` accepts `path` if it `is_valid`, and raises only `InputError` for mutations."""
    with nullcontext() if is_valid else pytest.raises(InputError):
        load_file(path)
    original = path.read_bytes()
    for mutated in mutate(original):
        path.write_bytes(mutated)
        try:
            with suppress(InputError):
                load_file(path)
        except Exception as error:
            changed_lines = set(mutated.splitlines()) - set(original.splitlines())
            error.add_note(f"Changed lines of {path.name}: {str(changed_lines)[:400]}")
            raise
    path.write_bytes(original)


def check_dataset_ranges(directory):
    dataset = read_dataset(directory)
    images = [image for images in dataset.splits.values() for image in images]
    assert images
    for image in images:
        assert np.isfinite(image.boxes_xyxy).all() and (image.boxes_xyxy >= 0).all()
        assert all(0 <= class_id < len(dataset.names) for class_id in image.class_ids)


def test_fuzzing_fails_for_reader_that_rejects_everything(tmp_path):
    def reject_file(path):
        raise InputError(f"{path} is invalid.")

    with pytest.raises(InputError):
        fuzz_file(create_files(tmp_path, {"a.txt": "0"}) / "a.txt", reject_file)


@pytest.mark.parametrize("case", LABEL_CASES)
def test_fuzz_label_files(tmp_path, case):
    directory = shutil.copytree(TESTS / "formats" / "cases" / case, tmp_path / "case")
    paths = [
        path for path in sorted(directory.rglob("*")) if path.suffix in (".txt", ".xml", ".json", ".yaml")
    ]
    assert paths
    for path in paths:
        fuzz_file(
            path, lambda _: check_dataset_ranges(directory), is_valid=not LABEL_CASES[case]["may_refuse"]
        )


@pytest.mark.parametrize("files", NUT_EXPORTS.values(), ids=NUT_EXPORTS)
def test_fuzz_tool_exports(tmp_path, files):
    create_files(tmp_path, files | {"a.jpg": JPEG})
    fuzz_file(tmp_path / next(iter(files)), lambda _: check_dataset_ranges(tmp_path))


@pytest.mark.parametrize("name", ["fast", "classic"])
def test_fuzz_recipes(tmp_path, name):
    (path := tmp_path / "recipe.yaml").write_text(dump_recipe(load_recipe(name)), encoding="utf-8")
    fuzz_file(path, load_recipe)


@pytest.mark.parametrize("name", ["hyp.yaml", "opt.yaml"])
def test_fuzz_yolov5_settings(tmp_path, name):
    directory = shutil.copytree(TESTS / "reference", tmp_path / "reference")
    fuzz_file(directory / name, lambda path: apply_yolov5_file(load_recipe("classic"), path))


def test_fuzz_model_config(tmp_path):
    def run_model(path):
        assert validate_network(Yolo(describe(path))).predict(torch.zeros(1, 3, 256, 256)).ndim == 3

    config = load_model(STORED_DIRECTORY / "model.pt").network.description
    (path := tmp_path / "model.yaml").write_bytes(msgspec.yaml.encode(config))
    fuzz_file(path, run_model)


def test_padding_that_shifts_the_grid_is_rejected():
    validate_network(Yolo(config := describe("n")))
    config.backbone[0].arguments[3] = 3
    with pytest.raises(InputError, match=r"do not fit together|padding"):
        validate_network(Yolo(config))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".bmp"])
def test_fuzz_images(tmp_path, suffix):
    write_image(path := tmp_path / f"a{suffix}", IMAGE[:4, :5])
    fuzz_file(path, lambda path: (read_header(path), read_image(path)), flip_bits)


def test_bit_flip_in_checkpoint_never_changes_loaded_weights(tmp_path):
    expected = load_model(STORED_DIRECTORY / "model.pt").network.state_dict()

    def compare_weights(path):
        torch.testing.assert_close(load_model(path).network.state_dict(), expected, rtol=0, atol=0)

    fuzz_file(Path(shutil.copy(STORED_DIRECTORY / "model.pt", tmp_path)), compare_weights, flip_bits)


def test_fuzz_checkpoint_metadata(tmp_path):
    metadata = torch.load(STORED_DIRECTORY / "model.pt")
    weights, path = metadata.pop("weights"), tmp_path / "model.pt"

    def run_model():
        assert load_model(path).detector().find(IMAGE).boxes_xyxy.shape[1] == 4

    original = json.dumps(metadata).encode()
    torch.save({"weights": weights} | json.loads(original), path)
    run_model()
    for mutated in mutate_tokens(original, 4 * MUTATION_COUNT):
        try:
            torch.save({"weights": weights} | json.loads(mutated), path)
        except ValueError, TypeError:  # no longer a JSON object
            continue
        with suppress(InputError):
            run_model()


def test_fuzz_onnx_file(tmp_path):
    path = Path(shutil.copy(STORED_DIRECTORY / "model.onnx", tmp_path))
    fuzz_file(path, lambda path: load_detector(path).find(IMAGE), flip_bits)
