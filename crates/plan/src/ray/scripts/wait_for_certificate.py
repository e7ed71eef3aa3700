"""Waits until the pod's certificate lists its address, without which no peer accepts it."""

import ipaddress
import os
import pathlib
import re
import ssl
import time

address: bytes = ipaddress.ip_address(os.environ["POD_IP"]).packed
# An IP address among a certificate's alternative names, as DER encodes it.
entry: bytes = bytes([0x87, len(address)]) + address


def is_listed() -> bool:
    chain = pathlib.Path(os.environ["RAY_TLS_SERVER_CERT"]).read_text()
    leaf = re.search("-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", chain, re.DOTALL)
    return leaf is not None and entry in ssl.PEM_cert_to_DER_cert(leaf.group())


print("Waiting for a certificate for", os.environ["POD_IP"], flush=True)
while not is_listed():
    time.sleep(1)
