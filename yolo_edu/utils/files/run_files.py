"""The files that a run writes, and how to distinguish them from a user's files with the same names."""

import re
from pathlib import Path

SETTINGS_FILE_NAME, RESULTS_FILE_NAME, STEPS_FILE_NAME = "settings.yaml", "results.csv", "steps.csv"
INITIAL_WEIGHTS_FILE_NAME = "initial.pt"
PLOT_FILE_NAMES = (
    "label-counts.png", "label-centres.png", "label-sizes.png", "batch-first.png", "batch-last.png",
    "curves.png", "precision-recall.png", "confidence.png", "confusion-matrix.png", "worst-predictions.png",
)  # fmt: skip
EVENTS_SUFFIX = ".yolo-edu"  # distinguishes a run's TensorBoard files from other programs'
TRIALS_FILE_NAME, BEST_RECIPE_FILE_NAME = "trials.csv", "recipe.yaml"  # written by `evolve`

RECIPE_SIGNATURE = rb"recipe: (fast|classic)\s.*\nsave_period: "  # a handwritten recipe omits most settings
CHECKPOINT_SIGNATURE = rb"PK.*format_version"
PLOT_SIGNATURE = rb"\x89PNG.{33}IDAT\x78\x01"  # as `write_image` saves it: no metadata, zlib level 1

RECOVERED_SUFFIX = "(-recovered-[0-9a-f]{8})?"  # of the copy that is written when a file is locked

# A regular expression for the file's name, and one for its first bytes.
TRAINING_SIGNATURES = {
    rf"(best|last|resume|initial|round-\d+){RECOVERED_SUFFIX}\.pt": CHECKPOINT_SIGNATURE,
    rf"results{RECOVERED_SUFFIX}\.csv": rb"\W*step\W+seconds\W+box_loss\W+objectness_loss",
    rf"steps{RECOVERED_SUFFIX}\.csv": rb"\W*step\W+box_loss\W+objectness_loss",
    "|".join(map(re.escape, PLOT_FILE_NAMES)): PLOT_SIGNATURE,
    rf"events\.out\.tfevents\..*{re.escape(EVENTS_SUFFIX)}": rb"",
    re.escape(SETTINGS_FILE_NAME): RECIPE_SIGNATURE,
}
EVOLVE_SIGNATURES = {
    re.escape(BEST_RECIPE_FILE_NAME): RECIPE_SIGNATURE,
    re.escape(TRIALS_FILE_NAME): rb"\W*trial\W+fitness\W+lr0",
}


def find_training_files(directory: Path) -> list[Path]:
    """Return the files that `train` wrote in `directory`. Without its settings.yaml, there are none."""
    paths = match_signatures(directory, TRAINING_SIGNATURES)
    if directory / SETTINGS_FILE_NAME not in paths:
        return []
    has_plots = (
        directory / RESULTS_FILE_NAME in paths
        and b"\nnoplots: false" in (directory / SETTINGS_FILE_NAME).read_bytes()
    )
    return [path for path in paths if has_plots or path.name not in PLOT_FILE_NAMES]


def find_evolve_files(directory: Path) -> list[Path]:
    """Return the files that `evolve` wrote in `directory`. Without its trials.csv, there are none."""
    paths = match_signatures(directory, EVOLVE_SIGNATURES)
    return paths if directory / TRIALS_FILE_NAME in paths else []


def match_signatures(directory: Path, signatures: dict[str, bytes]) -> list[Path]:
    """Return the files in `directory` whose name and contents both match, in the order of `signatures`."""
    matches, paths = [], sorted(directory.iterdir())
    for name_pattern, signature in signatures.items():
        for path in paths:
            if re.fullmatch(name_pattern, path.name) and path.is_file(follow_symlinks=False):
                with path.open("rb") as file:
                    if re.match(signature, file.read(16_384), re.DOTALL):
                        matches.append(path)
    return matches
