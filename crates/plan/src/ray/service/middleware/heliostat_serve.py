"""Has Serve's HTTP proxy answer `Connection: close` once its cluster is retired or its pod drains."""

from __future__ import annotations

import importlib
import os
import time
from pathlib import Path
from typing import Any

RETIRED_AT = Path(__file__).with_name("retired-at")
DRAINING = f"/dev/shm/{os.environ.get('RAY_CLOUD_INSTANCE_ID')}.draining"
CHECK_SECONDS = 0.2


def is_leaving() -> bool:
    try:
        return os.path.exists(DRAINING) or RETIRED_AT.stat().st_size > 0
    except OSError:
        return False


class CloseWhenLeaving:
    def __init__(self, app: Any) -> None:
        self.app = app
        self.leaving = False
        self.next_check = 0.0

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        async def send_and_close(message: Any) -> None:
            if message["type"] == "http.response.start" and self.should_close():
                kept = [it for it in message.get("headers", ()) if it[0].lower() != b"connection"]
                message = {**message, "headers": [*kept, (b"connection", b"close")]}
            await send(message)

        await self.app(scope, receive, send_and_close)

    def should_close(self) -> bool:
        now = time.monotonic()
        if now >= self.next_check:
            self.leaving, self.next_check = is_leaving(), now + CHECK_SECONDS
        return self.leaving


def users_middlewares() -> list[Any]:
    path = os.environ.get("HELIOSTAT_USER_PROXY_CALLBACK")
    if not path:
        return []
    module, _, name = path.rpartition(":" if ":" in path else ".")
    return list(getattr(importlib.import_module(module), name)() or ())


def middlewares() -> list[Any]:
    from starlette.middleware import Middleware  # type: ignore[import-not-found]

    # The last is outermost, so it also sees the replies of the user's middleware.
    return [*users_middlewares(), Middleware(CloseWhenLeaving)]
