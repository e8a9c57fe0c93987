"""YOLOv5n. The attribute names (`model`, `conv`, `bn`, `cv1`, `m`) are the keys of the official weights."""

import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

STRIDES = (8, 16, 32)  # of the detection levels P3, P4 and P5, in pixels per grid cell
ANCHORS_PIXELS = [[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]


class Conv(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel, stride, (kernel - 1) // 2, bias=False)
        self.bn = nn.BatchNorm2d(out_channels, eps=0.001, momentum=0.03)

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.silu(self.bn(self.conv(features)))


class Bottleneck(nn.Module):
    def __init__(self, channels: int, residual: bool = True) -> None:
        super().__init__()
        self.cv1, self.cv2, self.residual = Conv(channels, channels, 1), Conv(channels, channels, 3), residual

    def forward(self, features: Tensor) -> Tensor:
        output = self.cv2(self.cv1(features))
        return features + output if self.residual else output


class C3(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, repeats: int = 1, residual: bool = True) -> None:
        super().__init__()
        half = out_channels // 2
        self.cv1, self.cv2 = Conv(in_channels, half), Conv(in_channels, half)
        self.cv3 = Conv(2 * half, out_channels)
        self.m = nn.Sequential(*(Bottleneck(half, residual) for _ in range(repeats)))

    def forward(self, features: Tensor) -> Tensor:
        return self.cv3(torch.cat([self.m(self.cv1(features)), self.cv2(features)], dim=1))


class SPPF(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.cv1, self.cv2 = Conv(in_channels, in_channels // 2), Conv(2 * in_channels, out_channels)

    def forward(self, features: Tensor) -> Tensor:
        pyramid = [self.cv1(features)]
        for _ in range(3):
            pyramid.append(nn.functional.max_pool2d(pyramid[-1], 5, stride=1, padding=2))
        return self.cv2(torch.cat(pyramid, dim=1))


class Concat(nn.Module):
    def forward(self, feature_maps: list[Tensor]) -> Tensor:
        return torch.cat(feature_maps, dim=1)


class Detect(nn.Module):
    """The head. Maps each level's features to logits (batch, anchors, rows, columns, 5 + classes)."""

    def __init__(self, in_channels: list[int], class_count: int) -> None:
        super().__init__()
        self.anchors = nn.Buffer((torch.tensor(ANCHORS_PIXELS).T / torch.tensor(STRIDES)).T.reshape(3, 3, 2))
        self.m = nn.ModuleList(nn.Conv2d(channels, 3 * (5 + class_count), 1) for channels in in_channels)
        for index, stride in enumerate(STRIDES):
            bias = self.m.get_parameter(f"{index}.bias").detach().view(3, -1)
            bias[:, 4] += torch.tensor(8 / (640 / stride) ** 2).log()  # a prior: 8 objects in a 640 px image
            bias[:, 5:] += torch.tensor(0.6 / (class_count - 0.99999)).log()

    def forward(self, feature_maps: list[Tensor]) -> list[Tensor]:
        outputs = [conv(features) for conv, features in zip(self.m, feature_maps, strict=True)]
        return [output.unflatten(1, (3, -1)).permute(0, 1, 3, 4, 2) for output in outputs]


class YOLOv5(nn.Module):
    """Maps images (batch, 3, height, width) to the logits of P3, P4 and P5."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.model = nn.ModuleList([
            Conv(3, 16, 6, 2), Conv(16, 32, 3, 2), C3(32, 32), Conv(32, 64, 3, 2), C3(64, 64, 2),  # 0 to 4
            Conv(64, 128, 3, 2), C3(128, 128, 3), Conv(128, 256, 3, 2), C3(256, 256), SPPF(256, 256),  # to 9
            Conv(256, 128), nn.Upsample(scale_factor=2), Concat(), C3(256, 128, 1, False),  # 10 to 13
            Conv(128, 64), nn.Upsample(scale_factor=2), Concat(), C3(128, 64, 1, False),  # 14 to 17
            Conv(64, 64, 3, 2), Concat(), C3(128, 128, 1, False),  # 18 to 20
            Conv(128, 128, 3, 2), Concat(), C3(256, 256, 1, False), Detect([64, 128, 256], class_count),
        ])  # fmt: skip

    def forward(self, images: Tensor) -> list[Tensor]:
        m = self.model
        backbone3 = m[4](m[3](m[2](m[1](m[0](images)))))
        backbone4 = m[6](m[5](backbone3))
        lateral5 = m[10](m[9](m[8](m[7](backbone4))))  # the neck's top-down path starts here
        lateral4 = m[14](m[13](m[12]([m[11](lateral5), backbone4])))
        p3 = m[17](m[16]([m[15](lateral4), backbone3]))
        p4 = m[20](m[19]([m[18](p3), lateral4]))  # its bottom-up path
        p5 = m[23](m[22]([m[21](p4), lateral5]))
        return m[24]([p3, p4, p5])


def decode(levels: list[Tensor], anchors_cells: Tensor, strides: tuple[int, ...]) -> Tensor:
    """Decode logits to (batch, predictions, 5 + classes): cxcywh in pixels, then probabilities."""
    tables = []
    for logits, anchors, stride in zip(levels, anchors_cells, strides, strict=True):
        rows, columns = (torch.arange(count, device=logits.device) for count in logits.shape[2:4])
        cell_xy = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=-1)
        sigmoids = logits.sigmoid()
        center = (2 * sigmoids[..., :2] - 0.5 + cell_xy) * stride
        size = (2 * sigmoids[..., 2:4]) ** 2 * anchors.view(-1, 1, 1, 2) * stride
        tables.append(torch.cat([center, size, sigmoids[..., 4:]], dim=-1).flatten(1, 3))
    return torch.cat(tables, dim=1)


def export_onnx(model: nn.Module, path: Path, size: int, names: list[str]) -> None:
    """Trace `model`, which returns decoded rows, and store the class `names` as YOLOv5 does."""
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter is deprecated, but much faster
        options = {"input_names": ["images"], "output_names": ["output0"], "dynamo": False}
        torch.onnx.export(model.eval(), (torch.zeros(1, 3, size, size),), path, **options)  # type: ignore
    graph = onnx.load(path)
    onnx.helper.set_model_props(graph, {"stride": "32", "names": str(dict(enumerate(names)))})
    onnx.save(graph, path)
