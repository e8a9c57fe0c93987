"""Training and validation must run on CUDA and MPS. These tests check that without either device."""

import ast
import sys
from contextlib import nullcontext
from functools import cache, partial
from importlib.metadata import distribution

import pytest
import torch
import yaml
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from training_steps import prepare_step

from yolo_edu.course.project.reference import loss as project_loss
from yolo_edu.course.project.reference import model as project_model
from yolo_edu.course.project.reference import train as project_train
from yolo_edu.datasets.boards import COMPONENTS, component_board
from yolo_edu.model.checkpoint import build_inference_function
from yolo_edu.model.network import Yolo
from yolo_edu.structures import AnnotatedDataset
from yolo_edu.training.distributed import DistributedContext
from yolo_edu.training.recipes import load_recipe, override_recipe
from yolo_edu.training.run import build_components
from yolo_edu.training.step import train_step

aten = torch.ops.aten
META = torch.device("meta")
RECIPES = {
    "fast": ("fast", {"finest_only": False}),
    "fast-p3": ("fast", {"finest_only": True}),
    "classic": ("classic", {"imgsz": 64, "batch_size": 2}),
    "classic-options": (
        "classic",
        {
            "imgsz": 64,
            "batch_size": 2,
            "optimizer": "AdamW",
            "multi_scale": True,
            "fl_gamma": 1.5,
            "obj_pw": 2.0,
        },
    ),
}


def read_torch_file(relative_path):
    return distribution("torch").locate_file(relative_path).read_text(encoding="utf-8")


@cache
def load_operators_without_mps_kernel():
    """Operator names, such as "mode", that torch's native_functions.yaml does not dispatch on MPS."""
    text = read_torch_file("torchgen/packaged/ATen/native/native_functions.yaml")
    entries = {entry["func"].partition("(")[0]: entry for entry in yaml.load(text, yaml.CSafeLoader)}
    missing = set()
    for name, entry in entries.items():
        sources = entry, entries[entry.get("structured_delegate", name)]
        keys = {key for source in sources for keys in source.get("dispatch", {}) for key in keys.split(", ")}
        if "CPU" in keys and not any(key == "MPS" or key.startswith("Composite") for key in keys):
            missing.add(name)
    return missing


@cache
def load_unsupported_mps_dtypes():
    """Operator name to the dtypes that torch's tests list as unimplemented on MPS. None means all dtypes."""
    tree = ast.parse(read_torch_file("torch/testing/_internal/common_mps.py"))
    assignments = (node for node in ast.walk(tree) if isinstance(node, ast.AnnAssign))
    table = next(node.value for node in assignments if node.target.id == "UNIMPLEMENTED_XFAILLIST")
    listed = eval(ast.unparse(table), {"torch": torch})
    del listed["to"]  # listed for its float64 samples only
    listed["scatter_reduce"] = [torch.int64]  # `dtypesIfMPS` in common_methods_invocations.py: M1, macOS 14
    return {name.removeprefix("nn.functional.").replace(".", "_"): dtypes for name, dtypes in listed.items()}


def list_tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def assert_supported_on_mps(operator, inputs, outputs):
    qualified_name = operator.name().removeprefix("aten::")
    assert qualified_name not in load_operators_without_mps_kernel(), f"MPS has no kernel for {operator}"
    dtypes = {tensor.dtype for tensor in inputs + outputs}
    assert not dtypes & {torch.float64, torch.complex128}, f"MPS has no float64, used in {operator}"
    unsupported = load_unsupported_mps_dtypes().get(operator.overloadpacket.__name__.removesuffix("_"), [])
    assert unsupported is not None, f"MPS has no kernel for {operator}"
    assert not inputs or inputs[0].dtype not in unsupported, f"MPS has no {inputs[0].dtype} {operator}"


