# `ray job logs --follow` takes seconds to start, seconds to notice the end, and cannot resume.
import asyncio
import json
import os
import sys
import time
from typing import Any

import aiohttp  # type: ignore[import-not-found]

ENDINGS = {"SUCCEEDED": "succeeded", "FAILED": "failed", "STOPPED": "was stopped"}
# Ray can send only the whole log, and reads all of it into memory.
SHORT_LOG = 1 << 20
SHORT_JOB_MILLISECONDS = 5000
# A head that loses power does not close the stream.
PATIENCE = 30


class Log:
    def __init__(self, copied: int) -> None:
        self.copied, self.streamed, self.streamed_at = copied, 0, 0.0

    def copy(self, text: str, offset: int) -> None:
        sys.stdout.buffer.write(text[self.copied - offset :].encode(errors="replace"))
        sys.stdout.flush()
        self.copied = max(self.copied, offset + len(text))

    async def stream(self, ray: Any, job_url: str) -> None:
        async with ray.ws_connect(f"{job_url}/logs/tail", max_msg_size=0) as messages:
            async for message in messages:
                self.copy(message.data, self.streamed)
                self.streamed, self.streamed_at = self.streamed + len(message.data), time.monotonic()

    def is_short(self, job: Any) -> bool:
        if not self.streamed and (job.get("end_time") or 0) - (job.get("start_time") or 0) > SHORT_JOB_MILLISECONDS:
            return False
        return self.copied < SHORT_LOG and time.monotonic() - self.streamed_at > 0.1


async def get(ray: Any, url: str, longest: int = 8 * SHORT_LOG) -> Any:
    # A busy dashboard is no reason to drop a stream that works.
    try:
        async with ray.get(url, timeout=aiohttp.ClientTimeout(total=5)) as reply:
            return await reply.json() if reply.status == 200 and (reply.content_length or 0) <= longest else {}
    except (aiohttp.ClientError, asyncio.TimeoutError):
        return {}


async def follow(job_url: str, log: Log) -> bool:
    token = "".join(os.environ.get("RAY_AUTH_TOKEN", "").split())
    headers = {"X-Ray-Authorization": f"Bearer {token}"} if token else {}
    headers.update(json.loads(os.environ.get("RAY_JOB_HEADERS", "{}")))
    began = ran_at = time.monotonic()
    whole, resumed_at = None, log.copied
    async with aiohttp.ClientSession(headers=headers) as ray:
        stream = asyncio.ensure_future(log.stream(ray, job_url))
        while time.monotonic() < max(ran_at, log.streamed_at) + PATIENCE:
            is_over, _ = await asyncio.wait([stream], timeout=min(1, 0.1 + (time.monotonic() - began) / 60))
            job = await get(ray, job_url)
            if job.get("status") in ("PENDING", "RUNNING"):
                ran_at = time.monotonic()
            if job.get("status") in ENDINGS and log.is_short(job) and whole is None:
                whole = await get(ray, f"{job_url}/logs")
                if "logs" in whole:
                    log.copy(whole["logs"], 0)
                    break
            if is_over:
                stream.result()
                break
        stream.cancel()
    has_ended = job.get("status") in ENDINGS
    was_refused = whole == {}
    # Every later stream breaks at the same place.
    is_first_break = log.copied > resumed_at or not resumed_at
    if job and is_first_break and (was_refused or not has_ended):
        print("Ray has stopped sending the log, as it does at a byte that is not UTF-8", file=sys.stderr)
    if not has_ended:
        return False
    print(f"Job '{job['submission_id']}' {ENDINGS[job['status']]}")
    if job["status"] == "FAILED":
        message = job.get("message") or ""
        may_lack_end = was_refused or (resumed_at and not whole)
        print(message if may_lack_end else message.split(", last available logs")[0])
    return True


# Exits with 0 only if it has seen the job's end.
def main(job_url: str, copied: str) -> None:
    log = Log(int(copied or 0))
    try:
        sys.exit(not asyncio.run(follow(job_url, log)))
    except (aiohttp.ClientError, asyncio.TimeoutError, TypeError) as error:
        sys.exit(f"The log was interrupted: {error}")
    finally:
        os.write(3, str(log.copied).encode())


main(*sys.argv[1:])
