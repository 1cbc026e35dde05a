"""One encoder, and the decoders that read it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from seqflow.nn.attention import AdditiveAttention, Memory
from seqflow.nn.checkpoint import Shaped
from seqflow.nn.recurrent import Bidirectional, Recurrent, locked_dropout
from seqflow.text.vocabulary import PAD


@dataclass(frozen=True)
class Shape:
    vocabulary: int
    outputs: int
    """The vocabulary's first so many tokens are those that the target side has."""
    decoder: Literal["stacked", "textbook"]
    attends: bool
    embedding: int
    width: int
    layers: int
    dropout: float
    max_output: int | None = None


class Decoded(NamedTuple):
    features: Tensor
    """(time, rows, size), for the output layer."""
    state: Tensor
    """(layers, 2, rows, width)"""
    attention: Tensor | None
    """(time, rows, source)"""


class StackedDecoder(nn.Module):
    """An LSTM, then attention, then an LSTM.

    Neither LSTM waits for the other's earlier steps, so a whole teacher-forced sentence is three calls and not a
    loop. The context is also added to the output, where a source token's own vector can vote for its translation.
    """

    layers = 2

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        size, width, self.dropout = shape.embedding, shape.width, shape.dropout
        self.first = Recurrent("lstm", size, width, layers=1, dropout=0)
        self.attention = AdditiveAttention(width, 2 * width, max(width // 2, 8)) if shape.attends else None
        self.second = Recurrent("lstm", width + size * shape.attends, width, layers=1, dropout=0)
        self.merge, self.norm = nn.Linear(2 * width + size * shape.attends, size), nn.LayerNorm(size)
        self.value, self.value_norm = nn.Linear(2 * width, size), nn.LayerNorm(size)

    def values(self, states: Tensor, embedded: Tensor) -> Tensor:
        values: Tensor = self.value_norm(self.value(states)) + embedded
        return values.to(states.dtype)

    def forward(self, embedded: Tensor, state: Tensor, memory: Memory) -> Decoded:
        rate = self.dropout * self.training
        read, first_state = self.first(embedded, state[:1])
        context, weights = self.attention(read, memory) if self.attention else (None, None)
        both = locked_dropout(read if context is None else torch.cat([read, context], 2), rate)
        written, second_state = self.second(both, state[1:])
        features = self.merge(torch.cat([both, locked_dropout(written, rate)], 2))
        features = self.norm(features if context is None else features + context / 2)
        return Decoded(locked_dropout(features, rate / 2), torch.cat([first_state, second_state]), weights)


class TextbookDecoder(nn.Module):
    """One LSTM whose last state asks for the context, which it is then fed. So it must go a step at a time."""

    layers = 1

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width, self.dropout = shape.width, shape.dropout
        self.attention = AdditiveAttention(width, 2 * width, width) if shape.attends else None
        self.from_token = nn.Linear(shape.embedding, 4 * width)
        self.from_state = nn.Linear(width + 2 * width * shape.attends, 4 * width, bias=False)

    def values(self, states: Tensor, embedded: Tensor) -> Tensor:
        return states

    def forward(self, embedded: Tensor, state: Tensor, memory: Memory) -> Decoded:
        (hidden, cell), steps, weights = state[0], [], []
        context = hidden[:, :0]
        for from_token in self.from_token(embedded):
            if self.attention:
                [context], weight = self.attention(hidden[None], memory)
                weights.append(weight)
            entry, keep, new, show = (from_token + self.from_state(torch.cat([hidden, context], 1))).chunk(4, 1)
            cell = keep.sigmoid() * cell.float() + entry.sigmoid() * new.tanh()
            hidden = (show.sigmoid() * cell.tanh()).to(show.dtype)
            steps.append(torch.cat([hidden, context], 1))
        features = torch.cat([torch.stack(steps), embedded.to(hidden.dtype)], 2) if weights else torch.stack(steps)
        features = locked_dropout(features, self.dropout * self.training)
        return Decoded(features, torch.stack([hidden.float(), cell])[None], torch.cat(weights) if weights else None)


class EncoderDecoder(Shaped):
    """Both sides share one vocabulary. The stacked network also has one vector a token for reading and for writing,
    so copying a name or a number is easy to learn.
    """

    shape: Shape
    shape_type = Shape

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        is_stacked = shape.decoder == "stacked"
        self.vectors = nn.Parameter(torch.randn(shape.vocabulary, shape.embedding) / shape.embedding**0.5)
        self.encoder = Bidirectional(shape.embedding, shape.width, shape.layers, shape.dropout)
        self.decoder = StackedDecoder(shape) if is_stacked else TextbookDecoder(shape)
        self.bridge = nn.Linear(2 * shape.width, self.decoder.layers * 2 * shape.width)
        size = shape.width + (2 * shape.width + shape.embedding) * shape.attends
        self.output = None if is_stacked else nn.Parameter(torch.randn(shape.outputs, size) / size)
        self.bias = nn.Parameter(torch.zeros(shape.outputs))

    def embed(self, ids: Tensor) -> Tensor:
        embedded: Tensor = functional.embedding(ids, self.vectors) * self.shape.embedding**0.5
        return embedded

    def encode(self, source: Tensor, embedded: Tensor | None = None) -> tuple[Memory, Tensor]:
        """The memory, and the decoder's first state. source: (time, batch), padded on the right"""
        is_padding, width, attention = source == PAD, self.shape.width, self.decoder.attention
        lengths, embedded = (~is_padding).sum(0), self.embed(source) if embedded is None else embedded
        states = self.encoder(embedded, lengths)
        rows = torch.arange(len(lengths), device=source.device)
        last = torch.cat([states[lengths - 1, rows, :width], states[0, :, width:]], 1)
        state = self.bridge(last).tanh().view(len(rows), -1, 2, width).permute(1, 2, 0, 3).contiguous()
        states = locked_dropout(states, self.shape.dropout * self.training).transpose(0, 1).contiguous()
        bias = torch.where(is_padding.T, -torch.inf, 0)
        if not attention:
            return Memory(states[..., :0], states[..., :0], bias), state
        return Memory(self.decoder.values(states, embedded.transpose(0, 1)), attention.key(states), bias), state

    def decode(self, embedded: Tensor, state: Tensor, memory: Memory) -> Decoded:
        """embedded: (time, rows, embedding), the tokens before those to predict."""
        decoded: Decoded = self.decoder(locked_dropout(embedded, self.shape.dropout * self.training), state, memory)
        return decoded

    def logits(self, features: Tensor) -> Tensor:
        weights = self.vectors[: self.shape.outputs] if self.output is None else self.output
        return functional.linear(features, weights, self.bias)
