"""We read what upstream prints, and upstream reads what we print as the same program."""

import pytest

from support.normal_form import DATA, mlir_opt, needs_mlir_opt, normalized, programs
from vyre_dialect.upstream.text.parser import parse_module
from vyre_dialect.upstream.text.printer import print_module

each_dialect = pytest.mark.parametrize("path", sorted((DATA / "upstream").glob("*.mlir")), ids=lambda path: path.stem)


@each_dialect
def test_we_read_back_what_we_print(path):
    module = parse_module(path.read_text(encoding="utf-8"))
    custom = print_module(module)
    for text in (custom, print_module(module, generic=True), print_module(module, debug_info=True)):
        assert print_module(parse_module(text)) == custom


@needs_mlir_opt
@each_dialect
@pytest.mark.parametrize("form", ["--mlir-print-debuginfo", "--mlir-print-op-generic"])
def test_upstream_reads_back_the_same_program(path, form):
    source = path.read_text(encoding="utf-8")
    wanted = mlir_opt(source, "--mlir-print-local-scope")
    for module in (parse_module(source), parse_module(mlir_opt(source, form))):
        for generic in (False, True):
            assert mlir_opt(print_module(module, generic=generic), "--mlir-print-local-scope") == wanted


@needs_mlir_opt
@pytest.mark.parametrize("file", ["loops", "memrefs", "tensors", "vectors"])
def test_upstream_accepts_the_normal_form(file):
    texts = [print_module(normalized(case.text)) for case in programs(file)]
    assert mlir_opt("// -----\n".join(texts), "--split-input-file").count("module {") == len(texts)
