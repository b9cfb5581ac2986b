"""A composition function on Crossplane's Python SDK. Its input says what it does: see function.rs."""

import asyncio
import datetime
import os
import time

import grpc
from crossplane.function import resource, response, runtime
from crossplane.function.proto.v1 import run_function_pb2 as fn
from crossplane.function.proto.v1 import run_function_pb2_grpc as service
from google.protobuf import json_format


def merge(message, given):
    message.MergeFrom(json_format.ParseDict(given, type(message)()))


def echo(request):
    def decoded(data):
        return {key: value.decode() for key, value in data.items()}

    def objects(answers):
        return {key: [resource.struct_to_dict(item.resource) for item in found.items] for key, found in answers.items()}

    return {
        "credentials": {name: decoded(found.credential_data.data) for name, found in request.credentials.items()},
        "requiredResources": objects(request.required_resources),
        "extraResources": objects(request.extra_resources),
        "schemas": {key: sorted(found.openapi_v3) for key, found in request.required_schemas.items()},
        "context": resource.struct_to_dict(request.context),
        "observed": {name: decoded(found.connection_details) for name, found in request.observed.resources.items()},
        "capabilities": [fn.Capability.Name(capability) for capability in request.meta.capabilities],
    }


class Function(service.FunctionRunnerServiceServicer):
    async def RunFunction(self, request, context):
        composite = resource.struct_to_dict(request.observed.composite.resource)
        wanted = resource.struct_to_dict(request.input) | composite.get("spec", {}).get("function", {})
        print("call", composite.get("metadata", {}).get("name"), request.meta.tag, flush=True)
        if wanted.get("hang"):
            await asyncio.Event().wait()
        if wanted.get("crash"):
            await context.abort(grpc.StatusCode.INTERNAL, wanted["crash"])

        answer = response.to(request, datetime.timedelta(seconds=wanted.get("ttlSeconds", 60)))
        for name, manifest in wanted.get("resources", {}).items():
            resource.update(answer.desired.resources[name], manifest)
            if wanted.get("ready", True) and name in request.observed.resources:
                answer.desired.resources[name].ready = fn.READY_TRUE
        status = wanted.get("status", {})
        if wanted.get("echo"):
            status["echo"] = echo(request)
        if wanted.get("clock"):
            status["clock"] = str(time.time())
        if wanted.get("padding"):
            status["padding"] = "x" * int(wanted["padding"])
        if status:
            resource.update(answer.desired.composite, {"status": status})
        if wanted.get("fatal"):
            response.fatal(answer, wanted["fatal"])
        merge(answer, wanted.get("response", {}))
        return answer


if os.environ.get("ONLY_V1BETA1"):
    service.add_FunctionRunnerServiceServicer_to_server = lambda function, server: None
certificates = os.environ.get("TLS_SERVER_CERTS_DIR")
runtime.serve(Function(), os.environ["ADDRESS"], creds=runtime.load_credentials(certificates), insecure=not certificates)
