"""A lock in an MLflow store, shared by every machine that uses the store.

It is a registered model, since only one client can create a given name. The holder updates a tag as a heartbeat.
Waiting clients time the heartbeat with their own clocks, so the machines' clocks need not agree.
"""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mlflow import MlflowClient
from mlflow.entities.model_registry import RegisteredModel
from mlflow.exceptions import MlflowException

from seqflow.base.progress import log

LEASE_SECONDS = 60.0
_POLL_SECONDS = 0.5


@contextmanager
def leased(client: MlflowClient, key: str, holder: str, known_dead: str = "") -> Iterator[None]:
    """`holder` is unique to this call. A lease of the holder `known_dead` is taken over without waiting."""
    seen, since = None, time.monotonic()
    while not _created(client, key, holder):
        if (tags := _tags(client, key)) != seen:
            if seen is None:
                log.info(f"Waiting for another run: {key}")
            seen, since = tags, time.monotonic()
        if tags and (tags["holder"] == known_dead or time.monotonic() - since > LEASE_SECONDS):
            # One at a time, or a slower machine could delete the lease that a faster one has just taken.
            with leased(client, f"{tags['holder']} (expiring)", uuid.uuid4().hex):
                if _tags(client, key) == tags:
                    client.delete_registered_model(key)
        else:
            time.sleep(_POLL_SECONDS)
    released = threading.Event()

    def renew() -> None:
        while not released.wait(LEASE_SECONDS / 6):
            with suppress(Exception):  # such as a busy store: the next heartbeat retries
                client.set_registered_model_tag(key, "renewed", str(time.time()))

    (renewing := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield
    finally:
        released.set()
        renewing.join()
        if _tags(client, key).get("holder") == holder:
            client.delete_registered_model(key)


def _created(client: MlflowClient, key: str, holder: str) -> bool:
    try:
        client.create_registered_model(key, {"holder": holder}, "A lock. seqflow removes it automatically.")
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
        return _tags(client, key).get("holder") == holder  # the client resends a request whose response was lost
    return True


def _tags(client: MlflowClient, key: str) -> dict[str, str]:
    return dict(model.tags) if (model := registered_model(client, key)) else {}


def registered_model(client: MlflowClient, name: str) -> RegisteredModel | None:
    try:
        return client.get_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
