"""The ptx dialect: assembly, with named registers that may be written many times."""

import re

from xdsl.dialects.builtin import I64, ArrayAttr, IntegerAttr, StringAttr
from xdsl.ir import Dialect, Operation
from xdsl.irdl import IRDLOperation, irdl_op_definition, opt_prop_def, prop_def, region_def, traits_def
from xdsl.traits import HasParent, IsolatedFromAbove, NoTerminator
from xdsl.utils.exceptions import VerifyException

from vyre_dialect.isa.targets import TARGETS

SHARED_ARRAY = "$shared"  # the one array that holds all of a kernel's shared memory

_NAME = re.compile(r"[A-Za-z]\w*|[_$]\w+", re.ASCII)
_OPCODE = re.compile(r"\.?[a-z][\w.:]*", re.ASCII)
_GUARD = re.compile(r"!?%\w+", re.ASCII)
_PHRASE = re.compile(r'[\w .,:%$+\-|!<>\[\]{}()="]*', re.ASCII)  # nothing that could end a statement or start a comment
_NUMBERED_REGISTER = re.compile(r"(%[a-z]+)(\d{1,9})\b")
_REGISTER_BANK = re.compile(r"\.reg \.\w+ (%[a-z]+)<(\d{1,9})>")


def _require(op: Operation, pattern: re.Pattern[str], text: StringAttr, what: str) -> None:
    if not pattern.fullmatch(text.data):
        raise VerifyException(f"{op.name}: {text.data!a} is not {what}")


@irdl_op_definition
class ModuleOp(IRDLOperation):
    """One PTX file. `shared_alignment` is that of the dynamic shared array; `ptx.loc` counts `files` from 1.

    ```mlir
    ptx.module "sm_80" version "7.0" shared_alignment 1024 files ["matmul.mlir"] {
    }
    ```
    """

    name = "ptx.module"
    target = prop_def(StringAttr)
    version = prop_def(StringAttr)
    shared_alignment = opt_prop_def(IntegerAttr[I64])
    files = opt_prop_def(ArrayAttr[StringAttr])
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), NoTerminator())
    assembly_format = (
        "$target `version` $version (`shared_alignment` $shared_alignment^)? (`files` $files^)? attr-dict-with-keyword "
        "$body"
    )

    def verify_(self) -> None:
        if self.target.data not in TARGETS or not TARGETS[self.target.data].prints_ptx:
            raise VerifyException(f"{self.name}: {self.target.data!a} is no PTX target; name one such as sm_80")
        _require(self, re.compile(r"[0-9]+\.[0-9]"), self.version, "a version; write one such as 7.0")
        if not all(isinstance(op, EntryOp) for op in self.body.ops):
            raise VerifyException(f"{self.name}: it holds only kernels; put other ops into a ptx.entry")


@irdl_op_definition
class EntryOp(IRDLOperation):
    """A kernel: its name, parameters, tuning directives and declarations as PTX spells them, and notes for the reader.

    ```mlir
    ptx.module "sm_80" version "7.0" {
      ptx.entry "idle" [".u64 idle_0"] directives [".reqntid 32, 1, 1"] declares [".reg .b32 %r<1>"] notes [] {
        ptx.inst "ret"
      }
    }
    ```
    """

    name = "ptx.entry"
    entry = prop_def(StringAttr)
    parameters = prop_def(ArrayAttr[StringAttr])
    directives = prop_def(ArrayAttr[StringAttr])
    declarations = prop_def(ArrayAttr[StringAttr])
    notes = prop_def(ArrayAttr[StringAttr])
    body = region_def("single_block")
    traits = traits_def(HasParent(ModuleOp), NoTerminator())
    assembly_format = (
        "$entry $parameters `directives` $directives `declares` $declarations `notes` $notes attr-dict-with-keyword "
        "$body"
    )

    def verify_(self) -> None:
        _require(self, _NAME, self.entry, "a PTX name; use ASCII letters, digits and underscores")
        for phrase in (*self.parameters, *self.directives, *self.declarations):
            _require(self, _PHRASE, phrase, "one phrase of PTX; leave out semicolons and comments")
        if not all(isinstance(op, InstructionOp | LabelOp | LocOp) for op in self.body.ops):
            raise VerifyException(f"{self.name}: it holds only ptx.inst, ptx.label and ptx.loc; lower the other ops")
        instructions = [op for op in self.body.ops if isinstance(op, InstructionOp)]
        self._verify_registers(instructions)
        self._verify_branches(instructions)

    def _verify_registers(self, instructions: "list[InstructionOp]") -> None:
        banks = dict(_REGISTER_BANK.findall(" ".join(line.data for line in self.declarations)))
        text = " ".join(part.data for op in instructions for part in (op.guard, op.arguments) if part)
        for bank, number in dict.fromkeys(_NUMBERED_REGISTER.findall(text)):
            if int(number) >= int(banks.get(bank, 0)):
                raise VerifyException(f"{self.name}: {bank}{number} is not declared; add it to a .reg declaration")

    def _verify_branches(self, instructions: "list[InstructionOp]") -> None:
        labels = [op.label.data for op in self.body.ops if isinstance(op, LabelOp)]
        if len(known := set(labels)) < len(labels):
            raise VerifyException(f"{self.name}: two labels share a name; rename one")
        for op in instructions:
            if op.opcode.data == "bra" and (target := op.arguments.data if op.arguments else "") not in known:
                raise VerifyException(f"{self.name}: there is no label {target!a} to branch to; add a ptx.label")


@irdl_op_definition
class InstructionOp(IRDLOperation):
    """One instruction, which runs only where its guard holds if it has one.

    ```mlir
    ptx.inst "ld.global.b32" "%r1, [%rd0+16]" if "!%p0"
    ```
    """

    name = "ptx.inst"
    opcode = prop_def(StringAttr)
    arguments = opt_prop_def(StringAttr)
    guard = opt_prop_def(StringAttr)
    assembly_format = "$opcode ($arguments^)? (`if` $guard^)? attr-dict"

    def verify_(self) -> None:
        _require(self, _OPCODE, self.opcode, "an opcode; give the operands as a second string")
        if self.arguments:
            _require(self, _PHRASE, self.arguments, "a list of operands; leave out semicolons and comments")
        if self.guard:
            _require(self, _GUARD, self.guard, "a guard; write a predicate such as %p0 or !%p0")


@irdl_op_definition
class LabelOp(IRDLOperation):
    """A place to branch to.

    ```mlir
    ptx.label "$loop0"
    ```
    """

    name = "ptx.label"
    label = prop_def(StringAttr)
    assembly_format = "$label attr-dict"

    def verify_(self) -> None:
        _require(self, _NAME, self.label, "a PTX name; use ASCII letters, digits and underscores")


@irdl_op_definition
class LocOp(IRDLOperation):
    """The file, line and column that the instructions after it came from.

    ```mlir
    ptx.loc 1, 12, 5
    ```
    """

    name = "ptx.loc"
    file = prop_def(IntegerAttr[I64])
    line = prop_def(IntegerAttr[I64])
    column = prop_def(IntegerAttr[I64])
    assembly_format = "$file `,` $line `,` $column attr-dict"


Ptx = Dialect("ptx", [ModuleOp, EntryOp, InstructionOp, LabelOp, LocOp])
