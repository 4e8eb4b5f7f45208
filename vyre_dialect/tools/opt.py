"""vyre-opt: reads MLIR, runs passes on it and prints the result, with the flags of xdsl-opt."""

import argparse
import atexit
import dataclasses
import difflib
import gc
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.metadata import version
from io import StringIO
from pathlib import Path
from types import NoneType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.universe import XDSL_UNIVERSE
from xdsl.utils.arg_spec import ArgSpec, ArgSpecConvertible, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException
from xdsl.utils.target import Target

from vyre_dialect.errors import CompileError, VyreError
from vyre_dialect.ir.diagnostics import collect_remarks
from vyre_dialect.tools.files import write_file
from vyre_dialect.universe import UNIVERSE
from vyre_dialect.upstream.context import make_context
from vyre_dialect.upstream.parser import decode_source, parse_module, read_source
from vyre_dialect.upstream.printer import print_module
from vyre_dialect.upstream.verify import verify_module

Configurable = TypeVar("Configurable", bound=ArgSpecConvertible)

_SEPARATOR = "// -----"
_CODE = re.compile(r"^[ \t]*[^/\s]", re.MULTILINE)
_LONGEST_QUOTED_LINE = 200
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "a word or quoted text"}
_FLAGS = {
    "--remarks": "say on stderr what became of each loop nest, and why",
    "--split-input-file": f"treat the pieces between `{_SEPARATOR}` lines as separate inputs",
    "--verify-diagnostics": "print errors to stdout and exit with 0; fail if there is none",
    "--parsing-diagnostics": "the same as --verify-diagnostics",
    "--print-op-generic": "print ops in generic form",
    "--print-debuginfo": "print the location of each op",
    "--print-no-properties": "print properties as attributes",
    "--print-between-passes": "print the IR between passes",
    "--time-passes": "say on stderr how long each pass took",
    "--allow-unregistered-dialect": "read ops of unknown dialects, in generic form",
    "--disable-verify": "do not verify the IR",
    "--traceback": "show where in vyre an internal error arose",
}


