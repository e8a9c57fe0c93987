"""The answers to lesson 16: each case's faulty pipeline, cause and hints."""

from yolo_edu.course.clinic import faulty_pipelines
from yolo_edu.course.clinic.case import DebuggingCase

WORKED_CASE = DebuggingCase(
    title="Wrong boxes despite a falling loss",
    difficulty="easy",
    minutes=5,
    hints=["The app's boxes are all wrong in the same way. Inspect the ground truth."],
    diagnostic_code='diagnostics.show_labels(faulty.dataset.split("train"))',
    pipeline_class=faulty_pipelines.FaultyPipeline0,
    cause="corners",
    explanation="Normalized xyxy coordinates are between 0 and 1, like cxcywh ones, so the files look valid.",
)

CASE_1 = DebuggingCase(
    title="The customer measures a low mAP",
    difficulty="easy",
    minutes=4,
    hints=[
        "The validation mAP equals the reference's, so inspect the stages after evaluation.",
        "Compare the detections of the two apps: their boxes, their scores and their class names.",
    ],
    diagnostic_code="print(faulty.dataset.names)\nprint(faulty.app.names)",
    pipeline_class=faulty_pipelines.FaultyPipeline1,
    cause="class-names",
    explanation="A network outputs class ids, and only the list that it was trained with says what they "
    "mean. This app has the same names in alphabetical order. Keep the names in the model's file, and read "
    "them from there.",
)

CASE_2 = DebuggingCase(
    title="The loss does not decrease",
    difficulty="easy",
    minutes=5,
    hints=[
        "The loss curves differ, so the fault is in one of the first three stages. Are the batches correct?",
        "Which tensors of `faulty.training.network` differ from a `build_network()`'s? What updates them?",
    ],
    diagnostic_code="for group in faulty.training.optimizer.param_groups:\n"
    '    print(sum(parameter.numel() for parameter in group["params"]), "parameters")',
    pipeline_class=faulty_pipelines.FaultyPipeline2,
    cause="optimiser",
    explanation="Three groups are built, and only one is passed. Every parameter gets a gradient, but an "
    "optimizer updates only those that it was given, and raises no error about the rest.",
)

CASE_3 = DebuggingCase(
    title="An unusually high validation mAP",
    difficulty="easy",
    minutes=4,
    hints=[
        "The loss and the deployed mAP equal the reference's. Which stage affects only validation?",
        "An mAP depends on a model and a set of images. The model is the same, so inspect the images.",
    ],
    diagnostic_code="print([problem.message for problem in check_dataset(faulty.dataset).problems])",
    pipeline_class=faulty_pipelines.FaultyPipeline3,
    cause="leak",
    explanation="The model was evaluated on its training images. The fix lowers the validation mAP and "
    "leaves the model unchanged: the number is now a valid estimate.",
)

CASE_4 = DebuggingCase(
    title="Many false positives after deployment",
    difficulty="easy",
    minutes=5,
    hints=[
        "Validation is normal, which leaves export and inference. Bisect: is the ONNX file itself correct?",
        "Give the file and the trained network one batch. If they agree, what does the app give the file?",
    ],
    diagnostic_code="pixels = faulty.test_tiles[0].read()[None]\n"
    "print(faulty.get_batch(0).images.max(), faulty.preprocess(pixels).max())",
    pipeline_class=faulty_pipelines.FaultyPipeline4,
    cause="pixel-range",
    explanation="The network was trained on values from 0 to 1, and receives values up to 255. The "
    "shape and the dtype are correct, and a runtime checks nothing else.",
)

CASE_5 = DebuggingCase(
    title="The loss stops decreasing early",
    difficulty="medium",
    minutes=6,
    hints=[
        "The loss curves differ, so inspect the first three stages in order.",
        "Draw the dataset's labels, and then a batch. Check every image of the batch.",
    ],
    diagnostic_code="diagnostics.show_batch(faulty.get_batch(0))",
    pipeline_class=faulty_pipelines.FaultyPipeline5,
    cause="image-index",
    explanation="Background images are skipped when the image indices are assigned, but stay in the batch. "
    "After the first of them, each target has the index of an earlier image. A dataset without "
    "background images would never show this fault.",
)

