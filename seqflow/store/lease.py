"""A lock that is kept in an MLflow store, and so binds every machine that shares the store.

It is a registered model, since a store lets only one client create a name. Its holder keeps changing a tag on it.
Those who wait time that by their own clocks, so the machines' clocks need not agree.
"""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mlflow import MlflowClient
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
    is_over = threading.Event()

    def renew() -> None:
        while not is_over.wait(LEASE_SECONDS / 6):
            with suppress(Exception):  # such as a store that is busy: the next round tries again
                client.set_registered_model_tag(key, "renewed", str(time.time()))

    (renewing := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield
    finally:
        is_over.set()
        renewing.join()
        if _tags(client, key).get("holder") == holder:
            client.delete_registered_model(key)


def _created(client: MlflowClient, key: str, holder: str) -> bool:
    try:
        client.create_registered_model(key, {"holder": holder}, "A lock. seqflow removes it by itself.")
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
        return _tags(client, key).get("holder") == holder  # a request whose answer was lost is sent twice
    return True


def _tags(client: MlflowClient, key: str) -> dict[str, str]:
    try:
        return dict(client.get_registered_model(key).tags)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return {}
