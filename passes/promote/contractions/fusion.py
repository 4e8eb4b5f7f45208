"""Fuses statements, so that a product takes in the work before and after it and temporaries vanish."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from itertools import islice
from math import prod

from vyre_dialect.passes.promote.buffers import Buffer
from vyre_dialect.passes.promote.contractions.gathers import gathered_value
from vyre_dialect.passes.promote.expressions import (
    Choice,
    Expr,
    Load,
    make,
    polys_in,
    replace,
    subscripts_in,
    substitute,
    walk,
)
from vyre_dialect.passes.promote.lifting.axes import split_by, tidy
from vyre_dialect.passes.promote.lifting.conditions import all_natural
from vyre_dialect.passes.promote.lifting.dependences import joined
from vyre_dialect.passes.promote.lifting.sums import factors_of, gather_sums, without_conversion
from vyre_dialect.passes.promote.numerics.narrowing import unwidened
from vyre_dialect.passes.promote.numerics.ranges import bits_of
from vyre_dialect.passes.promote.statements import Cells, Statement, address_of, replace_loads
from vyre_dialect.passes.symbolic.domains import Domain, is_natural
from vyre_dialect.passes.symbolic.poly import ONE, Poly, Symbol

# Limits that keep the work linear: how many statements are tried, and how far a temporary's readers may lie.
_REACH, _FAR_REACH = 12, 256
_MOST_STORES = 8  # of one statement
_LARGE_OPERAND = 1 << 16  # cells
_LARGEST_PRODUCER = 256  # nodes; it is computed anew for every read


def fuse(
    statements: Sequence[Statement], local: Set[Buffer], lasting: Set[Buffer], private: Set[Buffer] | None = None
) -> list[Statement]:
    """Fewer statements with the same effect. Nothing else uses the buffers in `local`.

    Those in `lasting` keep their contents until the statements run again. A loop's body has `private` ones, which would
    tie its iterations together, so they go even if a sum must move into its readers.
    """
    in_loop, private = private is not None, (private or frozenset[Buffer]()) & local

    def may_inline(cell: Expr, value: Expr) -> bool:
        return cell.buffer in private or (not value.height and value.size <= _LARGEST_PRODUCER)

    def weight(statements: Sequence[Statement]) -> int:
        return sum(1 + len(statement.stores) for statement in statements)

    # A reader widens for free, while a producer that did would store more.
    result = _without_stores(statements, local, _only_widens)
    while len(result) > 1 or any(not each.written.isdisjoint(local) for each in result):
        before = weight(result)
        # Work between two products is cheaper after the first than before the second, so merging comes first.
        result = _without_stores(_merge_all(result, private, in_loop), local, lambda _cell, _value: False)
        if weight(result) == before:
            result = _without_stores(result, local, may_inline, () if in_loop else _normalised(result))
        if weight(result) == before:
            break
    if not in_loop:
        result = _without_derived_results(result, local)
    if carried := {buffer for each in result for buffer in each.read if buffer in local and buffer in lasting}:
        return fuse(statements, local - carried, lasting, private if in_loop else None)
    return result


def _without_derived_results(statements: Sequence[Statement], local: Set[Buffer]) -> list[Statement]:
    """A product does not also store what its readers can compute from another of its results, such as a square."""
    result = list(statements)
    for place in range(len(result)):
        producer, readers = result[place], result[place + 1 : place + _FAR_REACH]
        if len(producer.stores) < 2 or not any(_is_product(over, producer) for over in producer.reductions):
            continue
        for write in reversed(producer.writes):
            buffer, rest = write.load.buffer, _without_store(result[place], write.load)
            cells = {value: cell for cell, value in rest.stores.items() if value.height and cell.buffer.message is None}
            value = replace(producer.stores[write.load], cells)
            is_plain = not value.height and producer.written.isdisjoint(producer.stores[write.load].buffers)
            is_last = not any(buffer in each.read for each in result[place + _FAR_REACH :])
            if buffer in local and is_plain and is_last and not _is_operand(buffer, readers):
                derived = Statement(producer.domain, {write.load: value}, producer.origin)
                if window := _inlined(write, [derived, *readers], dies=True, may_inline=True):
                    result[place : place + len(window)], readers = [rest, *window[1:]], window[1:]
    return result


def _only_widens(cell: Expr, value: Expr) -> bool:
    """Whether the store widens another buffer cell for cell. One that reorders cells may better join their producer."""
    narrow = unwidened(value).element
    return narrow is not value and isinstance(narrow.head, Load) and address_of(narrow) == address_of(cell)


# Statements on the same cells


def _merge_all(statements: Sequence[Statement], private: Collection[Buffer], in_loop: bool) -> list[Statement]:
    """In a loop an assertion stays alone, since the loop may add to a sum but must repeat the assertion."""
    result: list[Statement] = []
    for statement in statements:
        result.append(statement)
        place = len(result) - 1
        while place is not None and not (in_loop and statement.asserts):
            place = _merge_back(result, place, private)
    return result


def _merge_back(result: list[Statement], place: int, private: Collection[Buffer]) -> int | None:
    """Merges the statement at `place` with an earlier one, if it can, and says where that now is."""
    second = result[place]
    earlier = reversed(range(max(0, place - _FAR_REACH), place))
    for at in islice((at for at in earlier if not result[at].body.buffers.isdisjoint(second.body.buffers)), _REACH):
        first, between = result[at], result[at + 1 : place]
        if (both := merged(first, second, private) or joined(first, second)) is None:
            continue
        if all(other.may_follow(second) for other in between):
            result[at : place + 1] = [both, *between]
            return at
        if all(first.may_follow(other) for other in between):
            result[at : place + 1] = [*between, both]
            return place - 1
    return None


def merged(first: Statement, second: Statement, private: Collection[Buffer]) -> Statement | None:
    """One statement for two that work cell by cell on the same domain, unless that would hold one sum more."""
    for ours, theirs in _alignments(first, _parted_for(first, second)):
        if Statement(ours.domain, {**ours.stores, **theirs.stores}, ours.origin).tangled_buffer:
            continue
        if any(_clashes(write, theirs) for write in ours.writes) or any(_clashes(w, ours) for w in theirs.writes):
            continue
        stores = {**ours.stores, **{cell: replace(value, ours.stores) for cell, value in theirs.stores.items()}}
        origin = ours.origin if ours.reductions or not theirs.reductions else theirs.origin
        both = Statement.of(ours.domain, gather_sums(Statement(ours.domain, stores, origin).body), origin)
        is_needed = any(buffer in private for buffer in ours.written & theirs.read)
        # Sums are taken before anything is asserted.
        if ours.asserts and not set(both.reductions) <= set(ours.reductions):
            continue
        if both.asserts and both.writes and not any(_is_product(over, both) for over in both.reductions):
            continue
        if not _is_provable(both) and _is_provable(first) and _is_provable(second):
            continue
        if len(stores) <= _MOST_STORES and (
            is_needed or len(both.reductions) <= max(len(ours.reductions), len(theirs.reductions))
        ):
            return both
    return None


def _is_provable(statement: Statement) -> bool:
    """Whether its subscripts show that no two points write one cell."""
    return all(write.conditions_to_differ is not None for write in statement.writes)


def _parted_for(product: Statement, reader: Statement) -> Statement:
    """`reader` with an axis for each one of the product's that it has joined, as merging heads does."""
    for buffer in (
        sorted(product.written & reader.read, key=lambda each: each.serial)
        if product.reductions and not reader.reductions
        else ()
    ):
        while parts := split_by(subscripts_in(read.load for read in reader.reads(buffer)), reader.domain, reader.body):
            reader = Statement.of(*parts, reader.origin)
    return reader


