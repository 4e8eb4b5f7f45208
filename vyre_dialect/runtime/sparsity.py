"""Packs a 2:4 sparse matrix for `vyre.tile.dot`."""

from typing import Any

import numpy as np

from vyre_dialect.errors import LaunchError
from vyre_dialect.isa.sparsity import GROUP, KEPT, VALUES_PER_BYTE

_Array = np.ndarray[Any, np.dtype[Any]]


def pack_sparse(matrix: Any) -> tuple[_Array, _Array]:
    """The kept values and the metadata of a matrix with at most two non-zeros in each four along its last axis.

    The values are half as wide, and the metadata, of uint8, an eighth. Each nibble, the low one first, has the two
    positions of one group, in rising order.
    """
    array: _Array = np.asarray(matrix)
    if array.ndim == 0 or array.shape[-1] % VALUES_PER_BYTE or array.dtype.kind in "OSUMm":
        raise LaunchError(
            f"cannot pack an array of {array.dtype} with shape {array.shape}; "
            f"give numbers, with a last axis that is a multiple of {VALUES_PER_BYTE}"
        )
    *outer, width = array.shape
    groups = array.reshape(*outer, width // GROUP, GROUP)
    is_zero = groups == 0
    if (is_dense := is_zero.sum(axis=-1) < GROUP - KEPT).any():
        *row, group = (int(each) for each in np.argwhere(is_dense)[0])
        place = ", ".join([*map(str, row), f"{group * GROUP}:{(group + 1) * GROUP}"])
        raise LaunchError(
            f"the matrix is not 2:4 sparse: [{place}] is {groups[*row, group].tolist()}; "
            f"keep at most {KEPT} of each {GROUP} values"
        )
    positions = np.sort(np.argsort(is_zero, axis=-1, kind="stable")[..., :KEPT], axis=-1)
    nibbles = (positions[..., 0] + GROUP * positions[..., 1]).astype(np.uint8)
    values = np.take_along_axis(groups, positions, axis=-1).reshape(*outer, width // GROUP * KEPT)
    return values, nibbles[..., 0::2] | nibbles[..., 1::2] << 4
