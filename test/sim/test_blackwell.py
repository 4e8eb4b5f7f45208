"""Faults of tensor memory, of pairs of blocks and of sparse metadata, made by breaking other compilers' kernels."""

import re

import pytest

from support.foreign import check_matmul
from vyre_dialect import sim

PAIR, SPECIALISED, SINGLE = "sm100_pair_cute_f16_nt", "sm100_tma_bf16_specialized_nt", "sm100_cute_f16_sw0_nn"
WAIT, PASSES = r"mbarrier\.try_wait\S* (\w+),[^;]*;", r"mov.pred \1, 1;"
CLUSTER_BARRIER = r"barrier\.cluster\.arrive\.aligned;\s*barrier\.cluster\.wait\.aligned;"


def replacing(pattern, replacement, places):
    """Changes the matches of these numbers; None stands for all."""

    def edit(ptx):
        matches = list(re.finditer(pattern, ptx))
        assert matches
        for match in reversed(matches if places is None else [matches[place] for place in places]):
            ptx = ptx[: match.start()] + match.expand(replacement) + ptx[match.end() :]
        return ptx

    return edit


BREAKAGES = {
    "sums read before their commit": (PAIR, WAIT, PASSES, [2], "tensor-memory race: this load .* MMA's write"),
    "stage read before it is full": (PAIR, WAIT, PASSES, [1], "not yet waited for|undefined shared"),
    "stage refilled too early": (SPECIALISED, WAIT, PASSES, [3], "race|no wait has seen"),
    "no deallocation": (SINGLE, r"tcgen05\.dealloc[^;]*;", "", None, "exits with this tensor memory"),
    "freed while a load is in flight": (SINGLE, r"tcgen05\.wait::ld[^;]*;", "", None, "deallocation .*wait::ld"),
    "MMA while a store is in flight": (SPECIALISED, r"tcgen05\.wait::st[^;]*;", "", None, "MMA's write .*wait::st"),
    "undefined sums": (SINGLE, r"tcgen05\.mma[^;]*;", "", None, "use of undefined tensor memory"),
    "added to undefined sums": (PAIR, r"(tcgen05\.mma[^;]*), p;", r"\1, 1;", None, "use of undefined tensor memory"),
    "undefined scales": ("sm100_mxfp8_cp_nt", r"@\S+ tcgen05\.cp[^;]*;", "", None, "use of undefined tensor memory"),
    "another warp's lanes": (SINGLE, r"(tcgen05\.ld[^[]*\[%r\d+)", r"\1+2097152", [0], "reaches only the lanes"),
    "outside the allocation": (SINGLE, r"(tcgen05\.mma[^[]*\[%r\d+)", r"\1+-8", [0], "out-of-bounds MMA's write"),
    "a size of 48 columns": (SPECIALISED, r"(tcgen05\.alloc[^,]*), 64", r"\1, 48", None, "must be one of"),
    "freed with another size": (SPECIALISED, r"(tcgen05\.dealloc[^,]*), 64", r"\1, 32", None, "no allocation of 32"),
    "allocated without the permit": (
        SINGLE, r"tcgen05\.alloc", r"tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned; \g<0>", None, "permit",
    ),
    "no proxy fence": (SINGLE, r"fence\.proxy\.async[^;]*;", "", None, "missing proxy fence"),
    "every lane issues": (SPECIALISED, r"@%p16 (tcgen05\.mma)", r"\1", [0], "elect one"),
    "another lane commits": (
        SPECIALISED, r"@%p24 (tcgen05\.commit)", r"setp.eq.u32 %p24, %laneid, 1; @%p24 \1", None, "race",
    ),
    "an empty instruction descriptor": (PAIR, r"(tcgen05\.mma[^;]*), %r159,", r"\1, 0,", None, "names no form"),
    "a descriptor for wgmma": (PAIR, r"(tcgen05\.mma[^;]*), %rd16,", r"\1, 0,", None, "bits 46 to 48"),
    "the peer has not started": (PAIR, CLUSTER_BARRIER, "bar.sync 0;", [0], "may not have started"),
    "the peer is not done": (PAIR, CLUSTER_BARRIER, "bar.sync 0;", [2], "tensor-memory race"),
}  # fmt: skip


@pytest.mark.parametrize("name", BREAKAGES)
def test_a_broken_kernel_is_reported(name):
    kernel, pattern, replacement, places, message = BREAKAGES[name]
    with pytest.raises(sim.KernelFault, match=message):
        check_matmul(kernel, replacing(pattern, replacement, places))


def test_a_block_has_its_rank_in_its_own_shared_addresses():
    """The odd block clears bit 24 to signal the even one. Without that, it signals itself."""
    with pytest.raises(sim.KernelFault, match="deadlock"):
        check_matmul(PAIR, replacing(r"(and\.b32\s+%r254, %r\d+), \S+;", r"\1, -1;", None))


def test_the_profile_counts_the_work_of_a_pair():
    totals = check_matmul(PAIR, profile=True).totals
    assert totals.tensor_flops == 2 * 256 * 128 * 320


@pytest.mark.parametrize(
    ("kernel", "metadata", "rule"),
    [("sm80_sparse_f16_nt", 0x41, "rise"), ("sm80_sparse_s8_nt", 0x45, "rise"), ("sm90_sparse_f16_nt", 0xA4, "differ")],
)
def test_bad_sparse_metadata_is_reported(kernel, metadata, rule):
    with pytest.raises(sim.KernelFault, match=f"bad sparse metadata .* must {rule}"):
        check_matmul(kernel, values={"e": [metadata]})


def test_a_selector_that_ptxas_lets_through_is_refused():
    with pytest.raises(sim.PtxError, match="the constant 2 must be 0 to 1"):
        check_matmul("sm80_sparse_f16_nt", replacing(r"(mma\.sp[^;]*), 0x0;", r"\1, 2;", [0]))
