"""The split record: which images a model was trained and validated on, stored in its checkpoint and exports.

An image is 16 bytes of hashes, so the record holds no path, file name or pixels. The image is still
recognized after it is renamed, moved, relabelled, resized or re-encoded.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from yolo_edu.datasets.fingerprints import DECODE_SIZE, compute_fingerprint
from yolo_edu.datasets.origins import normalize_name
from yolo_edu.ops.thumbnails import read_thumbnail
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.parallel import parallel_map

SplitName = Literal["train", "val"]

# `pixels` hashes the pixel values exactly. `name` is too short to recover a name from. `perceptual` holds the
# signs of the 8×8 lowest frequencies, few of which change when the image is re-encoded.
ENTRY_DTYPE = np.dtype([("pixels", "V6"), ("name", "V2"), ("perceptual", "<u8")])
# Hamming distances between perceptual hashes. Unrelated images are about 32 bits apart.
SAME_IMAGE_BITS, SAME_SCENE_BITS = 4, 10


class Signature(NamedTuple):
    fingerprint: Floats  # for finding near-duplicates
    entry: bytes  # one ENTRY_DTYPE element


class SplitRecord(msgspec.Struct, frozen=True):
    """Concatenated entries. `train` includes the images that the initial weights were trained on."""

    train: bytes = b""
    val: bytes = b""

    def __post_init__(self) -> None:
        if len(self.train) % ENTRY_DTYPE.itemsize or len(self.val) % ENTRY_DTYPE.itemsize:
            sizes = f"{len(self.train)} and {len(self.val)}"
            raise ValueError(
                f"Expected multiples of {ENTRY_DTYPE.itemsize} bytes in train and val, got {sizes}"
            )

    @property
    def val_count(self) -> int:
        return len(self.val) // ENTRY_DTYPE.itemsize


def parse_record(text: str) -> SplitRecord:
    """Decode `Model.split_record`, which is "" if the model's images are unknown."""
    try:
        return msgspec.json.decode(text or "{}", type=SplitRecord)
    except msgspec.DecodeError as error:
        raise InputError(f"The model's split_record is corrupt: {error}. Copy the file again.") from error


def extend_record(text: str, train: Iterable[Signature], val: Iterable[Signature]) -> str:
    """Return the record of a run on `train` and `val`, whose initial weights have the record `text`."""
    inherited = np.frombuffer(parse_record(text).train, f"V{ENTRY_DTYPE.itemsize}").tolist()
    train_entries = sorted({*inherited, *(signature.entry for signature in train)})
    val_entries = sorted(signature.entry for signature in val)
    return msgspec.json.encode(SplitRecord(b"".join(train_entries), b"".join(val_entries))).decode()


def compute_signature(image: LabelledImage) -> Signature:
    """Compute the fingerprint and the hashes of `image`, decoding it once."""
    pixels = read_thumbnail(image, DECODE_SIZE)
    fingerprint = compute_fingerprint(pixels)
    pixel_hash = hashlib.sha256(pixels.tobytes()).digest()[:6]
    perceptual_hash = np.packbits(fingerprint[:8, :8] > 0).tobytes()
    return Signature(fingerprint, pixel_hash + hash_name(normalize_name(image.path))[:2] + perceptual_hash)


def compute_signatures(images: Sequence[LabelledImage]) -> dict[LabelledImage, Signature]:
    return dict(zip(images, parallel_map(compute_signature, images, "Hashing"), strict=True))


def hash_name(name: str) -> bytes:
    """Return a digest that, unlike `hash(name)`, is the same in every process."""
    return hashlib.sha256(name.encode()).digest()


def find_recorded_splits(
    text: str, signatures: Mapping[LabelledImage, Signature]
) -> dict[LabelledImage, SplitName]:
    """Return the split of each image that is in the record `text`. An image in both counts as train."""
    record = parse_record(text)
    entries = np.frombuffer(record.train + record.val, ENTRY_DTYPE)
    train_count = len(entries) - record.val_count
    index_by_pixels = {key: index for index, key in reversed(list(enumerate(entries["pixels"].tolist())))}
    splits: dict[LabelledImage, SplitName] = {}
    for image, signature in signatures.items():
        entry = np.frombuffer(signature.entry, ENTRY_DTYPE)[0]
        index = index_by_pixels.get(entry["pixels"].tobytes())
        if index is not None or (index := _find_reencoded(entry, entries)) is not None:
            splits[image] = "train" if index < train_count else "val"
    return splits


def _find_reencoded(entry: np.void, entries: NDArray[np.void]) -> int | None:
    """Return the index in `entries` of the same image with other pixel values.

    All images from a fixed camera have similar perceptual hashes, so among those the name must match too.
    """
    distances = np.bitwise_count(entries["perceptual"] ^ entry["perceptual"])
    similar_indices = np.flatnonzero(distances <= SAME_SCENE_BITS)
    if len(same_name := similar_indices[entries["name"][similar_indices] == entry["name"]]):
        return int(same_name[distances[same_name].argmin()])
    return (
        int(similar_indices[0])
        if len(similar_indices) == 1 and distances[similar_indices[0]] <= SAME_IMAGE_BITS
        else None
    )
