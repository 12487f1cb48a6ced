"""Formats that people keep data sets in and that tpugan does not read, each with the way out."""

from collections.abc import Iterable

from tpugan.errors import UserError

_AS_FILES = "Save the pictures as files, in a folder for each class, or a table of numbers as CSV."
_AS_ARRAYS = "Save the pictures as 16-bit PNG files, or as one .npy of shape [N, H, W] or [N, H, W, C]."
_FORMATS = {
    (".arrow", ".feather"): ("Arrow", "Save the data set as Parquet."),
    (".mdb",): ("LMDB", _AS_FILES),
    (".h5", ".hdf5"): ("HDF5", _AS_ARRAYS),
    (".mat",): ("MATLAB's format", _AS_ARRAYS),
    (".dcm",): ("DICOM", _AS_ARRAYS),
    (".nii", ".nii.gz"): ("NIfTI", _AS_ARRAYS),
    (".pkl", ".pickle", ".pt", ".pth"): ("A pickle", _AS_ARRAYS),
}


def refuse(path: str, names: Iterable[str], more: str = "") -> None:
    for name in names:
        for endings, (kind, advice) in _FORMATS.items():
            if name.lower().endswith(endings):
                where = path if path.endswith(name) else f"{name} in {path}"
                raise UserError(f"{kind} is not read, and that is the format of {where}. {advice}{more}")
