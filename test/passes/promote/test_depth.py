"""The search for chains does about the same work for each layer of a model, however many came before."""

from benchmarks.decoder import decoder
from support.promotion import promote
from vyre_dialect.ir.chain import ChainOp
from vyre_dialect.passes.promote.chains.sources import Expansion


def test_earlier_layers_are_not_unfolded(monkeypatch):
    unfolded, unfold = [], Expansion.of
    monkeypatch.setattr(Expansion, "of", lambda *arguments: unfolded.append(None) or unfold(*arguments))

    def work_for(layers):
        unfolded.clear()
        module, _ = promote(decoder(layers), round_probabilities=True)
        assert sum(isinstance(op, ChainOp) for op in module.walk()) == layers
        return len(unfolded)

    assert work_for(3) <= 6 * work_for(1)
