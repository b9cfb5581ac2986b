"""moto's server. Where it lacks a call or crashes, it answers 501, since a plugin retries a 500 for an hour."""

import os

from moto.rds.models import DBInstance
from moto.server import DomainDispatcherApplication, MotoRequestHandler, create_backend_app, run_simple

# moto gives the time of each request, so that no instance is ever at rest.
DBInstance.latest_restorable_time = property(lambda instance: instance.created)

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
