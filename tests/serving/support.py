"""A served run on loopback, in this process, and a client of it."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from threading import Thread

from aiohttp.test_utils import TestServer

from expframe.inference.trained import TrainedModel
from expframe.runs import resolve
from expframe.serving.model import ServedModel
from expframe.serving.page import model_path
from expframe.serving.routes import application
from tests.support import at


@dataclass
class Client:
    port: int
    path: str
    """Of the model."""
    model: ServedModel | None = None

    def request(self, method, path, body=None, headers=()):
        """The status, and the JSON of the response."""
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, path, body, dict(headers))
            response = connection.getresponse()
            assert response.headers.get_content_type() == "application/json"
            return response.status, json.loads(response.read().decode())

    def post(self, body, headers=()):
        return self.request(
            "POST", f"{self.path}:predict", json.dumps(body) if isinstance(body, dict) else body, headers
        )

    def predict(self, **body):
        status, response = self.post(body)
        assert status == 200, response
        return response


@contextmanager
def server(run, *options):
    job = resolve(["mode=serve", at(run), *options])
    config, loop = job.raw_config, asyncio.new_event_loop()
    with closing(loop), TrainedModel(config, job.folder) as trained, ThreadPoolExecutor(1) as model_thread:
        model = ServedModel(trained, job.folder)
        model.warm_up()
        site = TestServer(application(model, config, model_thread))
        (thread := Thread(target=loop.run_forever)).start()
        try:
            asyncio.run_coroutine_threadsafe(site.start_server(), loop).result()
            yield Client(site.port, f"/{model_path(config.name)}", model)
        finally:
            asyncio.run_coroutine_threadsafe(site.close(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
