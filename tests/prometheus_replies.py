"""An HTTP server on loopback that gives the replies which a lone Prometheus never does."""

import contextlib
import http.server
import json
import threading
import urllib.parse


@contextlib.contextmanager
def serving(reply):
    """Yield its URL. reply takes the fields of a request, and returns the document."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"])).decode()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply(dict(urllib.parse.parse_qsl(form)))).encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def one_series(asked, value_at, labels=(), **more):
    """A range is moved back to multiples of its step, as Thanos's query frontend does."""
    if "step" in asked:
        step = float(asked["step"])
        first, last = (int(float(asked[name]) // step) for name in ("start", "end"))
        points = [[n * step, str(value_at(n * step))] for n in range(first, last + 1)]
        kind, row = "matrix", {"values": points}
    else:
        time = float(asked.get("time", 0))
        kind, row = "vector", {"value": [time, str(value_at(time))]}
    data = {"resultType": kind, "result": [{"metric": dict(labels), **row}]}
    return {"status": "success", "data": data, **more}
