"""What a run shows in Prefect's UI: its progress and its summary."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

import httpx
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.client.orchestration import get_client
from prefect.exceptions import PrefectException
from prefect.runtime import flow_run

from seqflow.base.errors import Cancelled
from seqflow.base.progress import listening
from seqflow.report.wording import member_rows, score_rows, standing

_SECONDS_BETWEEN_REPORTS = 2


@contextmanager
def reporting_progress() -> Iterator[None]:
    """Mirror each progress bar into the UI, and notice there that the run has been cancelled."""
    bars: dict[str, Any] = {}
    last = time.monotonic()

    def report(title: str, done: float, detail: str) -> None:
        nonlocal last
        if time.monotonic() - last < _SECONDS_BETWEEN_REPORTS and not (done >= 1 and title in bars):
            return
        try:
            if title not in bars:
                bars[title] = create_progress_artifact(0, description=title)
            update_progress_artifact(
                bars.pop(title) if done >= 1 else bars[title], min(100 * done, 100), f"{title}: {detail}"
            )
            with get_client(sync_client=True) as client:
                state = client.read_flow_run(UUID(flow_run.id)).state
        except (httpx.HTTPError, PrefectException):  # training is worth more than its progress bar
            state = None
        last = time.monotonic()
        if state and (state.is_cancelling() or state.is_cancelled()):
            raise Cancelled

    with listening(report):
        yield


def _inert(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~!#])", r"\\\1", text).replace("\n", " ")


def summarise(result: dict[str, Any], mlflow_link: str) -> None:
    lines = [f"## {_inert(result['name'])}", ""]
    if "scores" in result:
        lines += [_inert(standing(result)), "", _inert(result["verdict"])]
        for headings, *rows in (score_rows(result), member_rows(result)):
            lines += ["", *(f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *rows))]
    lines += ["", f"[This run in MLflow]({mlflow_link}) has the report, which is also at {_inert(result['report'])}"]
    create_markdown_artifact("\n".join(lines), key="summary", description=_inert(result["name"]))