def _clashes(write: Cells, other: Statement) -> bool:
    """Whether `other` may read the cell at another point, or inside a sum, where no value can be handed over."""
    reads = other.reads(write.load.buffer)
    return any(read != write and not write.is_apart_from(read) for read in reads)


def _alignments(first: Statement, second: Statement) -> Iterator[tuple[Statement, Statement]]:
    """Both on one domain, such that `second` reads a cell at the point where `first` writes it."""
    for write in first.writes:
        for access in second.reads(write.load.buffer):
            if access.domain != second.domain:
                continue
            if (point := access.covering_point(write)) is not None and _may_move(second, point, first.domain):
                yield first, second.moved_to(first.domain, point)
                continue
            point = write.covering_point(access)
            if point is not None and access.is_one_to_one and _may_move(first, point, second.domain):
                yield first.moved_to(second.domain, point), second
    only_assert = not (first.writes or second.writes)
    if (only_assert or (first.reductions and second.reductions)) and len(first.domain.axes) == len(second.domain.axes):
        point = {theirs.symbol: ours.index for ours, theirs in zip(first.domain.axes, second.domain.axes, strict=True)}
        if _renames(point, second.domain, first.domain):
            moved = second.moved_to(first.domain, point)
            if only_assert or set(moved.reductions) & set(first.reductions):
                yield first, moved


