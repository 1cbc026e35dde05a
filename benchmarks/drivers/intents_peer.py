"""What people write in ten lines: `svm TRAIN TEST`, `minilm TRAIN TEST`, or the rate of `encode MODEL TEST`."""

import json
import os
import sys
import time

import pandas as pd

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
kind, first, test = sys.argv[1], sys.argv[2], pd.read_csv(sys.argv[3])

if kind == "svm":
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    train, model = pd.read_csv(first), make_pipeline(make_union(words, characters), LinearSVC())
    result = {"accuracy": model.fit(train["text"], train["label"]).score(test["text"], test["label"])}
elif kind == "minilm":
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression

    train, encoder = pd.read_csv(first), SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    model = LogisticRegression(C=100, max_iter=1000).fit(encoder.encode(train["text"].tolist()), train["label"])
    result = {"accuracy": model.score(encoder.encode(test["text"].tolist()), test["label"])}
else:
    from sentence_transformers import SentenceTransformer

    encoder, started = SentenceTransformer(first, device="cpu"), time.perf_counter()
    encoder.encode(test["text"].tolist())
    result = {"seconds": time.perf_counter() - started}
print(json.dumps(result))
