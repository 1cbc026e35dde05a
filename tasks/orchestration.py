"""Prefect with no set-up: unless `PREFECT_API_URL` names a server, a temporary one runs on the workspace."""

import atexit
import logging
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, TypeVar

import httpx
from filelock import FileLock

from seqflow.errors import InputError
from seqflow.settings import without_secrets
from seqflow.workspace import Workspace

Prepared = TypeVar("Prepared")

START_SECONDS = 180


class TemporaryServer:
    """It outlives a run, so that a Python session pays for starting it once."""

    running: ClassVar["TemporaryServer | None"] = None

    def __init__(self, home: Path) -> None:
        self.home, self.log = home, home / "server.log"
        # The user's own Prefect settings may name another database.
        inherited = {
            name: value for name, value in os.environ.items() if "PREFECT" not in name or "DATABASE" not in name
        }
        settings = {"PREFECT_HOME": str(home), "PREFECT_SERVER_UI_ENABLED": "false"}
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "seqflow.tasks.server"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=home,
                env=inherited | settings,
                # Out of reach of Ctrl-C, so that it is there to record how the run ended.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        assert self.process.stdout
        self.url = f"http://127.0.0.1:{self.process.stdout.readline().decode().strip()}/api"
        atexit.register(self.stop)

    @classmethod
    def on(cls, home: Path) -> "TemporaryServer":
        old = cls.running
        if old and old.home == home and old.log.exists() and old.process.poll() is None:
            return old
        if old:
            old.stop()
        cls.running = cls(home)
        return cls.running

    def wait(self) -> None:
        try:
            httpx.get(f"{self.url}/health", timeout=START_SECONDS, trust_env=False).raise_for_status()
        except httpx.HTTPError as error:
            raise RuntimeError(f"The temporary Prefect server did not start. See {self.log}") from error

    def stop(self) -> None:
        atexit.unregister(self.stop)
        try:
            self.process.communicate(timeout=15)
        except subprocess.TimeoutExpired:
            self.process.kill()


@contextmanager
def prefect_session(workspace: Workspace, meanwhile: Callable[[], Prepared]) -> Iterator[Prepared]:
    """Flows that are called inside this have a server. It yields what `meanwhile` made while that started."""
    if url := os.environ.get("PREFECT_API_URL"):
        _require_answer(url)
        with _quiet_console():
            yield meanwhile()
        return
    workspace.prefect.mkdir(parents=True, exist_ok=True)
    # Two servers must not migrate one database at once.
    with FileLock(workspace.prefect / "start.lock"):
        server = TemporaryServer.on(workspace.prefect)
        prepared = meanwhile()
        server.wait()

    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_URL, PREFECT_HOME, temporary_settings

    with temporary_settings({PREFECT_HOME: workspace.prefect, PREFECT_API_URL: server.url}), _quiet_console():
        try:
            yield prepared
        finally:
            EventsWorker.drain_all()
            APILogWorker.drain_all()


def _require_answer(url: str) -> None:
    try:
        httpx.get(f"{url.rstrip('/')}/health", timeout=10)
    except (httpx.ConnectError, httpx.UnsupportedProtocol, httpx.InvalidURL) as error:
        if "SSL" not in str(error):  # Prefect has its own settings for certificates
            raise InputError(
                f"No Prefect server answers at {without_secrets(url)}.\n"
                "Start it, or unset PREFECT_API_URL to use a temporary one."
            ) from None


@contextmanager
def _quiet_console() -> Iterator[None]:
    """Prefect's log still reaches its UI. On the console, seqflow speaks for itself."""
    import prefect.flows  # noqa: F401  (sets its handlers up)
    from prefect.logging.handlers import PrefectConsoleHandler

    loggers = (logging.getLogger(), logging.getLogger("prefect"))
    levels = {h: h.level for logger in loggers for h in logger.handlers if isinstance(h, PrefectConsoleHandler)}
    for handler in levels:
        handler.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for handler, level in levels.items():
            handler.setLevel(level)
