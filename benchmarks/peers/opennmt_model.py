"""The reference model, as OpenNMT-tf's command line loads it."""

from opennmt import decoders, encoders, inputters, layers, models
from tensorflow_addons.seq2seq import LuongAttention


def model():
    source, target = (inputters.WordEmbedder(embedding_size=256) for _ in range(2))
    encoder = encoders.LSTMEncoder(num_layers=1, num_units=128, bidirectional=True, dropout=0.3)
    decoder = decoders.AttentionalRNNDecoder(
        num_layers=1,
        num_units=256,
        dropout=0.3,
        bridge_class=layers.DenseBridge,
        attention_mechanism_class=LuongAttention,
    )
    return models.SequenceToSequence(source, target, encoder, decoder)
