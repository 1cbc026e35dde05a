"""A model as an MLflow model: a folder that opens wherever its requirements are installed."""

import pkgutil
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args, get_origin

import mlflow.pyfunc
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import Model as MlflowModel
from mlflow.models import ModelSignature
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array

from seqflow.base.errors import InputError
from seqflow.base.files import read_json
from seqflow.base.settings import Name
from seqflow.core.model import MANIFEST
from seqflow.jobs import JOBS
from seqflow.serving.predictor import Predictor, flattened
from seqflow.store.models import load_model

_REQUIREMENTS = ("mlflow", "numpy", "pandas", "pyarrow", "pydantic", "rich", "safetensors")
_NOT_FOR_SERVING = ("__pycache__", "flows", "tasks", "cli", "runtime")
_TYPES: dict[Any, Any] = {
    bool: "boolean",
    int: "long",
    float: "double",
    str: "string",
    Name: "string",
    list[str]: Array(DataType.string),
}


class BadRequest(MlflowException, InputError):
    """The scoring server passes on the message of an MlflowException, and of no other."""


class ServedModel:
    def __init__(self, path: str) -> None:
        self.predictor = Predictor(load_model(Path(path)))

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> list[Any] | pd.DataFrame:
        """A list when each answer is a single thing, such as a text; otherwise a table."""
        reading = JOBS[self.predictor.model.job].reading.model_fields
        given = {name: value for name, value in (params or {}).items() if name not in reading or len(value)}
        try:
            answers = flattened(self.predictor.predict(model_input, **given))
        except InputError as error:
            raise BadRequest(str(error), INVALID_PARAMETER_VALUE) from None
        return pd.DataFrame(answers) if answers and isinstance(answers[0], dict) else answers


def save_mlflow_model(model: Path, target: Path, run_id: str, model_id: str) -> None:
    """Wrap the model folder `model`, with the library's code, as the MLflow model `target`."""
    job = JOBS[(manifest := read_json(model / MANIFEST))["job"]]
    kind, members = pkgutil.resolve_name(job.model), [job.member(name) for name in manifest["members"]]
    requirements = {*_REQUIREMENTS, *(name for part in (kind, *members) for name in part.requirements)}
    answer = kind.answer_of(model)
    outputs = [ColSpec(_TYPES[own], name if len(answer) > 1 else None) for name, own in answer.items()]
    parameters = [
        ParamSpec(name, _TYPES[item[0]], [], (-1,))
        if (item := get_args(field.annotation))
        else ParamSpec(name, _TYPES[field.annotation], field.default)
        for name, field in job.options.model_fields.items()
    ]
    # MLflow drops a parameter that is not declared, and fills in one that is. Empty stands for not given.
    for name, field in job.reading.model_fields.items():
        is_list = get_origin(field.annotation) is list
        parameters.append(ParamSpec(name, "string", [], (-1,)) if is_list else ParamSpec(name, "string", ""))
    with tempfile.TemporaryDirectory() as scratch:
        code = Path(scratch, "seqflow")
        shutil.copytree(Path(__file__).parents[1], code, ignore=shutil.ignore_patterns(*_NOT_FOR_SERVING))
        mlflow.pyfunc.save_model(
            str(target),
            loader_module="seqflow.serving",
            data_path=str(model),
            code_paths=[str(code)],
            mlflow_model=MlflowModel(run_id=run_id, model_id=model_id),
            # With an input schema, MLflow would silently take a table's first column, whatever it held.
            signature=ModelSignature(outputs=Schema([*outputs]), params=ParamSchema(parameters)),
            input_example=kind.example,
            # Inferred requirements take seconds, and name builds such as torch==2.13.0+cpu that PyPI lacks.
            pip_requirements=[f"{name}=={version(name).split('+')[0]}" for name in sorted(requirements)],
        )
