"""Answering over HTTP, through MLflow's scoring server."""

import gc
import json
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import uvicorn
from mlflow.models import Model as MlflowModel
from mlflow.pyfunc import scoring_server
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import JSONResponse

from seqflow.devices import choose_device
from seqflow.jobs import load_model
from seqflow.ports import LOOPBACK, listen
from seqflow.predictor import Predictor
from seqflow.progress import log
from seqflow.serving import ServedModel

MAX_REQUEST_BYTES = 20_000_000
LOOK_SECONDS = 3
_MAX_PADDED_CHARACTERS = 100_000_000

Message = dict[str, Any]


class Following:
    """Stands where the scoring server expects a model, and swaps in whichever one `find` names now."""

    def __init__(self, find: Callable[[], Path], device: str) -> None:
        self.find, self.device, self.folder = find, choose_device(device), find()
        self.metadata = MlflowModel()
        # One thread answers. torch would start a pool of its own for each, and they would fight for the cores.
        self.worker = ThreadPoolExecutor(1)
        self.model = self._load(self.folder)

    def _load(self, folder: Path) -> ServedModel:
        return ServedModel(Predictor(self.worker.submit(load_model, folder, self.device).result()))

    def predict(self, data: Any, params: dict[str, Any] | None = None) -> Any:
        return self.worker.submit(self.model.predict, data, params).result()

    def follow(self) -> None:
        complaint = ""
        while True:
            time.sleep(LOOK_SECONDS)
            try:
                if (folder := self.find()) != self.folder:
                    self.model, self.folder = self._load(folder), folder
                    log.info("The champion has changed, and the new one answers from now on.")
            except Exception as error:  # whatever it is, the model that works must go on answering
                if complaint != str(error):
                    log.warning(f"The champion could not be loaded, so the one before it still answers: {error}")
                complaint = str(error)


class Limited:
    """Refuses a request that is too large before MLflow parses it."""

    def __init__(self, app: Any) -> None:
        self.app = app

    async def __call__(self, scope: Any, receive: Callable[[], Awaitable[Any]], send: Any) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        body, more = bytearray(), True
        while more and len(body) <= MAX_REQUEST_BYTES:
            message = await receive()
            body += message.get("body", b"")
            more = message.get("more_body", False)
        if refusal := _refusal(body, dict(scope["headers"])):
            await JSONResponse({"error_code": "BAD_REQUEST", "message": refusal[1]}, refusal[0])(scope, receive, send)
            return
        waiting = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Any:
            return waiting.pop() if waiting else await receive()

        await self.app(scope, replay, send)


def _refusal(body: bytearray, headers: dict[bytes, bytes]) -> tuple[int, str] | None:
    if len(body) > MAX_REQUEST_BYTES:
        return 413, f"The request is over the limit of {MAX_REQUEST_BYTES:,} bytes. Send it in parts."
    if not body:
        return None
    if b"content-type" not in headers:
        return 415, "The request has no Content-Type. Send application/json or text/csv."
    if not headers[b"content-type"].startswith(b"application/json"):
        return None
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        return 400, f"The request is not valid JSON: {error}"
    if not isinstance(request, dict) or not isinstance(request.get("params", {}), dict):
        return 400, 'Send an object such as {"inputs": ["a text"], "params": {}}'
    texts = request.get("inputs", request.get("instances"))
    # MLflow pads every text to the longest.
    if (
        isinstance(texts, list)
        and texts
        and len(texts) * max(len(str(text)) for text in texts) > _MAX_PADDED_CHARACTERS
    ):
        return 413, "The request has very long texts among very many. Send the long ones apart."
    return None


def serve(find: Callable[[], Path], host: str, port: int | None, device: str) -> None:
    model, listener = Following(find, device), listen(port, usual=8000, host=host)
    app: Any = Limited(scoring_server.init(model))  # type: ignore[arg-type]
    if host == LOOPBACK:  # or any web page could reach it under a name of its own
        app = TrustedHostMiddleware(app, [LOOPBACK, "localhost"])
    # The command collects garbage seldom, to start sooner. A server must not let it pile up.
    gc.freeze()
    gc.set_threshold(2000)
    threading.Thread(target=model.follow, daemon=True).start()
    print(f"Answering at http://{host}:{listener.getsockname()[1]}/invocations", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=5)).run([listener])
