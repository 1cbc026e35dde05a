"""The temporary Prefect server, as a program: `python -m seqflow.tasks.server`.

It prints its port at once, and serves until its standard input closes. That happens however the process that
started it ends, so even `kill -9` leaves no server behind.
"""

import socket
import sys
import threading


def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)

    import uvicorn
    from prefect.server.api.server import create_app

    server = uvicorn.Server(
        uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error", timeout_graceful_shutdown=3)
    )

    def stop_with_parent() -> None:
        sys.stdin.read()
        server.should_exit = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    server.run([listener])


if __name__ == "__main__":
    main()
