"""moto's server, with one change: where it lacks a call or crashes, it answers 501. A plugin retries a 500 for an hour."""

import os

from moto.server import DomainDispatcherApplication, MotoRequestHandler, create_backend_app, run_simple

moto = DomainDispatcherApplication(create_backend_app)


def app(environ, respond):
    def without_retries(status, *rest):
        return respond("501 Not Implemented" if status.startswith("500") else status, *rest)

    try:
        return moto(environ, without_retries)
    except Exception as error:
        respond("501 Not Implemented", [])
        return [repr(error).encode()]


run_simple("127.0.0.1", int(os.environ["MOTO_PORT"]), app, threaded=True, request_handler=MotoRequestHandler)
