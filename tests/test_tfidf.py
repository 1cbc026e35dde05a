"""The baseline's TF-IDF part, beside scikit-learn's."""

import numpy as np
import pytest
from fitting import fit
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from seqflow.jobs.classifier.members import ngrams
from seqflow.jobs.classifier.tfidf import count_ngrams, weighted


def test_texts_are_as_alike_as_under_scikit_learns_tf_idf(prose):
    texts = [" ".join(word for word in line.lower().split() if word.isalpha()) for line in prose(60).splitlines()]
    keys, counts = count_ngrams(texts)
    idf = np.log((1 + len(texts)) / (1 + np.bincount(counts.indices))) + 1
    kinds = ({"ngram_range": (1, 2), "token_pattern": r"\S+"}, {"ngram_range": (2, 5), "analyzer": "char_wb"})
    theirs = sparse.hstack([TfidfVectorizer(sublinear_tf=True, **kind).fit_transform(texts) for kind in kinds])
    ours = weighted(counts, keys, idf)
    assert ours.nnz == theirs.nnz and np.allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-5)


@pytest.mark.parametrize(
    ("limit", "parts"), [({}, ["ngrams", "tfidf"]), ({"MOST_CLASSES": 2}, ["tfidf"]), ({"MOST_TOKENS": 9}, ["ngrams"])]
)
@pytest.mark.parametrize("multi_label", [False, True])
def test_each_choice_of_parts_learns_and_characters_see_through_typos(
    reviews, saved_table, tmp_path, monkeypatch, limit, parts, multi_label
):
    for name, value in limit.items():
        monkeypatch.setattr(ngrams, name, value)
    path = saved_table(reviews(300, classes=("bad", "good", "odd")))
    model = fit("classifier", path, tmp_path, use="baseline", multi_label=multi_label).model
    member, typos = model.members["ngrams"], ["awfull", "loveli", "puzling"]
    assert list(member.parts) == parts
    texts = [f"the soup and bed were {word}" for word in ["awful", "lovely", "puzzling", *typos * ("tfidf" in parts)]]
    assert member.predict(model.encode(texts)).argmax(1).tolist() == [0, 1, 2] * (len(texts) // 3)
    known, strange = member.familiarity(model.encode([texts[0], "quarterly tax figures"]))
    assert known > strange
