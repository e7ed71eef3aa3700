"""Reports progress to the status server, rightly and wrongly, and prints the replies' codes."""

import json
import os
import ssl
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

URL = os.environ["KUBEFLOW_TRAINER_SERVER_URL"]
TOKEN = Path(os.environ["KUBEFLOW_TRAINER_SERVER_TOKEN"]).read_text()
CONTEXT = ssl.create_default_context(cafile=os.environ["KUBEFLOW_TRAINER_SERVER_CA_CERT"])
CONTEXT.verify_flags |= ssl.VERIFY_X509_STRICT
API_TOKEN = Path("/var/run/secrets/kubernetes.io/serviceaccount/token").read_text()


def report(url=URL, token=TOKEN, **fields):
    status = {"lastUpdatedTime": "2026-01-01T00:00:00.123456+00:00", **fields}
    body = json.dumps({"trainerStatus": status}).encode()
    request = urllib.request.Request(url, body, {"Authorization": f"Bearer {token}"})
    try:
        return urllib.request.urlopen(request, context=CONTEXT).status
    except urllib.error.HTTPError as error:
        return error.code


print("first", report(progressPercentage=42, metrics=[{"name": "loss", "value": "0.1"}]))
print("other", report(url=URL.replace("/job/", "/other/")))
print("forged", report(token=API_TOKEN))
print("invalid", report(progressPercentage=101))
print("large", report(metrics=[{"name": "loss", "value": "0" * 65_536}]))
with ThreadPoolExecutor(12) as pool:
    print("flood", sorted(set(pool.map(lambda _: report(progressPercentage=100), range(12)))))
