"""The latent-state language model."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from seqflow.nn.checkpoint import Shaped
from seqflow.nn.recurrent import Cell, Recurrent


@dataclass(frozen=True)
class Shape:
    vocabulary: int
    embedding: int
    width: int
    layers: int
    cell: Cell
    dropout: float


class RecurrentLanguageModel(Shaped):
    """Embed, run the recurrent layers, and score each token by its own embedding (Press and Wolf 2017)."""

    shape: Shape
    shape_type = Shape

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Parameter(torch.randn(shape.vocabulary, shape.embedding) * 0.8 / shape.embedding**0.5)
        # As output weights the embeddings must be small, and as inputs they should not be.
        self.norm = nn.LayerNorm(shape.embedding)
        self.recurrent = Recurrent(shape.cell, shape.embedding, shape.width, shape.layers, shape.dropout)
        self.project = nn.Linear(shape.width, shape.embedding, bias=False)
        self.bias = nn.Parameter(torch.zeros(shape.vocabulary))

    def forward(self, ids: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The output after each token, and the state after the last.

        ids: (time, batch); output: (time, batch, width)
        """
        outputs, last_state = self.recurrent(self.norm(functional.embedding(ids, self.embedding)), state)
        return outputs, last_state

    def logits(self, outputs: Tensor, candidates: Tensor | None = None, shift: Tensor | float = 0.0) -> Tensor:
        """Scores for the next token, over the vocabulary or over `candidates`, in fp32.

        outputs: (positions, width); returns (positions, vocabulary or candidates)
        """
        weight: Tensor = self.embedding
        bias: Tensor = self.bias
        if candidates is not None:
            weight, bias = functional.embedding(candidates, weight), bias[candidates] + shift
        return functional.linear(self.project(outputs), weight, bias).float()
