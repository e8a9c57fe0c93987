"""constraints.txt is consistent with pyproject.toml."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from yolo_edu.course.paths import ROOT


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lines = (
        line.split("#")[0].strip() for line in (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    )
    pins = [Requirement(line) for line in lines if line]
    for requirement in map(Requirement, project["dependencies"] + project["optional-dependencies"]["test"]):
        versions = [str(pin.specifier)[2:] for pin in pins if pin.name == canonicalize_name(requirement.name)]
        assert versions, f"{requirement.name} has no pin"
        assert all(version in requirement.specifier for version in versions)
    assert not {"torchvision", "opencv-python", "opencv-contrib-python"} & {pin.name for pin in pins}
