"""Removes a deleted cluster's keys from Redis."""

import os
import sys
from urllib.parse import unquote, urlparse

from ray._private.gcs_utils import cleanup_redis_storage  # type: ignore[import-not-found]

address: str = os.environ["RAY_REDIS_ADDRESS"].split(",")[0]
url = urlparse(address if "://" in address else "redis://" + address)
# Ray knows of user names only from 2.41 on.
user: dict[str, str] = {"username": os.environ["REDIS_USERNAME"]} if "REDIS_USERNAME" in os.environ else {}
is_clean: bool = cleanup_redis_storage(
    host=url.hostname,
    port=url.port or 6379,
    password=os.environ.get("REDIS_PASSWORD", unquote(url.password or "")),
    use_ssl=url.scheme == "rediss",
    storage_namespace=os.environ["RAY_external_storage_namespace"],
    **user,
)
sys.exit(0 if is_clean else 1)
