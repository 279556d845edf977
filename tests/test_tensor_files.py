import os
import pickle
import zipfile

import numpy as np
import pytest
from support import BF16, uniform

from pytest_ascendop import AscendError, to_format
from pytest_ascendop.model import TensorSpec
from pytest_ascendop.tensors.files import read_tensor

VALUES = uniform(0, 5, 7, dtype=BF16)


def read(folder, address, dtype="bfloat16", shape=(5, 7), **more):
    return read_tensor(address, TensorSpec("x", shape, dtype, **more), [folder], "inputs")


def test_bfloat16_survives_numpys_formats(tmp_path):
    VALUES.tofile(tmp_path / "x.bin")
    np.save(tmp_path / "x.npy", VALUES)
    np.save(tmp_path / "bits.npy", VALUES.view(np.uint16))
    np.save(tmp_path / "widened.npy", np.asfortranarray(VALUES.astype(">f4")))
    np.savez_compressed(tmp_path / "x.npz", x=VALUES, other=VALUES[::-1])
    for name in ("x.bin", "x.npy", "bits.npy", "widened.npy", "x.npz"):
        assert read(tmp_path, name).tobytes() == VALUES.tobytes(), name
    assert read(tmp_path, "x.npz#other").tobytes() == VALUES[::-1].tobytes()
    with pytest.raises(AscendError, match="did you mean 'other'"):
        read(tmp_path, "x.npz#otter")


def test_files_saved_by_torch_and_safetensors(tmp_path):
    torch = pytest.importorskip("torch")
    safetensors = pytest.importorskip("safetensors.torch")
    saved = torch.from_numpy(VALUES.astype(np.float32)).bfloat16()
    torch.save(saved, tmp_path / "lone.pt")
    torch.save(torch.cat([saved * 0, saved]).T.contiguous().T[5:], tmp_path / "view.pt")
    torch.save([saved * 0, saved], tmp_path / "list.pt")
    torch.save(
        {"step": 3, "x": torch.nn.Parameter(saved), "i": torch.arange(3, dtype=torch.int8)}, tmp_path / "dict.pt"
    )
    torch.save(torch.nn.Linear(7, 5).state_dict(), tmp_path / "state.pt")
    safetensors.save_file({"x": saved, "i": torch.arange(3, dtype=torch.int8)}, tmp_path / "x.safetensors")
    for name in ("lone.pt", "view.pt", "list.pt#1", "dict.pt", "x.safetensors"):
        assert read(tmp_path, name).tobytes() == VALUES.tobytes(), name
    for name in ("dict.pt#i", "x.safetensors#i"):
        assert read(tmp_path, name, "int8", (3,)).tolist() == [0, 1, 2]
    assert read(tmp_path, "state.pt#weight", "float32").shape == (5, 7)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_nothing_is_unpickled(project):
    np.save("x.npy", np.array([MakesAFolder()]), allow_pickle=True)
    project.write("old.pt", pickle.dumps(MakesAFolder()))
    with zipfile.ZipFile("x.pt", "w") as archive:
        archive.writestr("x/data.pkl", pickle.dumps(MakesAFolder(), 2))
    for name in ("x.npy", "old.pt", "x.pt"):
        with pytest.raises(AscendError, match="cannot be read"):
            read(project.root, name)
    assert not os.path.exists("unpickled")


def test_a_conversion_that_changes_values_is_refused(tmp_path):
    np.save(tmp_path / "x.npy", uniform(0, 5, 7, dtype=np.float32))
    with pytest.raises(AscendError, match="holds float32, but 'x' is declared bfloat16"):
        read(tmp_path, "x.npy")


@pytest.mark.parametrize(
    ("stored", "size", "fit"),
    [
        (VALUES.astype(np.float32), 140, "dtype float32"),
        (to_format(VALUES, "NZ"), 512, "format NZ"),
        (to_format(VALUES, "ND_ALIGN"), 160, "format ND_ALIGN"),
        (VALUES[:4], 56, "4 rows instead of 5"),
    ],
)
def test_a_wrong_size_says_what_would_fit(tmp_path, stored, size, fit):
    stored.tofile(tmp_path / "x.bin")
    with pytest.raises(AscendError, match=f"has {size} bytes; expected 70 .*{fit}"):
        read(tmp_path, "x.bin")
