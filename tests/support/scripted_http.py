"""The scripted server's HTTP transports. Its streams use CRLF, comments and an empty first event."""

import json
import os
import queue
import select
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Outbox(queue.Queue):
    def __call__(self, message):
        self.put(message)


def serve(options, sessions, make_session, encoded):
    unfinished = {}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def log_message(self, *_):
            pass

        def answer(self, status, body=b"", session=None):
            self.send_response(status)
            self.send_header("content-type", "application/json; charset=utf-8")
            self.send_header("content-length", str(len(body)))
            if session:
                self.send_header("mcp-session-id", session)
            self.end_headers()
            self.wfile.write(body)

        def stream(self, outbox, first=None, opening=b"", session=None, endless=False):
            """Until the response; False if the client went away first."""
            self.send_response(200)
            self.send_header("content-type", "text/event-stream; charset=utf-8")
            self.send_header("connection", "close")
            if session:
                self.send_header("mcp-session-id", session)
            self.end_headers()
            self.wfile.write(b": hello\r\n\r\ndata:\r\n\r\n" + opening)
            while (message := first or self.next_of(outbox)) is not None:
                first = None
                if message == "disconnect":
                    id = os.urandom(4).hex()
                    unfinished[id] = outbox
                    self.wfile.write(f"id: {id}\r\nretry: 10\r\ndata:\r\n\r\n".encode())
                    return True
                self.wfile.write(b"event: message\r\ndata: " + encoded(message) + b"\r\n\r\n")
                if is_response(message) and not endless:
                    return True
            return False

        def next_of(self, outbox):
            while True:
                try:
                    return outbox.get(timeout=0.02)
                except queue.Empty:
                    if select.select([self.connection], [], [], 0)[0]:
                        self.close_connection = True
                        return None

        def do_GET(self):
            if options.sse:
                id = os.urandom(8).hex()
                sessions[id] = make_session(Outbox())
                opening = f"event: endpoint\r\ndata: /messages?session={id}\r\n\r\n".encode()
                self.stream(sessions[id].send, opening=opening, endless=True)
            elif resumed := unfinished.pop(self.headers["last-event-id"], None):
                self.stream(resumed)
            elif session := sessions.get(self.headers["mcp-session-id"]):
                self.stream(session.send, endless=True)
            else:
                self.answer(404)

        def do_DELETE(self):
            self.answer(200 if sessions.pop(self.headers["mcp-session-id"], None) else 404)

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if options.sse:
                if session := sessions.get(self.path.partition("?session=")[2]):
                    session.take(message, session.send)
                return self.answer(202 if session else 405)
            id, session = None, sessions.get(self.headers["mcp-session-id"])
            if message.get("method") == "initialize":
                id = os.urandom(8).hex()
                session = sessions[id] = make_session(Outbox())
            elif self.headers["mcp-method"]:
                session = make_session(Outbox())
            elif session is None:
                return self.answer(404)
            outbox = Outbox()
            outbox.headers = {name.lower(): value for name, value in self.headers.items()}
            request = session.take(message, outbox)
            if request is None:
                return self.answer(202)
            first = self.next_of(outbox) if options.json or request.modern else None
            if isinstance(first, dict) and is_response(first):
                statuses = {-32601: 404, -32602: 400, -32022: 400} if request.modern else {}
                return self.answer(statuses.get(first.get("error", {}).get("code"), 200), encoded(first), id)
            gone = request.modern and first is None
            if (gone or not self.stream(outbox, first, session=id)) and request.modern:
                request.cancelled.set()
            return None

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_):
            pass

    Server(("127.0.0.1", options.port), Handler).serve_forever()


def is_response(message):
    return b'"result"' in message if isinstance(message, bytes) else "method" not in message
