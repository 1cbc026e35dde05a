"""Joey NMT's recurrent model on Multi30k, for a fixed time. It runs in Joey NMT's own environment.

python joeynmt_peer.py MULTI30K_FOLDER SCRATCH SECONDS
"""

import contextlib
import gzip
import json
import sys
import time
from importlib.metadata import version
from pathlib import Path

import sacrebleu
import sentencepiece
from joeynmt.config import parse_global_args
from joeynmt.prediction import predict, prepare
from joeynmt.training import TrainManager

source, scratch, seconds = Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3])
for stem in ("train", "val", "test_2016_flickr"):
    for side in ("en", "fr"):
        (scratch / f"{stem}.{side}").write_bytes(gzip.decompress((source / f"{stem}.{side}.gz").read_bytes()))
sentencepiece.SentencePieceTrainer.train(
    input=[scratch / "train.en", scratch / "train.fr"],
    model_prefix=scratch / "pieces",
    vocab_size=6000,
    model_type="bpe",
    character_coverage=1,
    minloglevel=2,
)
side = {
    "level": "bpe",
    "max_length": 60,
    "tokenizer_type": "sentencepiece",
    "tokenizer_cfg": {"model_file": str(scratch / "pieces.model")},
}
part = {
    "type": "recurrent",
    "rnn_type": "gru",
    "hidden_size": 256,
    "num_layers": 1,
    "dropout": 0.1,
    "embeddings": {"embedding_dim": 256, "scale": True, "dropout": 0.1},
}
(scratch / "model").mkdir(exist_ok=True)
RATE = 2e-3
config = {
    "name": "peer",
    "model_dir": str(scratch / "model"),
    "use_cuda": False,
    "data": {"train": str(scratch / "train"), "dev": str(scratch / "val"), "test": str(scratch / "test_2016_flickr")}
    | {"src": side | {"lang": "en"}, "trg": side | {"lang": "fr"}},
    "testing": {
        "beam_size": 5,
        "beam_alpha": 1.0,
        "batch_size": 50,
        "batch_type": "sentence",
        "max_output_length": 70,
        "eval_metrics": [],
    },
    # Its plateau schedule crashes with this torch, so the rate is lowered below, in a line.
    "training": {
        "optimizer": "adamw",
        "learning_rate": RATE,
        "batch_size": 64,
        "normalization": "tokens",
        "label_smoothing": 0.1,
    }
    | {
        "clip_grad_norm": 1.0,
        "scheduling": "exponential",
        "decrease_factor": 1.0,
        "epochs": 100,
        "validation_freq": 10**9,
        "logging_freq": 100,
    },
    "model": {
        "initializer": "xavier_uniform",
        "embed_initializer": "xavier_uniform",
        "bias_initializer": "zeros",
        "tied_softmax": True,
    }
    | {"encoder": part | {"bidirectional": True}}
    | {
        "decoder": part
        | {"attention": "bahdanau", "input_feeding": True, "init_hidden": "bridge", "hidden_dropout": 0.1}
    },
}


class OutOfTime(Exception):
    pass


class Timed(TrainManager):
    def _train_step(self, batch):
        if (done := (time.perf_counter() - started) / seconds) >= 1:
            raise OutOfTime
        for group in self.optimizer.param_groups:
            group["lr"] = RATE * min(1, 0.05 + 30 * done, 2 * (1 - done))
        return super()._train_step(batch)


with contextlib.redirect_stdout(sys.stderr):
    arguments = parse_global_args(config, rank=0, mode="train")
    model, train, valid, test = prepare(arguments, rank=0, mode="train")
    shared = {name: getattr(arguments, name) for name in ("device", "n_gpu", "num_workers", "autocast")}
    trainer = Timed(
        rank=0,
        model=model,
        model_dir=scratch / "model",
        seed=0,
        train_args=arguments.train,
        dev_args=arguments.test,
        **shared,
    )
    started = time.perf_counter()
    with contextlib.suppress(OutOfTime):
        trainer.train_and_validate(train, valid)
    started = time.perf_counter()
    translations = predict(
        model=model, data=test, args=arguments.test, compute_loss=False, normalization="none", **shared
    )[2]
    rate = len(translations) / (time.perf_counter() - started)
references = (scratch / "test_2016_flickr.fr").read_text(encoding="utf-8").splitlines()
bleu = sacrebleu.corpus_bleu(translations, [references], lowercase=True).score
print(json.dumps({"bleu": bleu, "rate": rate, "pairs": 64 * trainer.stats.steps, "version": version("joeynmt")}))