def _renames(point: Mapping[Symbol, Poly], domain: Domain, source: Domain) -> bool:
    image = domain.substitute(point)
    pairs = {(point[axis.symbol], axis.extent) for axis in image.axes}
    same_axes = len(domain.axes) == len(source.axes) and pairs == {(axis.index, axis.extent) for axis in source.axes}
    return same_axes and set(image.guards) == set(source.guards)


def _may_move(statement: Statement, point: Mapping[Symbol, Poly], source: Domain) -> bool:
    """Whether a one-to-one map of `source` into the statement's domain reaches all of it. A product keeps its axes."""
    domain = statement.domain
    if _renames(point, domain, source):
        return True
    if statement.reductions and any(poly.depth for poly in point.values()):
        return False
    if any(each.guards or each.follows(each.symbols) for each in (domain, source)):
        return False
    sizes = [prod(each.bounds, start=ONE) for each in (domain, source)]
    return sizes[0] == sizes[1] and all(map(is_natural, domain.bounds + source.bounds))


# Producers into their readers


def _without_stores(
    statements: Sequence[Statement],
    local: Collection[Buffer],
    may_inline: Callable[[Expr, Expr], bool],
    normalised: Collection[Buffer] = (),
) -> list[Statement]:
    """Drops each store that nothing reads, or whose readers can compute the value themselves."""
    result = list(statements)
    last_read = {buffer: place for place, statement in enumerate(result) for buffer in statement.read}
    # Last first, so that a chain of producers, or a fill and a partial copy, goes in one round.
    for place in reversed(range(len(result))):
        for write in result[place].writes:
            buffer, value = write.load.buffer, result[place].stores[write.load]
            dies = buffer in local and last_read.get(buffer, 0) <= place + _FAR_REACH
            window = result[place : max(place + _REACH, last_read.get(buffer, 0) if dies else 0) + 1]
            if buffer in normalised and _is_rounded_operand(write, value, window[1:]):
                continue
            if (window := _inlined(write, window, dies, may_inline(write.load, value))) is None:
                continue
            for at, statement in enumerate(window, start=place):
                result[at] = statement
                last_read.update({each: max(at, last_read.get(each, 0)) for each in statement.read})
    return [statement for statement in result if statement.stores]


def _inlined(write: Cells, window: Sequence[Statement], dies: bool, may_inline: bool) -> list[Statement] | None:
    """`window` without that store of its first statement. `dies` says that nothing after the window reads it."""
    producer, buffer = window[0], write.load.buffer
    value = producer.stores[write.load]
    source = Statement(producer.domain, {write.load: value}, producer.origin)
    if not (dies or any(buffer in other.written for other in window[1:])) or not write.is_one_to_one:
        return None
    result, was_read = [_without_store(producer, write.load)], False
    may_inline = may_inline and not _serves_products(source, window[1:])
    is_movable = bool(source.reductions) and set(source.reductions).isdisjoint(result[0].reductions)
    for reader in window[1:]:
        if reads := [read for read in reader.reads(buffer) if not write.is_apart_from(read)]:
            # A sum may move into its one reader, if that needs each of its cells once.
            is_handed_over = is_movable and not was_read and len(reads) == 1 and reads[0].is_one_to_one
            if not (may_inline or is_handed_over) or any(_value_at(write, value, read) is None for read in reads):
                return None
            if any(other.overwrites_reads_of(source) or other.overwrites(source) for other in result):
                return None
            reader, was_read = _with_value(reader, write, source), True
            if reader.tangled_buffer or not (may_inline or _is_as_plain(reader, source)):
                return None
        result.append(reader)
        if any(later.covering_point(write) is not None for later in reader.writes):
            return [*result, *window[len(result) :]]
    return result if dies else None


