"""Reads nvdisasm's listing of machine code, and finds each kernel's main loop.

Counts are static: a predicated instruction counts as executed, and a separate producer warp's loop is not included.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import nan, prod

from vyre_dialect.isa.instruction_descriptors import names_tf32, shape_in
from vyre_dialect.isa.targets import WARP_SIZE, WARPGROUP_SIZE

_WARP_MMA = frozenset({"HMMA", "IMMA", "QMMA", "OMMA", "DMMA"})
_WARPGROUP_MMA = frozenset({"HGMMA", "IGMMA", "QGMMA"})
_TENSOR_MEMORY_K = {"UTCHMMA": 16, "UTCIMMA": 32, "UTCQMMA": 32, "UTCOMMA": 64}
_TENSOR_MMA = _WARP_MMA | _WARPGROUP_MMA | _TENSOR_MEMORY_K.keys()
_SCALAR_FLOPS = {"FFMA": 2, "DFMA": 2}

_SECTION = re.compile(r"\s*\.section\s+\.text\.([^,\s]+)")
_LABEL = re.compile(r"\s*([.\w$]+):\s*$")
_INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]+\*/\s+(@!?\w+\s+)?([A-Z][\w.]*)\s*(.*?)\s*;")
_DESCRIPTOR = re.compile(r"idesc\[(\w+)\]")
_SHAPE = re.compile(r"\.(\d+)x(\d+)x(\d+)|\.(16|8)(8)(\d+)")


@dataclass(frozen=True)
class Instruction:
    mnemonic: str  # with modifiers: HMMA.16816.F32
    operands: str
    is_predicated: bool
    descriptor: int = 0  # of a tcgen05 MMA, if the listing shows it

    @property
    def opcode(self) -> str:
        return self.mnemonic.partition(".")[0]

    @property
    def is_tensor(self) -> bool:
        # ptxas pads with MMAs that write the zero register; those do no useful work.
        return self.opcode in _TENSOR_MMA and not self.operands.startswith("RZ")

    @property
    def flops(self) -> int:
        """Of one warp's multiply-adds."""
        if k := _TENSOR_MEMORY_K.get(self.opcode):
            return 2 * prod(shape_in(self.descriptor)) * k // (2 if names_tf32(self.descriptor) else 1)
        if not self.is_tensor or (shape := _SHAPE.search(self.mnemonic)) is None:
            return _SCALAR_FLOPS.get(self.opcode, 0) * WARP_SIZE
        m, n, k = (int(size) for size in shape.groups() if size)
        return 2 * m * n * k // (WARPGROUP_SIZE // WARP_SIZE if self.opcode in _WARPGROUP_MMA else 1)


@dataclass(frozen=True)
class Loop:
    """Its math is its tensor instructions, or its FMAs if it has none."""

    body: Sequence[Instruction]

    @property
    def by_opcode(self) -> Counter[str]:
        return Counter(instruction.opcode for instruction in self.body)

    @property
    def math(self) -> list[Instruction]:
        return [self.body[index] for index in sorted(_math(self.body))]

    @property
    def flops(self) -> int:
        """Per warp and iteration."""
        return sum(instruction.flops for instruction in self.math)

    @property
    def math_share(self) -> float:
        return len(self.math) / len(self.body)

    @property
    def others_per_mflop(self) -> float:
        """NaN if the shape of its MMAs is not known."""
        return (len(self.body) - len(self.math)) / self.flops * 1e6 if self.flops else nan


def _math(code: Sequence[Instruction]) -> set[int]:
    tensor = {index for index, instruction in enumerate(code) if instruction.is_tensor}
    return tensor or {index for index, instruction in enumerate(code) if instruction.flops}


@dataclass
class Function:
    code: list[Instruction] = field(default_factory=list[Instruction])
    labels: dict[str, int] = field(default_factory=dict[str, int])

    def main_loop(self) -> Loop | None:
        """The loop with the most math, not counting that of loops inside it: a k loop beats the tile loop around it."""
        math, successors = _math(self.code), self._successors()
        loops = [loop for loop in _natural_loops(successors) if loop & math]
        if not loops:
            return None

        def own_math(loop: set[int]) -> int:
            return len((loop & math).difference(*(inner for inner in loops if inner < loop)))

        body = max(loops, key=lambda loop: (own_math(loop), -len(loop)))
        # Retry paths that ptxas moved out of line lie past the loop's own branch, and are left out.
        head, last_math = min(body), max(body & math)
        end = min((index for index in body if index > last_math and head in successors[index]), default=max(body))
        while end + 1 in body:
            end += 1
        return Loop([self.code[index] for index in sorted(body) if index <= end])

    def _successors(self) -> list[list[int]]:
        successors: list[list[int]] = []
        for index, instruction in enumerate(self.code):
            targets: list[int] = []
            falls_through = instruction.is_predicated or instruction.opcode not in ("BRA", "BRX", "EXIT", "RET")
            if instruction.opcode in ("BRA", "BRX"):
                names = re.findall(r"[.\w$]+", instruction.operands)
                targets = [self.labels[name] for name in names if name in self.labels]
                falls_through |= instruction.opcode == "BRA" and not instruction.operands.startswith("`")
            targets += [index + 1] if falls_through else []
            successors.append([target for target in targets if target < len(self.code)])
        return successors


def parse_listing(listing: str) -> dict[str, Function]:
    functions: dict[str, Function] = {}
    function, moved = Function(), dict[str, str]()  # what each uniform register was last given
    for line in listing.splitlines():
        if match := _SECTION.match(line):
            function = functions[match[1]] = Function()
        elif match := _LABEL.match(line):
            function.labels[match[1]] = len(function.code)
        elif match := _INSTRUCTION.match(line):
            destination, _, source = match[3].partition(", ")
            moved[destination] = moved.get(source, source) if match[2] == "UMOV" else ""
            word = moved.get(register[1], "") if (register := _DESCRIPTOR.search(match[3])) else ""
            descriptor = int(word, 16) if word.startswith("0x") else 0
            function.code.append(Instruction(match[2], match[3], bool(match[1]), descriptor))
    return functions


def _reach(starts: Iterable[int], edges: list[list[int]], avoid: int) -> set[int]:
    seen: set[int] = set()
    pending = list(starts)
    while pending:
        if (node := pending.pop()) != avoid and node not in seen:
            seen.add(node)
            pending += edges[node]
    return seen


def _natural_loops(successors: list[list[int]]) -> list[set[int]]:
    """Address ranges would not do: ptxas moves the retry path of an mbarrier wait to the end of the function, and its
    jump back looks like a loop around everything."""
    live = _reach([0] if successors else [], successors, -1)
    predecessors: list[list[int]] = [[] for _ in successors]
    for source in live:
        for target in successors[source]:
            predecessors[target].append(source)
    loops: list[set[int]] = []
    for head in sorted({target for source in live for target in successors[source] if target <= source}):
        undominated = _reach([0], successors, head)
        if latches := [each for each in predecessors[head] if each not in undominated]:
            loops.append(_reach(latches, predecessors, head) | {head})
    return loops
