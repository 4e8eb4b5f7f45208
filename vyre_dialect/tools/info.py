"""vyre-info: what each target can do, how fragments and stages are laid out, and whether a card runs it all."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from vyre_dialect import __version__
from vyre_dialect.errors import CompileError
from vyre_dialect.isa.arrangements import Arrangement
from vyre_dialect.isa.forms import FORMS, MmaForm, forms_on
from vyre_dialect.isa.gate import gate
from vyre_dialect.isa.layouts import Role
from vyre_dialect.isa.targets import DEFAULT_ARCH, KIB, TARGETS, capabilities
from vyre_dialect.tools.console import run_tool
from vyre_dialect.tools.diagrams import TRANSPORTS, layout_picture, stage_picture
from vyre_dialect.tools.files import write_file
from vyre_dialect.tools.pictures import Picture

_PATH_HELP = "cooperative, or [wmma-|wgmma-|tcgen05-]A[.B][-SHAPE], as in f16-m16n8k16 or u8.s8"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vyre-info", description=__doc__)
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    parser.add_argument("--traceback", action="store_true", help="show where in vyre an internal error arose")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    commands: dict[str, Callable[[argparse.Namespace], int | None]]
    commands = {"forms": _forms, "gate": _gate, "targets": _targets, "layout": _layout, "stage": _stage}
    commands |= {"self-test": _self_test}
    add: dict[str, Callable[..., object]] = {}
    for name, command in commands.items():
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(command=command)
        add[name] = subparser.add_argument
    for name in ("forms", "gate"):
        add[name]("--arch", default=DEFAULT_ARCH, help=f"the target (default: {DEFAULT_ARCH})")
        add[name]("--device-name", help="the card, as in 'NVIDIA GeForce RTX 2060'")
    for name in ("forms", "gate", "targets", "self-test"):
        add[name]("--json", action="store_true", help="print JSON")
    for name in ("layout", "stage"):
        add[name]("--svg", type=Path, metavar="FILE", help="write the picture there")
    add["gate"]("--path", required=True, help=_PATH_HELP)
    add["gate"]("--require-mma", action="store_true", help="fail on a fallback")
    add["layout"]("form", nargs="?", default="f16-m16n8k16", help="as `forms` spells it, or a path: s8-m16n8k32")
    add["layout"]("--operand", choices=[role.value for role in Role], help="draw only this one")
    add["layout"]("--lane", type=int, default=0, help="the lane to mark")
    add["stage"]("--arrangement", choices=[each.value for each in Arrangement], default=Arrangement.SWIZZLED.value)
    add["stage"]("--transport", choices=TRANSPORTS, default="ldmatrix")
    add["stage"]("--row-bytes", type=int, default=128, help="the width of the stage (default: 128)")
    add["stage"]("--transposed", action="store_true", help="k runs down the rows")
    add["self-test"]("--device", choices=["auto", "cuda", "sim"], default="auto", help="auto: the GPU, if there is one")
    add["self-test"]("--only", default="", metavar="TEXT", help="run the rows whose names hold it")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    flags = _parser().parse_args(argv)
    return run_tool("vyre-info", lambda: flags.command(flags) or 0, flags.traceback)


def _forms(flags: argparse.Namespace) -> None:
    """List a target's MMA instructions. Each wgmma is shown at its greatest n, and each tcgen05 with its types."""
    target = capabilities(flags.arch, flags.device_name)
    forms = forms_on(target)
    if flags.json:
        rows = [
            {"instruction": form.instruction, "label": form.label, "targets": str(form.availability)}
            | {"name": form.name, "min_ptx": "{}.{}".format(*form.min_ptx), "emulated": form.is_emulated_on(target)}
            for form in forms
        ]
        print(json.dumps(rows, indent=2))
        return
    for form in forms:
        print(form.name + ("  (emulated)" if form.is_emulated_on(target) else ""))
    if not forms:
        print(f"{target} offers no MMA; products take the cooperative path", file=sys.stderr)


def _gate(flags: argparse.Namespace) -> None:
    """Say what runs when a path is asked of a target, and why."""
    target = capabilities(flags.arch, flags.device_name)
    decision = gate(flags.path, target)
    if (reason := decision.reason) and flags.require_mma:
        raise CompileError(f"{flags.path} falls back to {decision.selected}: {reason}")
    facts = {"target": str(target), "requested": decision.requested, "selected": decision.selected}
    facts |= {"class": decision.instruction_class}
    facts |= {"instruction": decision.form.instruction} if decision.form else {}
    facts |= {"fallback": reason.kind.value, "reason": reason.message} if reason else {}
    print(json.dumps(facts, indent=2) if flags.json else "\n".join(f"{k + ':':<13}{v}" for k, v in facts.items()))


def _targets(flags: argparse.Namespace) -> None:
    """List the targets and their limits."""
    rows = [
        {
            "arch": target.arch,
            "min_ptx": "{}.{}".format(*target.min_ptx) if target.prints_ptx else "-",
            "shared_kib": target.shared_bytes // KIB,
            "forms": len(forms_on(target)),
            "operand_types": " ".join(dict.fromkeys(form.a.name for form in forms_on(target))) or "-",
        }
        for target in TARGETS.values()
    ]
    if flags.json:
        print(json.dumps(rows, indent=2))
        return
    for row in (rows[0].keys(), *(row.values() for row in rows)):
        print("{:<9}{:<9}{:>10}{:>7}  {}".format(*row))


def _layout(flags: argparse.Namespace) -> None:
    """Draw which lane holds which cell of a form's operands."""
    roles = [Role(flags.operand)] if flags.operand else list(Role)
    _show(layout_picture(_find_form(flags.form), roles, flags.lane), flags.svg)


def _stage(flags: argparse.Namespace) -> None:
    """Draw which banks a transport hits in a stage of shared memory."""
    _show(stage_picture(Arrangement(flags.arrangement), flags.transport, flags.row_bytes, flags.transposed), flags.svg)


def _self_test(flags: argparse.Namespace) -> int:
    """Try each feature that the compiler relies on, from a copy to whole kernels."""
    from vyre_dialect.tools.self_test import runner

    return runner.main(flags.device, flags.only, flags.json)


def _find_form(name: str) -> MmaForm:
    spelled = (form for form in FORMS if name in (form.name, form.label, form.shape))
    if form := next(spelled, None) or next(
        filter(None, (gate(name, target).form for target in TARGETS.values())), None
    ):
        return form
    raise CompileError(f"no tensor-core instruction computes {name}; `vyre-info forms` lists those that exist")


def _show(picture: Picture, svg: Path | None) -> None:
    if svg:
        write_file(svg, picture.svg())
    else:
        print(picture.text(has_colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR")))


if __name__ == "__main__":
    sys.exit(main())
