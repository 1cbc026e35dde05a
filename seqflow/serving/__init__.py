"""A model at work: in Python, as an MLflow model, and over HTTP."""

from typing import Any


def _load_pyfunc(path: str) -> Any:
    """Every exported model, of any release, names this function to MLflow."""
    from seqflow.serving.mlflow_model import ServedModel

    return ServedModel(path)