class MpsRestrictionMode(TorchDispatchMode):
    """Computes real values on the CPU, and rejects the operators and dtypes that MPS lacks."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if operator is not aten.lift_fresh.default:  # NumPy's float64 arrays are wrapped and cast on the CPU
            inputs = [] if operator is aten._to_copy.default else list_tensors(args, kwargs)
            assert_supported_on_mps(operator, inputs, list_tensors(result))
        return result


class MetaGpuMode(TorchDispatchMode):
    """Treats the meta device as MPS, and rejects CPU operands. Data-dependent results are placeholders."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = list_tensors(args, kwargs)
        if any(tensor.is_meta for tensor in inputs):
            if operator is aten._local_scalar_dense.default:
                return True if args[0].dtype == torch.bool else 1
            if operator is aten.nonzero.default:
                return torch.empty(2, args[0].ndim, dtype=torch.int64, device=META)
            if (
                operator in (aten.to.dtype_layout, aten._to_copy.default)
                and str(kwargs.get("device")) == "cpu"
            ):
                return torch.full(
                    args[0].shape, 0.25, dtype=kwargs.get("dtype") or args[0].dtype, device="cpu"
                )
            is_indexing = operator is aten.index.Tensor and args[0].is_meta  # a GPU accepts CPU indices
            if operator is not aten.copy_.default and not is_indexing:
                assert all(item.is_meta or item.ndim == 0 for item in inputs), f"CPU operand in {operator}"
        result = operator(*args, **kwargs)
        if any(tensor.is_meta for tensor in list_tensors(result)):
            assert_supported_on_mps(operator, [item for item in inputs if item.is_meta], list_tensors(result))
        return result


def train_and_predict(recipe_name, context):
    """Build a recipe on `context`, take one training step, and run the network as validation does."""
    boards = [component_board(seed, size_hw=(64, 96)) for seed in range(3)]
    dataset = AnnotatedDataset(COMPONENTS, {"train": boards[:2], "val": boards[2:]}, "all")
    base_name, settings = RECIPES[recipe_name]
    recipe = override_recipe(load_recipe(base_name), settings)
    components = build_components(dataset, recipe, context, Yolo)
    batch = prepare_step(components, 0, 0.3)
    batch = batch._replace(images=batch.images[:2], targets=batch.targets[batch.targets[:, 0] < 2])
    terms = train_step(
        components.network, batch.to(context.device), components.criterion, components.optimizer
    )
    assert components.network.head.m[0].weight.grad.device == context.device
    return terms, build_inference_function(components.model.network)(torch.zeros(1, 3, 64, 64).numpy())


def get_output_shape(recipe_name):
    """Three anchors at 8×8 grid cells, and for all three levels at 4×4 and 2×2 too."""
    return 1, 192 if recipe_name == "fast-p3" else 252, 5 + len(COMPONENTS)


@pytest.mark.parametrize("recipe_name", RECIPES)
def test_training_step_uses_only_mps_operators(recipe_name):
    with MpsRestrictionMode():
        terms, predictions = train_and_predict(recipe_name, DistributedContext())
    assert terms.box > 0 and terms.total.isfinite() and predictions.shape == get_output_shape(recipe_name)


@pytest.mark.parametrize("recipe_name", RECIPES)
def test_training_step_mixes_no_cpu_tensor_with_gpu_tensors(monkeypatch, recipe_name):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # both reject the meta device
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda _: None)
    with MetaGpuMode():
        terms, predictions = train_and_predict(recipe_name, DistributedContext(META))
    assert terms.total.is_meta and predictions.shape == get_output_shape(recipe_name)


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda values: values.double(), "float64"),
        (lambda values: values.long().scatter_reduce_(0, values.long(), values.long(), "amax"), "int64"),
        (lambda values: values.mode(), "no kernel"),
        (lambda values: torch.special.ndtri(values), "no kernel"),
    ],
)
def test_mps_mode_rejects_unsupported_operations(operation, message):
    with pytest.raises(AssertionError, match=message), MpsRestrictionMode():
        operation(torch.zeros(2))


def test_meta_mode_rejects_cpu_operands():
    with pytest.raises(AssertionError, match="CPU operand"), MetaGpuMode():
        torch.zeros(2, device=META) + torch.arange(2)


@pytest.mark.parametrize(("mode", "device"), [(MpsRestrictionMode, "cpu"), (MetaGpuMode, "meta")])
def test_project_trains_on_a_gpu(mode, device):
    model = project_model.YOLOv5(2).to(device)
    criterion = partial(project_loss.compute_loss, anchors_cells=model.model[24].anchors)
    batch = torch.zeros(2, 3, 64, 64), torch.tensor([[0, 1, 0.4, 0.4, 0.3, 0.3]])
    with mode():
        batch = project_train.Batch(*(tensor.to(device) for tensor in batch))
        terms = project_train.training_step(model, batch, criterion, project_train.Muon(model))
    assert terms.total.device.type == device
