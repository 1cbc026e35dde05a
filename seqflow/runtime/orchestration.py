"""Prefect with no set-up. A run uses the user's server, or else `seqflow ui`'s server, or else a temporary one."""

import atexit
import logging
import os
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import httpx
from filelock import FileLock

from seqflow.base.errors import Cancelled, InputError
from seqflow.base.files import atomic, write_json
from seqflow.base.ports import LOOPBACK, bypass_proxy_on_loopback
from seqflow.base.progress import log
from seqflow.base.settings import without_secrets
from seqflow.base.workspace import Workspace

Prepared = TypeVar("Prepared")

START_SECONDS = 180
ANSWER_SECONDS = 10


class Server:
    """A process that runs `seqflow.runtime.server`."""

    temporary: ClassVar["Server | None"] = None
    """It outlives a run, so that a Python session pays for starting it once."""

    def __init__(self, kind: str, workspace: Workspace, port: int | None = None) -> None:
        self.kind, self.workspace, self.log = kind, workspace, workspace.prefect / f"{kind}-server.log"
        with self.log.open("wb") as errors:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "seqflow.runtime.server",
                    kind,
                    workspace.root,
                    *[str(port)] * (port is not None),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=workspace.prefect,
                # Out of reach of Ctrl-C, so that it is there to record how the run ended.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        atexit.register(self.stop)
        assert self.process.stdout
        if (answer := self.process.stdout.readline().decode().strip()) and not answer.isdecimal():
            raise InputError(answer)
        self.url = f"http://{LOOPBACK}:{answer}"

    @classmethod
    def temporary_on(cls, workspace: Workspace) -> "Server":
        old = cls.temporary
        if old and old.workspace == workspace and old.log.exists() and old.process.poll() is None:
            return old
        if old:
            old.stop()
        cls.temporary = cls("temporary", workspace)
        return cls.temporary

    def wait(self) -> None:
        health = "/health" if self.kind == "mlflow" else "/api/health"
        try:
            httpx.get(self.url + health, timeout=START_SECONDS, trust_env=False, verify=False).raise_for_status()
        except httpx.HTTPError as error:
            raise RuntimeError(f"The {self.kind} server did not start. See {self.log}") from error

    def stop(self) -> None:
        atexit.unregister(self.stop)
        try:
            self.process.communicate(timeout=15)
        except subprocess.TimeoutExpired:
            self.process.kill()


def _starting(workspace: Workspace) -> FileLock:
    """Two servers must not migrate one database at once."""
    workspace.prefect.mkdir(parents=True, exist_ok=True)
    return FileLock(workspace.prefect / "start.lock")


@contextmanager
def user_interfaces(workspace: Workspace, ports: dict[str, int | None]) -> Iterator[tuple[dict[str, str], bool]]:
    """The addresses of both UIs, and whether they are another command's.

    Each is started unless the user names one, or it is running already.
    """
    with ExitStack() as stack:
        with _starting(workspace):
            if not (is_guest := bool(addresses := workspace.running_servers())):
                named = {"prefect": _users_server(), "mlflow": os.environ.get("MLFLOW_TRACKING_URI", "")}
                addresses = {
                    kind: url.rstrip("/").removesuffix("/api") for kind, url in named.items() if url.startswith("http")
                }
                servers = []
                for kind in (kind for kind in named if kind not in addresses):
                    servers.append(Server(kind, workspace, ports.get(kind)))
                    stack.callback(servers[-1].stop)
                for server in servers:
                    server.wait()
                    addresses[server.kind] = server.url
                if not named["prefect"]:
                    with atomic(workspace.servers_file) as draft:
                        write_json(draft, {kind: without_secrets(url) for kind, url in addresses.items()})
                    stack.enter_context(FileLock(workspace.servers_file.with_suffix(".lock")))
        yield addresses, is_guest


@contextmanager
def prefect_session(workspace: Workspace, meanwhile: Callable[[], Prepared]) -> Iterator[Prepared]:
    """Flows that are called inside this have a server. It yields what `meanwhile` made while that started."""
    if url := _users_server():
        prepared = meanwhile()
    else:
        with _starting(workspace):
            running = workspace.running_servers().get("prefect")
            server = None if running else Server.temporary_on(workspace)
            prepared = meanwhile()
            if server:
                server.wait()

    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_URL, PREFECT_HOME, temporary_settings

    settings: dict[Any, Any] = {} if url else {PREFECT_HOME: workspace.prefect}
    url = url or f"{server.url if server else running}/api"
    with temporary_settings(settings | {PREFECT_API_URL: url}), _quiet_console():
        try:
            yield prepared
        except Exception as error:
            if not _is_lost_connection(error):
                raise
            raise ConnectionError(
                f"The Prefect server at {without_secrets(url)} stopped answering.\n"
                "Once it is back, the same command goes on from the last checkpoint."
            ) from None
        finally:
            EventsWorker.drain_all()
            APILogWorker.drain_all()


def is_own_server(workspace: Workspace, url: str) -> bool:
    own = (workspace.running_servers().get("prefect"), Server.temporary and Server.temporary.url)
    return url.rstrip("/").removesuffix("/api") in own


def _users_server() -> str:
    """The address in `PREFECT_API_URL`, which must answer; or else the one in Prefect's profile, if it does."""
    bypass_proxy_on_loopback()
    if url := os.environ.get("PREFECT_API_URL", ""):
        if not _answers(url):
            raise InputError(
                f"No Prefect server answers at {without_secrets(url)}.\n"
                "Start it, or unset PREFECT_API_URL to use a temporary one."
            )
        return url
    # Prefect itself takes a second to import, in which a temporary server could be starting.
    with suppress(KeyError, OSError, ValueError), Path(os.environ["PREFECT_PROFILES_PATH"]).open("rb") as file:
        profiles = tomllib.load(file)
        url = profiles["profiles"][os.environ.get("PREFECT_PROFILE") or profiles["active"]]["PREFECT_API_URL"]
    if url and not _answers(url):
        log.warning(f"No server answers at {without_secrets(url)}, from Prefect's profile. The workspace's is used.")
        return ""
    return url


def _answers(url: str) -> bool:
    try:
        return not httpx.get(f"{url.rstrip('/')}/health", timeout=ANSWER_SECONDS).is_server_error
    except (httpx.TransportError, httpx.InvalidURL) as error:
        return "SSL" in str(error)  # Prefect has its own settings for certificates


def _is_lost_connection(error: BaseException) -> bool:
    """Prefect lets its client's error through, or raises a RuntimeError from it."""
    return isinstance(error.__cause__ if type(error) is RuntimeError else error, httpx.TransportError)


@contextmanager
def _quiet_console() -> Iterator[None]:
    """Prefect's log still reaches its UI. On the console, seqflow speaks for itself."""
    import prefect.flows  # noqa: F401  (sets its handlers up)
    from prefect.exceptions import CancelledRun
    from prefect.logging.handlers import PrefectConsoleHandler

    loggers = (logging.getLogger(), logging.getLogger("prefect"))
    levels = {h: h.level for logger in loggers for h in logger.handlers if isinstance(h, PrefectConsoleHandler)}
    for handler in levels:
        handler.setLevel(logging.CRITICAL)
    try:
        yield
    except CancelledRun:
        raise Cancelled from None
    finally:
        for handler, level in levels.items():
            handler.setLevel(level)


def checked_cron(cron: str) -> str:
    from prefect.schedules import Cron

    try:
        Cron(cron)
    except ValueError:
        raise InputError(
            f'--cron cannot be "{cron}". It has five parts, as in "0 3 * * *" for 03:00 each day.'
        ) from None
    return cron
