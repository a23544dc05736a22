"""The components that YAML can name, one in each module, and what users need to write their own."""

from expframe.components import initializers
from expframe.components.attention_decoder import AttentionDecoder
from expframe.components.character_encoder import CharacterEncoder
from expframe.components.classifier import Classifier
from expframe.components.concat import Concat
from expframe.components.cosine_similarity import CosineSimilarity
from expframe.components.crf import CRF
from expframe.components.dense import Dense
from expframe.components.dropout import Dropout
from expframe.components.embedding import Embedding
from expframe.components.flatten import Flatten
from expframe.components.graft import Graft
from expframe.components.in_batch_negatives import InBatchNegatives
from expframe.components.language_model import LanguageModel
from expframe.components.pool import Pool
from expframe.components.pre_classifier import PreClassifier
from expframe.components.pretrained_encoder import PretrainedEncoder
from expframe.components.pretrained_language_model import PretrainedLanguageModel
from expframe.components.pretrained_seq2seq import PretrainedSeq2Seq
from expframe.components.regressor import Regressor
from expframe.components.rnn import RNN
from expframe.components.text_cnn import TextCNN
from expframe.components.transformer_decoder import TransformerDecoder
from expframe.components.transformer_encoder import TransformerEncoder
from expframe.contract import Answer, Component, Features, Loss, Prediction, Scope, Table

__all__ = [
    "CRF",
    "RNN",
    "Answer",
    "AttentionDecoder",
    "CharacterEncoder",
    "Classifier",
    "Component",
    "Concat",
    "CosineSimilarity",
    "Dense",
    "Dropout",
    "Embedding",
    "Features",
    "Flatten",
    "Graft",
    "InBatchNegatives",
    "LanguageModel",
    "Loss",
    "Pool",
    "PreClassifier",
    "Prediction",
    "PretrainedEncoder",
    "PretrainedLanguageModel",
    "PretrainedSeq2Seq",
    "Regressor",
    "Scope",
    "Table",
    "TextCNN",
    "TransformerDecoder",
    "TransformerEncoder",
    "initializers",
]
