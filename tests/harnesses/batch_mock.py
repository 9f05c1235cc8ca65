"""OpenAI's Batch API on loopback. Every object that it sends is built from the official SDK's types."""

import contextlib
import email.parser
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from openai.types import Batch, FileObject
from openai.types.batch_create_params import BatchCreateParams
from openai.types.chat import ChatCompletion
from pydantic import TypeAdapter

from tests.harnesses.chat_mock import completion, number_in


def answer_to(body):
    """As the chat mock's model `pN`, which gets N percent of the sums right."""
    number = number_in(body)
    reply = completion(f"Answer: {number + (number % 100 < int(body['model'][1:]))}")
    whole = ChatCompletion.model_validate(reply | {"id": "c", "created": 0, "object": "chat.completion"})
    return 200, whole.model_dump()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, value, status=200):
        content = value if isinstance(value, bytes) else json.dumps(value).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def do_POST(self):
        mock, content = self.server, self.rfile.read(int(self.headers["content-length"]))
        with mock.lock:
            if self.path == "/v1/files":
                head = f"Content-Type: {self.headers['content-type']}\r\n\r\n".encode()
                parts = email.parser.BytesParser().parsebytes(head + content).get_payload()
                form = {part.get_param("name", header="content-disposition"): part for part in parts}
                assert form["purpose"].get_payload() == "batch" and form["file"].get_filename().endswith(
                    ".jsonl"
                )
                return self.send(mock.store(form["file"].get_payload(decode=True), "batch").model_dump())
            if self.path != "/v1/batches":
                return self.send({"error": {"message": "Not found"}}, 404)
            wanted = TypeAdapter(BatchCreateParams).validate_json(content)
            id = f"batch_{len(mock.batches)}"
            mock.batches[id] = Batch(id=id, created_at=0, object="batch", status="validating", **wanted)
        return self.send(*mock.on_create(id) or [mock.batches[id].model_dump()])

    def do_GET(self):
        mock, url = self.server, urlsplit(self.path)
        kind, *rest = url.path.split("/")[2:]
        with mock.lock:
            if kind == "files":
                return self.send(mock.files[rest[0]])
            if rest:
                return self.send(mock.advanced(rest[0]).model_dump())
            # A page of one, so that a reader must follow `after`.
            ids = [None, *mock.batches]
            left = ids[ids.index(parse_qs(url.query).get("after", [None])[0]) + 1 :]
            page = [mock.batches[id].model_dump() for id in left[:1]]
            return self.send({"object": "list", "data": page, "has_more": len(left) > 1})


class BatchMock(ThreadingHTTPServer):
    """`billed` lists the requests that were answered.

    A test may replace `answer(body)`, `on_create(id)` and `ending(id)`. That gives the status at which a
    batch stands next, and the share of its requests that have been run by then.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.lock = f"http://127.0.0.1:{self.server_port}/v1", threading.Lock()
        self.files, self.batches, self.billed = {}, {}, []
        self.answer, self.on_create, self.ending = answer_to, lambda id: None, lambda id: ("completed", 1)

    def store(self, content, purpose):
        self.files[id := f"file-{len(self.files)}"] = content
        about = {"created_at": 0, "filename": "f.jsonl", "object": "file", "status": "processed"}
        return FileObject(id=id, bytes=len(content), purpose=purpose, **about)

    def requests_of(self, id):
        return list(map(json.loads, self.files[self.batches[id].input_file_id].splitlines()))

    def advanced(self, id):
        batch = self.batches[id]
        if batch.status == "validating":
            batch.status = "in_progress"
        elif batch.status == "in_progress":
            status, share = self.ending(id)
            ended = {"status": status} | ({} if status == "in_progress" else self.ran(id, status, share))
            batch = self.batches[id] = Batch.model_validate(batch.model_dump() | ended)
        return batch

    def ran(self, id, status, share):
        if status == "failed":
            return {"errors": {"data": [{"code": "token_limit_exceeded", "message": "Enqueued token limit"}]}}
        requests, files = self.requests_of(id), {"output_file_id": [], "error_file_id": []}
        assert len({one["custom_id"] for one in requests}) == len(requests)
        for place, request in enumerate(requests):
            assert (request["method"], request["url"]) == ("POST", self.batches[id].endpoint)
            line = {"id": f"batch_req_{place}", "custom_id": request["custom_id"], "response": None}
            line["error"], code = {"code": f"batch_{status}", "message": "It was not run."}, None
            if place < share * len(requests):
                code, body = self.answer(request["body"])
                line |= {"response": {"status_code": code, "request_id": "r", "body": body}, "error": None}
                self.billed += [request["body"]] * (code == 200)
            # Results come in any order.
            files["output_file_id" if code == 200 else "error_file_id"].insert(0, json.dumps(line) + "\n")
        return {
            name: self.store("".join(lines).encode(), "batch_output").id
            for name, lines in files.items()
            if lines
        }


@contextlib.contextmanager
def batch_mock():
    with BatchMock() as mock:
        threading.Thread(target=mock.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield mock
        finally:
            mock.shutdown()
