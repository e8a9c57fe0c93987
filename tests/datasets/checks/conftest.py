import pytest
from synthetic_data import make_clean_dataset

from yolo_edu.formats import write_dataset


@pytest.fixture
def data_directory(tmp_path):
    write_dataset(make_clean_dataset(), tmp_path / "data")
    return tmp_path / "data"
