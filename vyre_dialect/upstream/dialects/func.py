"""func.call, whose callee the module's verifier looks up."""

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation
from xdsl.utils.exceptions import VerifyException

from vyre_dialect.upstream.supplement import Amendment, Supplement


def _verify_call(op: Operation) -> None:
    if not isinstance(op.properties.get("callee"), SymbolRefAttr):
        raise VerifyException("it needs a callee")


SUPPLEMENT = Supplement(amendments={"func.call": Amendment(verify=_verify_call)})
