"""A Neutron without networks. Nova needs one to answer, even for a server that has no port."""

import json
from collections.abc import Callable


def application(environ: dict[str, str], start_response: Callable) -> list[bytes]:
    collection = environ["PATH_INFO"].rstrip("/").rpartition("/")[2].removesuffix(".json")
    if collection in ("", "v2.0"):
        link = {"rel": "self", "href": f"http://{environ['HTTP_HOST']}/v2.0/"}
        body = {"versions": [{"id": "v2.0", "status": "CURRENT", "links": [link]}]}
    else:
        body = {collection.replace("-", "_"): []}
    status = "200 OK" if environ["REQUEST_METHOD"] == "GET" else "405 Method Not Allowed"
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(body).encode()]