def _argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vyre-opt",
        description=__doc__,
        epilog="example: vyre-opt matmul.mlir -p 'vyre-pipeline{arch=sm_80}' -t ptx",
    )
    parser.add_argument("input_file", nargs="?", default="-", help="an MLIR file (default: stdin)")
    passes = f"passes to run, with commas between: {', '.join(UNIVERSE.all_passes)}, or any of xDSL's"
    parser.add_argument("-p", "--passes", default="", help=passes)
    targets = f"what to print: mlir (the default), {', '.join(UNIVERSE.all_targets)}, or any of xDSL's targets"
    parser.add_argument("-t", "--target", default="mlir", help=targets)
    parser.add_argument("-o", "--output-file", default="-", help="written only on success (default: stdout)")
    parser.add_argument("-f", "--frontend", choices=["mlir"], help=argparse.SUPPRESS)
    parser.add_argument("-v", "--version", action="store_true", help="print the version and exit")
    for flag, description in _FLAGS.items():
        parser.add_argument(flag, action="store_true", help=description)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    options = _argument_parser().parse_args(argv)
    if argv is None:  # The process is ours. Its imports and IR live to the end, so collecting would only rescan them.
        gc.set_threshold(200_000, 50, 100)
        atexit.register(gc.freeze)
    filename, text = "<stdin>" if options.input_file == "-" else str(Path(options.input_file)), ""
    try:
        if options.version:
            print(f"vyre-opt {version('vyre-dialect')}, on xdsl {version('xdsl')}")
            return 0
        driver = _Driver(options)
        text = (
            decode_source(sys.stdin.buffer.read(), filename)
            if options.input_file == "-"
            else read_source(Path(filename))
        )
        _write(driver.process(text, filename), options.output_file)
    except VyreError as error:
        print(_describe(error, text, filename), file=sys.stderr)
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return 1
    except OSError as error:  # such as a full disk
        print(f"vyre-opt: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if options.traceback:
            raise
        print(f"vyre-opt: internal error: {error!r}; --traceback shows where it arose", file=sys.stderr)
        return 1
    return 0


class _Driver:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.context: Context = make_context(options.allow_unregistered_dialect)
        passes = XDSL_UNIVERSE.all_passes | UNIVERSE.all_passes
        self.passes = [_configure(spec, passes, "pass") for spec in _parse_specs(options.passes, "-p")]
        targets = _parse_specs(options.target, "-t")
        if len(targets) != 1:
            raise CompileError("-t takes one target")
        target: Target = _configure(targets[0], XDSL_UNIVERSE.all_targets | UNIVERSE.all_targets, "target")
        self.target = None if target.name == "mlir" else target

    def process(self, text: str, filename: str) -> str:
        expects_errors = self.options.verify_diagnostics or self.options.parsing_diagnostics
        outputs: list[str] = []
        errors = 0
        for piece in _split(text) if self.options.split_input_file else [text]:
            try:
                outputs.append(self._compile(piece, filename))
            except VyreError as error:
                if not expects_errors:
                    raise
                outputs.append(f"{_headline(error)}\n")
                errors += 1
        output = f"{_SEPARATOR}\n".join(outputs)
        if expects_errors and not errors:
            _write(output, "-")
            raise CompileError("an error was expected (--verify-diagnostics), but the input has none")
        return output

    def _compile(self, text: str, filename: str) -> str:
        module = parse_module(text, filename, self.context, verify=not self.options.disable_verify)
        passes = self._passes_to_run()
        output = StringIO()
        try:
            for position, each in enumerate(passes, start=1):
                self._apply(each, module)
                is_last = position == len(passes)
                if not self.options.disable_verify and not (is_last and self.target):
                    verify_module(module)
                if self.options.print_between_passes and not is_last:
                    _write(f"IR after {each.name}:\n{self._print(module)}\n", "-")
            if self.target is None:
                return self._print(module)
            self.target.emit(self.context, module, output)
        except DiagnosticException as error:
            raise CompileError(str(error)) from None
        return output.getvalue()

    def _passes_to_run(self) -> list[ModulePass]:
        """Opens vyre-pipeline up where the user asks to see its steps."""
        if not (self.options.print_between_passes or self.options.time_passes):
            return self.passes
        from vyre_dialect.passes.pipeline import Pipeline

        return [step for each in self.passes for step in (each.passes() if isinstance(each, Pipeline) else [each])]

    def _apply(self, each: ModulePass, module: ModuleOp) -> None:
        start = time.perf_counter()
        with collect_remarks() as remarks:
            try:
                each.apply(self.context, module)
            finally:
                if self.options.remarks:
                    sys.stderr.writelines(f"{remark}\n" for remark in remarks)
        if self.options.time_passes:
            print(f"Pass {each.name} took {time.perf_counter() - start:.3f} seconds", file=sys.stderr)

    def _print(self, module: ModuleOp) -> str:
        return print_module(
            module,
            generic=self.options.print_op_generic,
            debug_info=self.options.print_debuginfo,
            properties_as_attributes=self.options.print_no_properties,
        )


def _parse_specs(text: str, flag: str) -> list[ArgSpec]:
    try:
        return list(parse_pipeline(text.strip()))
    except ArgSpecParseError as error:
        pointer = str(error).split("\n", 2)[2].rstrip()
        raise CompileError(f"cannot read {flag}; write name{{option=value option=value}},name\n{pointer}") from None


def _configure(spec: ArgSpec, known: Mapping[str, Callable[[], type[Configurable]]], what: str) -> Configurable:
    """Builds the pass or target that `spec` names, with an error that names the faulty option."""
    if spec.name not in known:
        ours = [name for name in known if name in UNIVERSE.all_passes | UNIVERSE.all_targets]
        raise CompileError(f"unknown {what} {spec.name!r}; {_suggest(spec.name, list(known), ours)}")
    kind = known[spec.name]()
    fields = {field.name.replace("_", "-"): field for field in dataclasses.fields(kind) if field.init}
    for option in spec.parameters:
        if option.replace("_", "-") not in fields:
            raise CompileError(f"{spec.name} has no option {option!r}; {_suggest(option, list(fields), list(fields))}")
    try:
        return kind.from_spec(spec)
    except ValueError as error:
        for option, values in spec.parameters.items():
            if f"given {values}," in str(error) or not values:
                wanted = _describe_type(get_type_hints(kind)[option.replace("-", "_")])
                raise CompileError(f"{ArgSpec(spec.name, {option: values})}: {option} takes {wanted}") from None
        raise CompileError(f"{spec.name}: {error}") from None


def _describe_type(type: Any) -> str:
    parts = [part for part in get_args(type) if part not in (NoneType, ...)]
    if get_origin(type) is tuple:
        return f"values with commas between, each {_describe_type(parts[0])}"
    return " or ".join(map(_describe_type, parts)) or _TYPE_NAMES.get(type, str(type))


def _suggest(name: str, candidates: list[str], listed: list[str]) -> str:
    if close := difflib.get_close_matches(name, candidates, n=1, cutoff=0.75):
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(listed)}" if listed else "it takes none"


def _split(text: str) -> Iterator[str]:
    """The pieces that hold more than comments, each padded so that it keeps its line numbers."""
    lines_before = 0
    for piece in text.split(_SEPARATOR):
        if _CODE.search(piece):
            yield "\n" * lines_before + piece
        lines_before += piece.count("\n")


def _headline(error: VyreError) -> str:
    return str(error) if error.location else f"vyre-opt: error: {error}"


def _describe(error: VyreError, text: str, filename: str) -> str:
    """The error, over the line that it points at."""
    place = error.location
    lines = text.split("\n", place.line) if place and place.file == filename else []
    if place is None or len(lines) < place.line:
        return _headline(error)
    line = lines[place.line - 1].rstrip().replace("\t", " ")
    if not line or len(line) > _LONGEST_QUOTED_LINE or not line.isprintable():
        return _headline(error)
    return f"{_headline(error)}\n{line}\n{'^':>{place.column}}"


def _write(output: str, destination: str) -> None:
    if destination == "-":
        sys.stdout.write(output)
        sys.stdout.flush()
        return
    write_file(Path(destination), output)


if __name__ == "__main__":
    sys.exit(main())
