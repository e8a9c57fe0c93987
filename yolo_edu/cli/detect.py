"""`yolo-edu detect`: inference on images, videos and cameras."""

import json
import re
import sys
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from yolo_edu.cli.options import Device, ModelFile, Overwrite, Provider, Scale
from yolo_edu.utils.errors import InputError


class OutputFormat(StrEnum):
    pictures = "pictures"
    video = "video"
    yolo = "yolo"
    coco = "coco"


def run_detect(
    model: ModelFile,
    source: Annotated[Path, Argument(help="An image, a directory of images, a video, or a camera index.")],
    conf: Annotated[
        float | None,
        Option(min=0, max=1, help="The confidence threshold. Default: the model's own, or 0.25."),
    ] = None,
    iou: Annotated[float, Option(min=0, max=1, help="The IoU threshold of NMS.")] = 0.45,
    classes: Annotated[
        list[str] | None, Option(metavar="NAME", help="Keep only this class. May be repeated.")
    ] = None,
    max_detections: Annotated[
        int | None, Option(min=1, help="Keep at most this many boxes per image.")
    ] = None,
    scale: Scale = None,
    save: Annotated[
        list[OutputFormat] | None,
        Option(help="What to save. May be repeated. Default: pictures, or a video."),
    ] = None,
    out: Annotated[Path | None, Option(help="The output directory. Default: runs/detect-N.")] = None,
    ids_from: Annotated[Path | None, Option(help="A COCO file whose ids `--save coco` should use.")] = None,
    provider: Provider = "cpu",
    device: Device = None,
    overwrite: Overwrite = False,
    as_json: Annotated[bool, Option("--json", help="Save nothing; print a JSON line per image.")] = False,
) -> None:
    """Detect objects in images or video. Ctrl-C stops, and keeps the completed results.

    \b
    Examples:
      yolo-edu detect data/boards.pt board.jpg
      yolo-edu detect pcb.onnx photos --conf 0.5 --json
      yolo-edu detect pcb.onnx new-photos --save yolo --out pre-labelled
      yolo-edu detect pcb.onnx 0
    """
    from yolo_edu.inference.results import find_class_ids
    from yolo_edu.inference.sources import open_source
    from yolo_edu.load import load_detector
    from yolo_edu.outputs import open_writers
    from yolo_edu.utils.parallel import track_progress

    if as_json and (out or save or ids_from):
        raise InputError("--json saves nothing. Omit either --json, or --out and --save.")
    detector = load_detector(model, provider, device=device, scale=scale)
    find_class_ids(classes or [], detector.names)  # rejects an unknown name before any output is created
    is_camera = re.fullmatch("[0-9]{1,3}", str(source)) and not source.exists()
    frame_source = open_source(int(source.name) if is_camera else source)
    exit_code = 0

    def report_error(error: InputError) -> None:
        from tqdm import tqdm

        nonlocal exit_code
        tqdm.write(f"Error: {error}", sys.stderr)
        exit_code = 1

    results = detector.each(
        frame_source,
        confidence=conf,
        iou_threshold=iou,
        classes=classes or None,
        max_detections=max_detections,
        on_error=report_error,
    )
    if not sys.stdout.isatty():  # in a terminal, the lines themselves show the progress
        results = track_progress(results, frame_source.frame_count or 0, "Detecting")
    writers = open_writers(out, frame_source, detector.names, save or (), ids_from, overwrite=overwrite)
    try:
        with nullcontext((None, lambda _: None)) if as_json else writers as (out, write_result):
            for result in results:
                write_result(result)
                print(json.dumps(result.as_dict()) if as_json else result, flush=True)
    except KeyboardInterrupt:
        exit_code = 0 if frame_source.frame_count is None else 130  # Ctrl-C is how a camera stream ends
    except SystemExit as error:  # SIGTERM or SIGHUP
        exit_code = error.code if isinstance(error.code, int) else 1
    if out:
        print(f"Saved in {out}.")
    raise Exit(exit_code)
