# `ray job submit` takes an entrypoint as words, and quotes them in a way that differs between releases.
import http.client
import importlib.util
import json
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

# Where these are not in the template, an entrypoint means the head's.
PER_PROCESS = {"HOME", "HOSTNAME", "OLDPWD", "PATH", "PWD", "SHLVL", "_"}
SIMPLE_COMMAND = r"""(?:[\w \t./:=,@%+-]|\\\n|'[^']*'|"[^"$`\\]*")*"""
KUBELET_REFERENCE = r"\$\(([\w.-]+)\)"
SHELL_REFERENCE = r"\$(\w+)|\$\{(\w+)\}"


def substitute(value: Any, pattern: str, variables: "dict[str, str]") -> Any:
    if isinstance(value, str):
        return re.sub(pattern, lambda match: variables.get(match[match.lastindex or 0], match[0]), value)
    if isinstance(value, list):
        return [substitute(item, pattern, variables) for item in value]
    if isinstance(value, dict):
        return {key: substitute(item, pattern, variables) for key, item in value.items()}
    return value


def command(entrypoint: str, variables: "dict[str, str]") -> str:
    entrypoint = substitute(entrypoint, KUBELET_REFERENCE, variables)
    if re.fullmatch(SIMPLE_COMMAND, entrypoint):
        return entrypoint
    named = sorted(variables.keys() & re.findall(r"\$\{?#?(\w+)", entrypoint))
    assignments = "".join(f"{name}={shlex.quote(variables[name])}; " for name in named)
    # Ray logs the command, and a bundle hides the rest of that line of the log.
    script = assignments.replace("\n", "'$'\\n''") + entrypoint
    # Ray's own shell would take `train; report` or `train | tee` for a success although train failed.
    return f"bash -peo pipefail -c {shlex.quote(script)}"


def post(address: str, request: "dict[str, Any]", headers: "dict[str, str]") -> None:
    token = "".join(os.environ.get("RAY_AUTH_TOKEN", "").split())
    headers = {"X-Ray-Authorization": f"Bearer {token}", **headers} if token else headers
    dashboard = http.client.HTTPConnection(address)
    dashboard.request("POST", "/api/jobs/", json.dumps(request), {"Content-Type": "application/json", **headers})
    reply = dashboard.getresponse()
    if reply.status != 200:
        raise RuntimeError(f"Request failed with status code {reply.status}: {reply.read().decode(errors='replace')}")


def submit(address: str, job: "dict[str, Any]") -> None:
    variables = {
        name: value
        for name, value in os.environ.items()
        if name in job["variables"] or (name.startswith(tuple(job["prefixes"])) and name not in PER_PROCESS)
    }
    request = job["request"]
    request["entrypoint"] = command(request["entrypoint"], variables)
    request["runtime_env"] = substitute(request.get("runtime_env"), f"{KUBELET_REFERENCE}|{SHELL_REFERENCE}", variables)
    headers = json.loads(os.environ.get("RAY_JOB_HEADERS", "{}"))
    # Ray's client takes seconds to import. It uploads and checks a runtime environment, and says what an image lacks.
    if request["runtime_env"] or not importlib.util.find_spec("aiohttp"):
        from ray.job_submission import JobSubmissionClient  # type: ignore[import-not-found]

        JobSubmissionClient(f"http://{address}", headers=headers).submit_job(**request)
    else:
        post(address, {**request, "runtime_env": {}}, headers)
    print(f"Job '{request['submission_id']}' submitted successfully")


def main(address: str, result_file: str) -> None:
    job = json.loads(os.environ.pop("HELIOSTAT_SUBMISSION"))
    try:
        submit(address, job)
    except Exception as error:
        # More people can read a pod's status than its log.
        Path(result_file).write_text(type(error).__name__ + (f": {error}" if job["quotes_logs"] else ""))
        raise


main(*sys.argv[1:])