def _normalised(statements: Sequence[Statement]) -> set[Buffer]:
    """The buffers whose cells follow statistics of whole rows, and so can be stored by the kernel that takes those."""
    statistics, found = set[Buffer](), set[Buffer]()
    for statement in statements:
        if statement.reductions:
            statistics |= (
                set() if any(_is_product(over, statement) for over in statement.reductions) else statement.written
            )
            continue
        reads = [read for buffer in statement.read & statistics for read in statement.reads(buffer)]
        if not statement.read.isdisjoint(found) or not all(read.is_one_to_one for read in reads):
            found |= statement.written
        elif reads:
            statistics |= statement.written
    return found


def _is_product(over: Expr, statement: Statement) -> bool:
    """Whether it sums products of factors that follow different axes."""
    factors = factors_of(without_conversion(over.operands[0]))[0] if over.is_sum else ()
    summed = (factor for factor in factors if not factor.symbols <= over.symbols)
    return len({factor.symbols & statement.domain.symbols for factor in summed}) > 1


def _is_rounded_operand(write: Cells, value: Expr, readers: Sequence[Statement]) -> bool:
    """Whether a product would compute `value` again for each tile, though it is narrow enough to be read as it is."""
    narrow = unwidened(value).element
    return bits_of(narrow.type) <= 16 and not isinstance(narrow.head, Load) and _is_operand(write.load.buffer, readers)


def _is_operand(buffer: Buffer, readers: Sequence[Statement]) -> bool:
    return any(buffer in over.buffers and _is_product(over, each) for each in readers for over in each.reductions)


def _serves_products(source: Statement, readers: Sequence[Statement]) -> bool:
    """Whether several products would each compute this large operand, and storing it takes no more than reading."""
    ((cell, value),) = source.stores.items()
    narrow, cells = unwidened(value).element, prod(axis.extent.high for axis in source.domain.axes)
    if value.height or cells < _LARGE_OPERAND or bits_of(narrow.type) > 16 or isinstance(narrow.head, Load):
        return False
    if any(isinstance(each.head, Load) and bits_of(each.type) < bits_of(narrow.type) for each in walk([narrow])):
        return False
    return sum(cell.buffer in over.buffers for reader in readers for over in reader.reductions) > 1


def _without_store(statement: Statement, cell: Expr) -> Statement:
    """A partial sum that is no longer stored can join the rest of its sum."""
    rest = Statement(statement.domain, {c: v for c, v in statement.stores.items() if c is not cell}, statement.origin)
    return Statement.of(rest.domain, gather_sums(rest.body), rest.origin) if len(rest.reductions) > 1 else rest


def _with_value(reader: Statement, write: Cells, source: Statement) -> Statement:
    def value_at(read: Cells) -> Expr:
        return _value_at(write, source.stores[write.load], read) or read.load

    stores = {
        cell: replace_loads(old, write.load.buffer, reader.domain, value_at) for cell, old in reader.stores.items()
    }
    body = gather_sums(Statement(reader.domain, stores, reader.origin).body)
    return Statement.of(*tidy(reader.domain, body), source.origin if source.reductions else reader.origin)


def _is_as_plain(reader: Statement, source: Statement) -> bool:
    """Whether the reader holds just one flat sum, whose subscripts have gained no divisions."""

    def divisions(statement: Statement) -> int:
        return sum(poly.depth for over in statement.reductions for poly in polys_in(over))

    return len(reader.reductions) == reader.body.height == 1 and divisions(reader) <= divisions(source)


def _value_at(write: Cells, value: Expr, read: Cells) -> Expr | None:
    """What `read` gives once `value` is stored by `write`."""
    if write.is_apart_from(read):
        return read.load
    if read.load.subscripts is None:
        return None if value.height else gathered_value(write, value, read)
    if (point := write.point_for(read)) is None:
        return None
    if not (conditions := write.conditions_at(point, read.domain)):
        return substitute(value, point)
    if value.height or not write.is_a_box_for(read):
        return None
    return make(Choice(), value.type, (all_natural(conditions), substitute(value, point), read.load))
