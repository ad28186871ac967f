"""Writes one table of tensors here, in each of the forms of torch.save and as safetensors.

python tests/weights/pickled/make_files.py
"""

import zipfile
from collections import OrderedDict
from pathlib import Path
from unittest import mock

import torch
from safetensors.torch import save_file

HERE = Path(__file__).resolve().parent


def make_table() -> OrderedDict[str, torch.Tensor]:
    numbers = torch.arange(60.0) / 4 - 3
    matrix = numbers.view(6, 10)
    labelled = numbers[:2]
    labelled.label = "an attribute"
    table = OrderedDict(
        matrix=matrix,
        tied=matrix,
        transposed=matrix.t(),
        block=matrix[1:5, 2:7],
        sparse=matrix.t()[::3, 1::2],
        repeated=numbers[7:10].expand(4, 3),
        permuted=numbers.view(3, 4, 5).permute(2, 0, 1),
        scalar=numbers[59],
        empty=numbers[60:],
        half=matrix.half().t()[2:],
        brain=matrix.bfloat16()[:, 3],
        parameter=torch.nn.Parameter(numbers[5:9]),
        labelled=labelled,
        integers=torch.arange(3),
    )
    table._metadata = {"": {"version": 1}}
    return table


def rewrite_as_zip64(source: Path, target: Path) -> None:
    """With every size and offset in its 64-bit field, as beyond 4 GiB."""
    with (
        mock.patch("zipfile.ZIP64_LIMIT", 0),
        zipfile.ZipFile(source) as narrow,
        zipfile.ZipFile(target, "w") as wide,
    ):
        wide.comment = b"a comment"
        for name in narrow.namelist():
            wide.writestr(zipfile.ZipInfo(name), narrow.read(name))


def make_files(folder: Path) -> None:
    table = make_table()
    torch.save(table, folder / "zip.bin")
    torch.save(table, folder / "legacy.bin", _use_new_zipfile_serialization=False)
    torch.save(dict(table) | {"epoch": 1.5}, folder / "protocol-4.bin", pickle_protocol=4)
    torch.serialization.set_crc32_options(False)
    torch.save(table, folder / "no-crc.bin")
    torch.serialization.set_crc32_options(True)
    rewrite_as_zip64(folder / "zip.bin", folder / "zip64.bin")
    plain = {name: tensor.detach().contiguous().clone() for name, tensor in table.items()}
    save_file(plain, folder / "model.safetensors")


if __name__ == "__main__":
    make_files(HERE)
