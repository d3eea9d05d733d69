"""Lines of OpenAI's batch files, which other providers and vLLM read too."""

from typing import Any

from riskwake.model.errors import InputError
from riskwake.review.chat_replies import Completion, Messages, NoReply, completion_in, quoting
from riskwake.review.endpoint import REASONING_LIMIT
from riskwake.review.prompt import RESPONSE_FORMAT


def request_line(custom_id: str, model: str | None, messages: Messages) -> dict[str, Any]:
    """A batch cannot be asked again without what a model refuses, so it has no `temperature`."""
    body = {"model": model, "messages": messages, "response_format": RESPONSE_FORMAT}
    request = {"method": "POST", "url": "/v1/chat/completions", "body": body | REASONING_LIMIT}
    return {"custom_id": custom_id, **request}


def reply_line(line: Any) -> tuple[str, Completion | NoReply]:
    if not isinstance(line, dict) or not isinstance(custom_id := line.get("custom_id"), str):
        raise InputError("should be a line of a batch's output, with `custom_id` and `response`")
    if not line.keys() & {"response", "error"}:
        raise InputError("has no `response`; give the batch's output file, not its input")
    response = line.get("response")
    if not isinstance(response, dict):
        return custom_id, NoReply(quoting("the batch has no response", line.get("error")))
    if (status := str(response.get("status_code", 200))) != "200":
        return custom_id, NoReply(quoting(f"the endpoint answered {status}", response.get("body")))
    try:
        return custom_id, completion_in(response.get("body"))
    except NoReply as error:
        return custom_id, error
