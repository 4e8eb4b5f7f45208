"""Drops unused instructions, merges registers that moves connect, and names the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from vyre_dialect.passes.lower.emission.code import BRANCH, LABEL, PREDICATE, Affinity, Instruction, Operand, Register

_BANKS = {PREDICATE: ("pred", "%p"), 16: ("b16", "%h"), 32: ("b32", "%r"), 64: ("b64", "%rd")}


def _reads(instruction: Instruction) -> list[Register]:
    read = [value for value in instruction.inputs if isinstance(value, Register)]
    if instruction.guard:
        read.append(instruction.guard)
    if instruction.updates:
        read += instruction.outputs
    return read


def moved(instruction: Instruction) -> Register | None:
    """The register that `instruction` merely copies."""
    is_move = instruction.syntax is None and instruction.opcode.startswith("mov.")
    return source if is_move and isinstance(source := instruction.inputs[0], Register) else None


def without_dead_code(code: Sequence[Instruction]) -> list[Instruction]:
    setters: defaultdict[Register, list[Instruction]] = defaultdict(list)
    for instruction in code:
        for output in instruction.outputs:
            setters[output].append(instruction)
    pending = [instruction for instruction in code if instruction.has_effect]
    needed = set(pending)
    while pending:
        for register in _reads(pending.pop()):
            if found := setters.pop(register, None):
                pending += [setter for setter in found if setter not in needed]
                needed.update(found)
    return [instruction for instruction in code if instruction in needed]


def _conflicts(code: Sequence[Instruction], numbers: dict[Register, int]) -> list[int]:
    """For each numbered register, the bit set of those that are live where it is set."""
    conflicts = [0] * len(numbers)
    steps: list[tuple[Instruction, list[int], list[int]]] = []
    for instruction in reversed(code):
        sets = [numbers[output] for output in instruction.outputs if output in numbers]
        reads = [numbers[register] for register in _reads(instruction) if register in numbers]
        if sets or reads or instruction.opcode in (LABEL, BRANCH):
            steps.append((instruction, sets, reads))
    live_at: dict[Operand | str, int] = {}
    before: dict[Operand | str, int] | None = None
    while live_at != before:
        before, live = dict(live_at), 0
        for instruction, sets, reads in steps:
            if instruction.opcode == LABEL:
                live_at[instruction.inputs[0]] = live
            elif instruction.opcode == BRANCH:
                live = live_at.get(instruction.inputs[0], 0) | (live if instruction.guard else 0)
            elif sets:
                written = sum(1 << number for number in sets)
                same_value = 1 << reads[0] if reads and moved(instruction) else 0
                for number in sets:
                    conflicts[number] |= (live | written) & ~same_value
                live &= ~written
            for number in reads:
                live |= 1 << number
    return conflicts


def merge_registers(code: Sequence[Instruction], affinities: Sequence[Affinity]) -> dict[Register, Register]:
    """The register that stands for each merged one. Two merge if neither is set while the other is live."""
    related = list(dict.fromkeys(register for pair in affinities for register in (pair.target, pair.source)))
    numbers = {register: number for number, register in enumerate(related)}
    conflicts = _conflicts(code, numbers)
    members = [1 << number for number in range(len(related))]
    leaders = list(range(len(related)))

    def leader(number: int) -> int:
        while leaders[number] != number:
            leaders[number] = leaders[leaders[number]]
            number = leaders[number]
        return number

    for pair in sorted(affinities, key=lambda pair: -pair.weight):
        one, other = leader(numbers[pair.source]), leader(numbers[pair.target])
        if one != other and not (conflicts[one] & members[other] or conflicts[other] & members[one]):
            leaders[other] = one
            members[one] |= members[other]
            conflicts[one] |= conflicts[other]
    return {register: related[leader(number)] for register, number in numbers.items()}


class Names:
    """Numbers the registers of each width in order of appearance."""

    def __init__(self, merged: dict[Register, Register]) -> None:
        self._merged = merged
        self._names: dict[Register, str] = {}
        self._counts = Counter[int]()

    def of(self, register: Register) -> str:
        register = self._merged.get(register, register)
        if register not in self._names:
            self._names[register] = f"{_BANKS[register.bits][1]}{self._counts[register.bits]}"
            self._counts[register.bits] += 1
        return self._names[register]

    def declarations(self) -> Iterator[str]:
        return (f".reg .{_BANKS[bits][0]} {_BANKS[bits][1]}<{count}>" for bits, count in sorted(self._counts.items()))
