"""Decides whether a product runs on tensor cores, and says why when it does not."""

import re
from dataclasses import dataclass
from enum import StrEnum

from vyre_dialect.errors import CompileError
from vyre_dialect.isa.elements import ELEMENTS, F16, F32, Element
from vyre_dialect.isa.forms import FORMS, Family, MmaForm
from vyre_dialect.isa.targets import Capabilities
from vyre_dialect.isa.targets import capabilities as capabilities_of

COOPERATIVE = "cooperative"

_PATH = re.compile(
    r"(?:(wmma|wgmma|tcgen05)-)?([a-z0-9]+)(?:[.-](?!m\d)([a-z0-9]+))?(?:-m(\d{1,3})n(\d{1,3})k(\d{1,3}))?"
)
_ALIASES = {"i8": "s8", "i4": "s4", "i32": "s32", "fp8": "e4m3", "fp4": "e2m1"}


class Fallback(StrEnum):
    COOPERATIVE_REQUESTED = "cooperative-requested"
    BACKEND_LOWERS_NO_MMA = "backend-lowers-no-mma"
    TARGET_LACKS_INSTRUCTION = "target-lacks-instruction"
    F32_STAYS_F32 = "f32-stays-f32"
    NO_INSTRUCTION_FOR_TYPES = "no-instruction-for-types"


@dataclass(frozen=True)
class Reason:
    kind: Fallback
    message: str

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Decision:
    """Either the form to use, or the reason for the cooperative path."""

    requested: str
    form: MmaForm | None = None
    reason: Reason | None = None

    @property
    def selected(self) -> str:
        return path_of(self.form) if self.form else COOPERATIVE

    @property
    def instruction_class(self) -> str:
        return self.form.label if self.form else "fma"

    def __str__(self) -> str:
        return f"{self.selected} ({self.instruction_class})" + (f": {self.reason}" if self.reason else "")


def path_of(form: MmaForm) -> str:
    family = "" if form.family is Family.MMA else f"{form.family}-"
    return f"{family}{form.a}{'' if form.a == form.b else f'.{form.b}'}-{form.shape}"


def gate(path: str, capabilities: Capabilities | str) -> Decision:
    """What runs when `path` is asked of a target.

    A path is `cooperative`, or `[wmma-|wgmma-|tcgen05-]A[.B][-SHAPE]`: `f16-m16n8k16`, `u8.s8`, `wgmma-bf16`.
    Without a shape, the best warp-wide form for the types is taken.
    """
    target = capabilities_of(capabilities) if isinstance(capabilities, str) else capabilities
    if path == COOPERATIVE:
        return fall_back(path, Fallback.COOPERATIVE_REQUESTED, "the cooperative path was asked for")
    match = _PATH.fullmatch(path)
    names = [_ALIASES.get(name, name) for name in (match[2], match[3] or match[2])] if match else []
    if match is None or any(name not in ELEMENTS for name in names):
        raise CompileError(
            f"unknown path '{path}'; write '{COOPERATIVE}', or types and an optional shape as in 'f16-m16n8k16' "
            f"or 'u8.s8', with the types {', '.join(ELEMENTS)}"
        )
    a, b = ELEMENTS[names[0]], ELEMENTS[names[1]]
    families = [Family(match[1])] if match[1] else [Family.MMA, Family.WMMA]
    forms = [f for f in FORMS if f.family in families and (f.a, f.b) == (a, b) and not f.satfinite]
    if match[4]:
        m, n, k = map(int, match.group(4, 5, 6))
        sized = (_in_shape(form, m, n) for form in forms)
        forms = [form for form in sized if form and (form.m, form.n, form.k) == (m, n, k)]
    return choose(path, (a, b), forms, target)


def _in_shape(form: MmaForm, m: int, n: int) -> MmaForm | None:
    if form.family is Family.TCGEN05:
        return form.resized(m, n) or form.resized(m, n, blocks=2)
    return form.with_n(n) if form.family is Family.WGMMA else form


def choose(
    path: str, types: tuple[Element | str, Element | str], forms: list[MmaForm], target: Capabilities
) -> Decision:
    """The best that `target` has of `forms`, any of which could multiply `types`."""
    if not target.prints_ptx:
        return fall_back(path, Fallback.BACKEND_LOWERS_NO_MMA, f"the {target} back end lowers no MMA")
    if not forms and F32 in types:
        return fall_back(path, Fallback.F32_STAYS_F32, "f32 must stay f32; tf32=true allows rounding it to tf32")
    if not forms:
        return fall_back(path, Fallback.NO_INSTRUCTION_FOR_TYPES, f"no tensor-core instruction computes {path}")
    if usable := [form for form in forms if form.is_on(target)]:
        return Decision(path, min(usable, key=lambda form: _cost(form, target)))
    oldest = min(forms, key=lambda form: (form.availability.sm, _cost(form, target)))
    return fall_back(path, Fallback.TARGET_LACKS_INSTRUCTION, lacks(oldest, target))


def fall_back(path: str, kind: Fallback, message: str) -> Decision:
    return Decision(path, reason=Reason(kind, message))


def lacks(form: MmaForm, target: Capabilities) -> str:
    needs = form.availability if not form.availability.covers(target) else "tensor cores"
    return f"{form.label} requires {needs}, target is {target}"


def _cost(form: MmaForm, target: Capabilities) -> tuple[bool, bool, bool, bool, int, int]:
    """Native before emulated, open layouts before opaque, wide sums before narrow, then the most work at once."""
    return (
        form.is_emulated_on(target),
        form.family is Family.WMMA,
        form.acc == F16,
        form.scaling is not None,
        form.operand_bits,
        -form.flops,
    )
