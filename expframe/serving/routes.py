"""The web application: TensorFlow Serving's URLs, the page at `/`, and every error as JSON."""

import json
import traceback
from concurrent.futures import Executor
from functools import partial
from typing import NoReturn

from aiohttp import web
from aiohttp.typedefs import Handler

from expframe.config.schema import Config
from expframe.core import UserError, suggest, tell
from expframe.inference.saved_model import DEFAULT_SIGNATURE
from expframe.serving import protocol
from expframe.serving.batching import Batcher
from expframe.serving.model import ServedModel
from expframe.serving.page import model_path, to_html

_MODEL_ROUTES = ("/v1/models/{name}", "/v1/models/{name}/versions/{version}")


def application(model: ServedModel, config: Config, model_thread: Executor) -> web.Application:
    handlers = _Handlers(model, config, model_thread)
    app = web.Application(client_max_size=config.max_request_bytes, middlewares=[_errors_as_json])
    app.router.add_get("/", handlers.page)
    for route in _MODEL_ROUTES:
        app.router.add_post(f"{route}:predict", handlers.predict)
        app.router.add_get(route, handlers.status)
        app.router.add_get(f"{route}/metadata", handlers.metadata)
    app.router.add_route("*", "/{other:.*}", handlers.not_found)
    return app


class _Handlers:
    """One method for each URL."""

    def __init__(self, model: ServedModel, config: Config, model_thread: Executor) -> None:
        self._config, self._signatures = config, model.signatures
        self._batchers = {
            signature.head: Batcher(partial(model.answer, signature.head), config.decode.batch_size, model_thread)
            for signature in model.signatures.values()
        }

    async def page(self, request: web.Request) -> web.Response:
        html = to_html(self._config.name, self._signatures[DEFAULT_SIGNATURE].inputs)
        return web.Response(text=html, content_type="text/html")

    async def status(self, request: web.Request) -> web.Response:
        await self._require_model(request)
        return _json(protocol.status())

    async def metadata(self, request: web.Request) -> web.Response:
        await self._require_model(request)
        described = {name: protocol.signature_def(one.inputs, one.outputs) for name, one in self._signatures.items()}
        return _json(protocol.metadata(self._config.name, described))

    async def predict(self, request: web.Request) -> web.Response:
        await self._require_model(request)
        asked = protocol.PredictRequest.parse(await self._read_body(request))
        if (name := asked.signature_name or DEFAULT_SIGNATURE) not in self._signatures:
            raise UserError(f"there is no signature {name:.60}. {suggest(name[:60], self._signatures)}")
        try:
            predictions = await self._batchers[self._signatures[name].head].submit(asked.instances)
        except TimeoutError:
            raise web.HTTPGatewayTimeout(
                text=f"the model had no answer after {self._config.max_request_seconds:g} seconds. "
                "Send fewer or shorter examples, or start the server with a higher max_request_seconds."
            ) from None
        return _json(asked.response(predictions))

    async def not_found(self, request: web.Request) -> NoReturn:
        path = model_path(self._config.name)
        raise web.HTTPNotFound(
            text=f"there is no {request.method} {request.path:.200}. "
            f"This server has POST /{path}:predict, GET /{path} and GET /{path}/metadata."
        )

    async def _require_model(self, request: web.Request) -> None:
        asked = request.match_info
        if asked["name"] != self._config.name or asked.get("version", protocol.VERSION) != protocol.VERSION:
            await self.not_found(request)

    async def _read_body(self, request: web.Request) -> bytes:
        limit = self._config.max_request_bytes
        try:
            if (request.content_length or 0) <= limit:
                return await request.read()
        except web.RequestPayloadError as error:
            raise UserError("the body does not match its Content-Encoding or Transfer-Encoding.") from error
        except web.HTTPRequestEntityTooLarge:  # It came in chunks, or compressed.
            pass
        raise web.HTTPRequestEntityTooLarge(
            limit,
            request.content_length or limit,
            text=f"a request may have {limit:,} bytes. Split it, or start the server with a higher max_request_bytes.",
        )


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except UserError as error:
        return _json({"error": str(error)}, web.HTTPBadRequest.status_code)
    except web.HTTPError as error:
        return _json({"error": error.text}, error.status)
    except Exception:
        tell(traceback.format_exc())
        return _json({"error": "the model failed. The server's log says why."}, web.HTTPInternalServerError.status_code)


def _json(body: object, status: int = 200) -> web.Response:
    # An error may quote half a surrogate pair, which only JSON's own escape can spell.
    encoded = json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
    return web.Response(body=encoded, status=status, content_type="application/json", charset="utf-8")
