"""Picks a chain's instruction, tile and stages, and whether blocks share a row's columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod

from xdsl.dialects.builtin import MemRefType, f32
from xdsl.ir import Attribute

from vyre_dialect.ir.abi import storage_bits
from vyre_dialect.ir.chain import yielded_by
from vyre_dialect.ir.diagnostics import error_at
from vyre_dialect.ir.elements import element_of
from vyre_dialect.ir.schedule import Fill, Path, Schedule, Transport, spelled
from vyre_dialect.ir.tile_types import TileType
from vyre_dialect.isa.arrangements import Arrangement
from vyre_dialect.isa.elements import F32, TF32
from vyre_dialect.isa.forms import Family, MmaForm
from vyre_dialect.isa.gate import choose
from vyre_dialect.isa.targets import ASYNC_COPY, KIB, MAX_ACCESS_BYTES, TMA_MAX_BOX, WARPGROUP_SIZE
from vyre_dialect.isa.tensor_memory import COLUMNS, LANES
from vyre_dialect.isa.tile_layouts import FMA_LANES, warp_unit
from vyre_dialect.passes.schedule.chain.columns import differs_by_row, last_column_bound
from vyre_dialect.passes.schedule.chain.ending import Ending
from vyre_dialect.passes.schedule.chain.problem import Chain, K, M, N
from vyre_dialect.passes.schedule.contraction.problem import Operand
from vyre_dialect.passes.schedule.contraction.product import Feed
from vyre_dialect.passes.schedule.planner.route import Request
from vyre_dialect.passes.symbolic.poly import Poly
from vyre_dialect.passes.tiles.cells.ends import CellSink
from vyre_dialect.passes.tiles.cells.tma import Mapped
from vyre_dialect.passes.tiles.layouts.instructions import FEATURES, forms_of, specialized_path
from vyre_dialect.passes.tiles.resources import (
    arrangement_of,
    band_patch_type,
    consumer_registers,
    shared_bytes,
    tma_store,
)

FEW_ROWS = 64  # up to so many, as in decoding, reading the columns is all the work

_SHORTEST_PART = 256  # columns
_MOST_PARTS = 64
_BLOCKS_FOR_AN_SM = 2  # that a split aims at
_SPARE_REGISTERS = 56  # for addresses, counters, and the operands of an MMA
_SPARE_BYTES = KIB  # for barriers, and for reductions between warps
_CACHED_BYTES = 16 << 20  # of the keys and values that blocks running together read
_USUAL_COLUMNS = 4096  # stands for a `?`

_Shape = tuple[int, int, tuple[int, int], int]  # rows, columns, warps and stages


@dataclass(frozen=True)
class Design:
    chain: Chain
    schedule: Schedule
    feeds: tuple[Feed, Feed, Feed]  # lhs, rhs and values
    forms: tuple[MmaForm | None, MmaForm | None]  # of the two products
    notes: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        """Of the tile of second sums."""
        return _padded(self.chain.width, self.forms[1], self.schedule.warps[1])

    @property
    def parts(self) -> int:
        """How many values a weight is the sum of."""
        return 2 if yielded_by(self.chain.op.weight)[0].type == f32 and self.feeds[2].bits == 16 else 1

    @property
    def is_coarse(self) -> bool:
        """Whether the weights have no more than twice 16 bits' precision."""
        return self.feeds[2].bits == 16 or storage_bits(yielded_by(self.chain.op.weight)[0].type) == 16

    @property
    def holds_whole_rows(self) -> bool:
        """Whether four lanes hold a row of scores, in the very registers that the second product reads."""
        has_fragments = all(form and form.family is not Family.WMMA for form in self.forms)
        return has_fragments and self.schedule.warps[1] == 1 and self.feeds[2].bits == 16

    @property
    def registers(self) -> int:
        """That a thread needs for tiles."""
        (rows, cols, _), is_wgmma = self.schedule.tile, self.schedule.path.is_specialized
        weights = cols * self.parts // 2 if is_wgmma else cols * (self.parts - 1) // 2
        return rows * (cols + weights + self.width) // self.schedule.threads

    @property
    def tensor_memory_columns(self) -> int:
        """The fewest that will do for `tcgen05`: for the scores, the weights, the sums, and an lhs that is computed."""
        rows, cols, depth = self.schedule.tile
        lhs = 0 if self.forms[0] and _is_mapped(self.feeds[0], self.forms[0]) else depth // 2
        return -(-rows // LANES) * (cols + cols * self.parts // 2 + self.width + lhs)

    @property
    def shared_bytes(self) -> int:
        """No less than the kernel will take."""
        schedule, (rows, cols, depth) = self.schedule, self.schedule.tile

        def stage(element: Attribute, shape: tuple[int, int], slots: int = 1, is_k_major: bool = True) -> MemRefType:
            arrangement = arrangement_of(shape[1], storage_bits(element), schedule, is_k_major)
            return TileType.of(shape, element, arrangement).stage(slots)

        stages: list[MemRefType] = []
        sizes = (rows, depth, 1), (cols, depth, schedule.stages), (self.width, cols, schedule.stages)
        for feed, (across, deep, slots) in zip(self.feeds, sizes, strict=True) if schedule.stages else ():
            stages.append(stage(feed.type, (across, deep)[:: 1 if feed.is_k_major else -1], slots, feed.is_k_major))
        if not self.holds_whole_rows:
            stages += [stage(self.feeds[2].type, (rows, cols))] * self.parts
        if schedule.transport is Transport.WMMA or (self.forms[0] is None) != (self.forms[1] is None):
            stages += [stage(f32, (rows, cols)), *[stage(f32, (rows, self.width))] * 2]
        warps, passed = prod(schedule.warps), Ending(self.chain).passed_on
        exchanges = 4 * rows * (2 + len(self.chain.terms)) * schedule.warps[1] * FMA_LANES[1]
        size = shared_bytes(stages) + _SPARE_BYTES + (0 if self.holds_whole_rows else exchanges)
        if not schedule.path.is_specialized:  # the patch takes the place of the stages
            return max(size, warps * len(passed) * 16 * (self.width // schedule.warps[1] + 4) * 4 * any(self.forms))
        output = tma_store(CellSink(self.chain.result), (M, N), self.width)
        return size + shared_bytes([band_patch_type(f32, warps * (1 if output else len(passed)), self.width, output)])

    def tensor_map_limits(self) -> list[tuple[Poly, int]]:
        """Numbers that must be positive for the kernel's tensor maps to exist, each with the most that it may be."""
        if not self.schedule.path.is_specialized or (form := self.forms[0]) is None:
            return []
        maps = [*(feed.mapped(form) for feed in self.feeds), tma_store(CellSink(self.chain.result), (M, N), self.width)]
        return [limit for each in maps if isinstance(each, Mapped) for limit in each.limits()]


def _is_mapped(feed: Feed, form: MmaForm) -> bool:
    return isinstance(mapped := feed.mapped(form), Mapped) and not mapped.matrix.runs


def _padded(size: int, form: MmaForm | None, warps: int = 1) -> int:
    unit = max(16 if form else 1, warp_unit(form)[1] * warps)
    return -(-size // unit) * unit


def ending_at(values: Operand, end: Poly) -> Operand:
    """The values as if there were only so many columns, so that those after are read as zeros."""
    body = values.body
    return replace(
        values, body=replace(body, groups={**body.groups, K: [replace(d, extent=end) for d in body.groups[K]]})
    )


def design(chain: Chain, request: Request, height: int) -> Design:
    """For about `height` rows. Options that do not suit the chain give way, since they may be meant for a product."""
    given = request.constraints
    for dropped in ((), ("stages",), ("stages", "tile", "warps"), tuple(given.options())):
        constraints = replace(given, **dict.fromkeys(dropped))
        planner = _Planner(chain, replace(request, constraints=constraints), height)
        if found := next((each for each in planner.designs() if planner.fits(each)), None):
            lost = [spelled(name, value) for name, value in given.options().items() if name in dropped]
            return replace(found, notes=(*found.notes, *[f"no room for {' '.join(lost)}"] * bool(lost)))
    raise error_at(chain.op, f"no tile of this vyre.chain fits on {request.target}; give it a smaller k or d")


@dataclass(frozen=True)
class _Planner:
    chain: Chain
    request: Request
    height: int

    def designs(self) -> Iterator[Design]:
        """The better ones first."""
        given, obstacle = self.request.constraints, self._obstacle()
        path = specialized_path(self.request.target)
        notes = [f"no {path}: {obstacle}"] * bool(
            obstacle and given.path is not Path.MMA and self.request.target.has(FEATURES[path])
        )
        by_warps = [Family.WMMA] if given.transport is Transport.WMMA else [Family.MMA, Family.WMMA]
        choices = [*[[Family(path.value)]] * (not obstacle), by_warps, []][
            -1 if given.path is Path.COOPERATIVE else 0 :
        ]
        for families in choices:
            forms = self._forms(families)
            if any(forms) or not families:
                yield from (replace(self._design(forms, shape), notes=tuple(notes)) for shape in self._shapes(forms))

    def fits(self, design: Design) -> bool:
        schedule, target = design.schedule, self.request.target
        (rows, cols, _), warps, is_wgmma = schedule.tile, schedule.warps, schedule.path.is_specialized
        for form in design.forms:
            unit = warp_unit(form)
            if rows % (unit[0] * warps[0]) or cols % (unit[1] * warps[1]) or cols % (16 if form else 8):
                return False
        if is_wgmma and (warps[0] % 4 or warps[1] > 1 or max(rows, cols) > TMA_MAX_BOX or schedule.stages < 2):
            return False
        if schedule.path is Path.TCGEN05 and (rows not in (64, 128, 256) or design.tensor_memory_columns > COLUMNS):
            return False
        if schedule.transport is Transport.WMMA and not schedule.stages:
            return False
        room = (
            consumer_registers(schedule.threads) if is_wgmma else min(256, 65536 // schedule.threads)
        ) - _SPARE_REGISTERS
        return (
            schedule.threads + WARPGROUP_SIZE * is_wgmma <= target.max_block_threads
            and design.registers <= room
            and design.shared_bytes <= target.shared_bytes
        )

    # Instructions

    def _forms(self, families: list[Family]) -> tuple[MmaForm | None, MmaForm | None]:
        chain, weight = self.chain, yielded_by(self.chain.op.weight)[0].type
        second = chain.values.type if chain.op.split else weight
        return self._form(families, chain.lhs.type, chain.rhs.type), self._form(families, second, chain.values.type)

    def _form(self, families: list[Family], a: Attribute, b: Attribute) -> MmaForm | None:
        element = element_of(a) if a == b != f32 else TF32 if self.request.tf32 else None
        forms = [form for form in forms_of(*families) if (form.a, form.b, form.acc) == (element, element, F32)]
        return choose("", ("", ""), [form for form in forms if not form.scaling], self.request.target).form

    def _feeds(self, forms: tuple[MmaForm | None, MmaForm | None]) -> tuple[Feed, Feed, Feed]:
        def feed(operand: Operand, form: MmaForm | None) -> Feed:
            is_narrow = form is not None and form.a != TF32
            rounds = self.request.tf32 and operand.type == f32
            return Feed(operand, operand.type if is_narrow else f32, form and form.a, imitates_tf32=rounds)

        chain, end = self.chain, last_column_bound(self.chain)
        values = chain.values if end is None else ending_at(chain.values, end)
        return feed(chain.lhs, forms[0]), feed(chain.rhs, forms[0]), feed(values, forms[1])

    def _obstacle(self) -> str | None:
        given, path = self.request.constraints, specialized_path(self.request.target)
        forms = self._forms([Family(path.value)])
        allowed = {"path": path, "fill": Fill.TMA, "transport": Transport.DESCRIPTOR, "arrangement": "swizzled"}
        if other := next((name for name, value in allowed.items() if getattr(given, name) not in (None, value)), None):
            return f"it cannot work with {spelled(other, getattr(given, other))}"
        if not forms[0] or not forms[1] or TF32 in (forms[0].a, forms[1].a):
            return "it takes weights from registers only in 16 bits"
        if self._parts(FEW_ROWS) > 1 or (self.height <= FEW_ROWS // 2 and given.path is None):
            return "there are few rows"
        if last_column_bound(self.chain) is None:
            return "TMA would read values past a range that only the device knows"
        if path is Path.TCGEN05 and not (lhs := self._feeds(forms)[0]).is_k_major and not _is_mapped(lhs, forms[0]):
            return "it transposes only an lhs that TMA can load"
        for name, feed in zip(("rhs", "values"), self._feeds(forms)[1:], strict=True):
            mapped = feed.mapped(forms[0])
            if isinstance(mapped, str) or mapped.matrix.runs:
                return f"{name} {mapped if isinstance(mapped, str) else 'lies in runs'}"
            if feed.axes[1] is (N if name == "rhs" else K) and self.chain.range and not self.chain.op.masks:
                return f"the columns of {name} are contiguous, and a range may start anywhere"
        return None

    # Shapes

    def _shapes(self, forms: tuple[MmaForm | None, MmaForm | None]) -> Iterator[_Shape]:
        given, families = self.request.constraints, {form and form.family for form in forms}
        if families & {Family.WGMMA, Family.TCGEN05}:
            heights = [(128, (8, 1)), (64, (4, 1))]
            widths, stages = (128, 64, 32), (3, 2) if Family.TCGEN05 in families else (2,)
        elif families == {Family.MMA}:
            # With 32 rows, a warp uses what it reads of the keys and values twice.
            heights = [(128, (4, 1)), (64, (4, 1)), (32, (2, 2)), (16, (1, 4)), (16, (1, 1))]
            widths, stages = (64, 32), (2, 1)
        else:
            heights = [(64, (4, 1)), (32, (2, 1)), (16, (1, 1)), (8, (2, 1)), (4, (1, 1))]
            widths, stages = (32, 16, 8), (2, 1)
        while len(heights) > 1 and heights[1][0] < heights[0][0] and self._suits(heights[1][0], heights[0][0]):
            heights.pop(0)
        if given.tile:
            rows = given.tile[0]
            heights = [(rows, (count, 1)) for count in dict.fromkeys((heights[0][1][0], 8, 4, 2, 1))]
        if given.warps:
            warps = (*given.warps, 1)[:2]
            heights = [(rows, (warps[0], warps[1])) for rows, _ in heights]
        widths = (
            given.tile[1:2] if given.tile else [each for each in widths if each < 2 * max(32, self.chain.columns.high)]
        )
        wanted = (0,) if given.fill is Fill.NONE else stages if given.stages is None else (given.stages,)
        for (rows, warps), cols, slots in product(heights, widths, wanted):
            yield rows, cols, warps, slots
        if given.stages is None and not any(forms):  # operands then come straight from global memory
            yield *heights[-1][:1], widths[-1], heights[-1][1], 0

    def _suits(self, lower: int, higher: int) -> bool:
        """Whether the lower tile holds all the rows, or the higher one would leave half the card idle."""
        blocks = (self.chain.batch.constant or self.request.sm_count) * -(-self.height // higher)
        return self.height <= lower or (lower >= FEW_ROWS and 2 * blocks <= self.request.sm_count)

    def _parts(self, rows: int) -> int:
        """So many that few rows still keep the card busy."""
        chain, given = self.chain, self.request.constraints.split_k
        if given or self.height > FEW_ROWS:
            return min(given or 1, _MOST_PARTS)
        blocks = (chain.batch.constant or chain.batch.divisor) * -(-self.height // rows)
        most = min(_MOST_PARTS, (chain.columns.constant or min(chain.columns.high, _USUAL_COLUMNS)) // _SHORTEST_PART)
        return max(1, min(most, _BLOCKS_FOR_AN_SM * self.request.sm_count // max(1, blocks)))

    @cached_property
    def _group(self) -> int:
        """How many of the batch are walked together, the rows that see the most first, while L2 holds their columns."""
        chain, given = self.chain, self.request.constraints.group
        if not differs_by_row(chain):
            return 1
        row_bytes = (chain.depth * storage_bits(chain.rhs.type) + chain.width * storage_bits(chain.values.type)) // 8
        most = given or max(1, min(1024, _CACHED_BYTES // (row_bytes * (chain.columns.constant or _USUAL_COLUMNS))))
        return next(size for size in range(most, 0, -1) if chain.batch.divisor % size == 0)

    def _design(self, forms: tuple[MmaForm | None, MmaForm | None], shape: _Shape) -> Design:
        (rows, cols, warps, stages), given, target = shape, self.request.constraints, self.request.target
        families, feeds = {form.family for form in forms if form}, self._feeds(forms)
        if families & {Family.WGMMA, Family.TCGEN05}:
            path, transport, fill = specialized_path(target), Transport.DESCRIPTOR, Fill.TMA
        else:
            path = Path.MMA if families else Path.COOPERATIVE
            is_manual = not families or given.transport is Transport.MANUAL
            transport = (
                Transport.WMMA if Family.WMMA in families else Transport.MANUAL if is_manual else Transport.LDMATRIX
            )
            is_async = target.has(ASYNC_COPY) and given.fill is not Fill.REGISTERS
            fill = Fill.NONE if not stages else Fill.ASYNC if is_async else Fill.REGISTERS
        arrangement = given.arrangement or (Arrangement.SWIZZLED if target.prints_ptx else Arrangement.IN_ORDER)
        if transport is Transport.WMMA and arrangement is Arrangement.SWIZZLED:
            arrangement = Arrangement.PADDED
        schedule = Schedule(
            path=path,
            tile=(rows, cols, _padded(self.chain.depth, forms[0])),
            warps=warps,
            stages=stages,
            line=8 * MAX_ACCESS_BYTES // max(feed.bits for feed in feeds),
            arrangement=arrangement,
            transport=transport,
            fill=fill,
            group=self._group,
            split_k=self._parts(rows),
            cluster=1,
            flush=0,
            swap=False,
            repack=False,
            adapt=False,
        )
        return Design(self.chain, schedule, feeds, forms)
