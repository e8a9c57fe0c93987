"""`yolo-edu eval`: the mAP of one or more models on a dataset, and what limits it."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from yolo_edu.cli.options import AsJson, Device, Overwrite, Provider, Scale
from yolo_edu.utils.errors import InputError


def run_eval(
    models: Annotated[
        list[Path],
        Argument(
            metavar="MODEL...", help="A .pt, .onnx or .pt2 file, or a run directory. Several are compared."
        ),
    ],
    data: Annotated[Path, Argument(help="A dataset: its directory, data.yaml or annotation file.")],
    split: Annotated[Literal["train", "val", "test"], Option(help="The split to evaluate on.")] = "val",
    out: Annotated[Path | None, Option(help="The HTML report. Default: runs/eval-N/report.html.")] = None,
    no_page: Annotated[bool, Option("--no-page", help="Write no HTML report.")] = False,
    provider: Provider = "cpu",
    device: Device = None,
    scale: Scale = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Measure a model's precision, recall and mAP, and write an HTML report of its errors.

    If DATA has no splits, all images that the model was not trained on are scored.

    \b
    Examples:
      yolo-edu eval runs/train-1/best.pt my-photos
      yolo-edu eval runs/train-1 runs/train-2 my-photos
      yolo-edu eval pcb.onnx datasets/deeppcb --split test --json --no-page
    """
    from yolo_edu.plots.page import create_page_path, validate_page_path
    from yolo_edu.reporting import evaluate
    from yolo_edu.reporting.report import HTML_SIGNATURE

    if out and no_page:
        raise InputError("--out cannot be combined with --no-page. Omit one of them.")
    if out:
        validate_page_path(out, HTML_SIGNATURE, overwrite=overwrite)
    report = evaluate(models, data, split=split, provider=provider, device=device, scale=scale)
    if not as_json:
        print(report, flush=True)
    if not no_page:
        out = report.save(out or create_page_path("eval", [data]), overwrite=overwrite)
    if as_json:
        print(json.dumps(report.as_dict() | {"page": out and str(out)}))
    elif out:
        print(f"Open {out} in a browser to see the worst images and the likely label errors.")
