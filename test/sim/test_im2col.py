"""TMA's im2col mode, from hand-written PTX."""

import numpy as np
import pytest

from support.ptx_kernel import kernel
from vyre_dialect import VyreError, sim
from vyre_dialect.isa.im2col import Im2col

IMAGES = np.arange(1, 11, dtype=np.int32).repeat(4).reshape(2, 5, 4)  # each channel holds its pixel's number
WINDOWS = Im2col(lower=(-1,), upper=(-1,), strides=(2,))  # they start at -1, 1 and 3


def pixels(start, tap, windows=WINDOWS, box=(4, 6, 1)):
    body = f""".reg .b16 %tap; mov.u16 %tap, {tap}; setp.eq.u32 %p0, %t, 0; @!%p0 ret;
        mbarrier.init.shared.b64 [%s+1024], 1; fence.proxy.async; mov.u64 %d0, from; cvta.param.u64 %d0, %d0;
        mbarrier.arrive.expect_tx.shared.b64 _, [%s+1024], 96;
        cp.async.bulk.tensor.3d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes
            [%s], [%d0, {{0, {start}, 0}}], [%s+1024], {{%tap}};
        again: mbarrier.try_wait.parity.shared.b64 %p1, [%s+1024], 0; @!%p1 bra again;
        {" ".join(f"ld.shared.u32 %r0, [%s+{16 * n}]; st.global.u32 [%own+{4 * n}], %r0;" for n in range(6))}"""
    ptx, found = kernel(body).replace("buffer0)", "buffer0, .param .align 64 .b8 from[128])"), np.zeros(6, np.int32)
    sim.run_ptx(ptx, grid=1, block=32, args=[found, sim.TensorMap(IMAGES, box, im2col=windows)])
    return found.tolist()


def test_a_box_runs_on_into_the_next_image_and_reads_zeros_outside():
    assert pixels(start=1, tap=0) == [2, 4, 0, 7, 9, 0]
    assert pixels(start=-1, tap=2) == [2, 4, 0, 7, 9, 0]
    assert pixels(start=-1, tap=1) == [1, 3, 5, 6, 8, 10]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"start": 0}, "must start at a window"),
        ({"start": 5}, "must start at a window"),
        ({"windows": None}, "must both be im2col, or neither"),
        ({"windows": Im2col((3,), (-2,), (1,))}, "corners leave no window"),
        ({"windows": Im2col((0,), (0,), (9,))}, "strides must be 1 to 8"),
        ({"box": (4, 3, 2)}, "1 along other axes"),
    ],
)
def test_misuse(changes, cause):
    with pytest.raises(VyreError, match=cause):
        pixels(**{"start": 1, "tap": 0} | changes)
