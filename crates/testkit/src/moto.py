"""moto's server. Where it lacks a call or crashes, it answers 501, since a plugin retries a 500 for an hour."""

import os
from typing import Any

from moto.core.utils import camelcase_to_underscores
from moto.rds.models import DBInstance
from moto.server import DomainDispatcherApplication, MotoRequestHandler, create_backend_app, run_simple
from moto.sns.responses import SNSResponse

# moto gives the time of each request, so that no instance is ever at rest.
DBInstance.latest_restorable_time = property(lambda instance: instance.created)

known_attributes = SNSResponse.get_topic_attributes


def get_topic_attributes(response: SNSResponse) -> Any:
    """moto stores a topic's settings for delivery logs, and never returns them."""
    answer, topic = known_attributes(response), response.backend.get_topic(response._get_param("TopicArn"))
    for setting in ["SuccessFeedbackRoleArn", "SuccessFeedbackSampleRate", "FailureFeedbackRoleArn"]:
        if value := getattr(topic, camelcase_to_underscores("SQS" + setting), None):
            answer.result["Attributes"]["SQS" + setting] = value
    return answer


SNSResponse.get_topic_attributes = get_topic_attributes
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