CASE_6 = DebuggingCase(
    title="A nonzero mAP, but no detections",
    difficulty="medium",
    minutes=6,
    hints=[
        "mAP depends on the order of the scores, but the app needs high scores. The model is undertrained.",
        "The loss curves resemble the reference's first few steps. What sets the size of a step?",
    ],
    diagnostic_code="diagnostics.show_lr_schedule(faulty.training.lr_multipliers)",
    pipeline_class=faulty_pipelines.FaultyPipeline6,
    cause="warm-up",
    explanation="A warm-up of at least 100 steps is harmless in a run of thousands. This one ends first, so "
    "it never reaches its base learning rate. Log the learning rate that the optimizer really uses.",
)

CASE_7 = DebuggingCase(
    title="The validation mAP has dropped",
    difficulty="medium",
    minutes=6,
    hints=[
        "The loss and the deployed mAP equal the reference's. Which stage affects only validation?",
        "If the validation images are correct, inspect the detections that the mAP is computed from.",
    ],
    diagnostic_code="results = faulty.validate(faulty.detector)\n"
    "scores = np.concatenate([detections.scores for detections, _ in results])\n"
    'print(len(scores), "detections; the lowest score is", scores.min())',
    pipeline_class=faulty_pipelines.FaultyPipeline7,
    cause="confidence-cut",
    explanation="mAP is the area under a curve that is traced by lowering the confidence threshold. If "
    "low-scoring boxes are discarded first, the curve stops at the recall reached so far. Precision looks "
    "better, and mAP can only fall.",
)

CASE_8 = DebuggingCase(
    title="Missed objects after export",
    difficulty="hard",
    minutes=8,
    hints=[
        "Give the file and the trained network one batch. If they disagree, compare "
        "`faulty.rebuilt_network` with `faulty.training.network`: first their tensors, and then what each "
        "layer computes.",
        "Equal tensors and different outputs mean different code. Find the first layer that differs, and "
        "look at its settings, such as `vars(layer.m[0])`.",
    ],
    diagnostic_code="images = faulty.get_batch(0).images\n"
    "print(diagnostics.compare_layer_outputs(faulty.training.network, faulty.rebuilt_network, images))\n"
    "print(faulty.training.network.model[13].m[0].residual, faulty.rebuilt_network.model[13].m[0].residual)",
    pipeline_class=faulty_pipelines.FaultyPipeline8,
    cause="residuals",
    explanation="The neck was trained without residual connections. An addition has no weights, so the "
    "shapes, the parameter count and `load_state_dict` all agree. Only the outputs differ.",
)

CASE_9 = DebuggingCase(
    title="A very low loss and a low mAP",
    difficulty="hard",
    minutes=8,
    hints=[
        "A loss can be low because its targets are easy. Which term is too low, and what are its targets?",
        "Count the positive samples with lesson 07's `build_targets` and the criterion's anchor boxes.",
    ],
    diagnostic_code="from yolo_edu.loss.matcher import build_targets\n"
    "for anchors, cells in zip(faulty.training.criterion.anchors_cells, (8, 4, 2)):\n"
    "    positives = build_targets(faulty.get_batch(0).targets, anchors, (cells, cells))\n"
    '    print(len(positives.class_id), "positives for the anchors", anchors.tolist())',
    pipeline_class=faulty_pipelines.FaultyPipeline9,
    cause="anchor-units",
    explanation="The criterion's anchor boxes are 8 to 32 times too large, so few pass the ratio test. The "
    "network learns a small factor that scales such an anchor box to the ground truth. Decoding applies that "
    "factor to the correct anchor box, so the result is an eighth as wide.",
)

CASE_10 = DebuggingCase(
    title="Slightly worse after export",
    difficulty="hard",
    minutes=8,
    hints=[
        "Give the file and the trained network one batch. If they disagree, compare "
        "`faulty.rebuilt_network` with `faulty.training.network`: first their tensors, and then what each "
        "layer computes.",
        "A `state_dict` holds more than parameters. Which kinds of tensor differ, and what changes those?",
    ],
    diagnostic_code="trained = faulty.training.network.state_dict()\n"
    "rebuilt = faulty.rebuilt_network.state_dict()\n"
    'print({name.split(".")[-1] for name in trained if not torch.equal(trained[name], rebuilt[name])})',
    pipeline_class=faulty_pipelines.FaultyPipeline10,
    cause="batch-norm",
    explanation="A new module is in training mode, where BatchNorm updates its running statistics on every "
    "pass, even under `no_grad`. Ten black images replaced a quarter of each statistic. The parity test "
    "passed, because it compares the file with the already modified network.",
)

CASES = (CASE_1, CASE_2, CASE_3, CASE_4, CASE_5, CASE_6, CASE_7, CASE_8, CASE_9, CASE_10)
