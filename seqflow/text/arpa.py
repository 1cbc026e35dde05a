"""Writing a Kneser-Ney model as an ARPA file, which KenLM, SRILM and speech decoders read."""

import re
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqflow.base.errors import InputError
from seqflow.text.kneser_ney import KneserNey
from seqflow.text.pieces import map_pieces
from seqflow.text.vocabulary import BOS, EOS, MARKS, PAD, UNK, Vocabulary

_BATCH_ROWS = 200_000
_KENLM_ORDERS = range(2, 7)


def arpa_names(vocabulary: Vocabulary) -> list[str]:
    """Each id's word in the file. Whitespace, and text that spells <s> or </s>, is percent-encoded.

    A corpus that writes its own rare words as <unk> keeps that name, since other tools will score it so.
    """
    special = re.compile(r"\s|%(?=[0-9A-F]{2})|^<(?=/?s>$)")
    names = [special.sub(lambda match: quote(match[0]), token) for token in vocabulary.tokens]
    names[BOS], names[EOS] = "<s>", "</s>"
    if "<unk>" in names[len(MARKS) :]:
        names[UNK] = "%3Cunk>"
    return names


def write_arpa(model: KneserNey, vocabulary: Vocabulary, path: Path) -> None:
    if model.order not in _KENLM_ORDERS:
        raise InputError(
            f"KenLM loads ARPA files of order 2 to 6, and this model's is {model.order}. Train with --order 2 or more."
        )
    names = pa.array(arpa_names(vocabulary))
    sizes = [len(level.key) for level in model.levels]
    with path.open("wb") as file:
        file.write(b"\\data\\\n")
        for n, size in enumerate(sizes, start=1):
            file.write(f"ngram {n}={size - (n == 1)}\n".encode())
        for n, size in enumerate(sizes, start=1):
            file.write(f"\n\\{n}-grams:\n".encode())
            starts = range(PAD + 1 if n == 1 else 0, size, _BATCH_ROWS)
            blocks = ((n, np.arange(start, min(start + _BATCH_ROWS, size))) for start in starts)
            file.writelines(map_pieces(lambda block: _lines(model, names, *block), blocks))
        file.write(b"\n\\end\\\n")


def _lines(model: KneserNey, names: pa.Array, n: int, rows: NDArray[np.intp]) -> pa.Buffer:
    level = model.levels[n - 1]
    columns, context = [], rows
    for below in reversed(model.levels[:n]):
        context, token = np.divmod(below.key.take(context), model.vocabulary_size)
        columns.append(token)
    # Here EOS is also the context at the start of a line. ARPA uses <s> for that.
    backoff = level.backoff.take(rows)
    if n == 1:
        backoff[rows == BOS], backoff[rows == EOS] = level.backoff[EOS], 1
    else:
        columns[-1][columns[-1] == EOS] = BOS
    words = pc.binary_join_element_wise(*(names.take(column) for column in reversed(columns)), " ")
    fields = [_log10(level.probability.take(rows)), words, *([_log10(backoff)] if n < model.order else [])]
    lines = pa.concat_arrays([pc.binary_join_element_wise(*fields, "\t"), pa.array([""])])
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()


def _log10(values: NDArray[np.float32]) -> pa.Array:
    with np.errstate(divide="ignore"):
        return pa.array(np.log10(values).clip(-99, 0)).cast(pa.string())
