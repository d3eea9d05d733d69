"""Each provider's wire format: how a request reads, what it refuses, and how a reply is written."""

import hashlib
import json
import struct
import zlib
from dataclasses import dataclass
from itertools import pairwise
from uuid import uuid4

ARGUMENTS = {"q": "x"}


@dataclass
class Say:
    """A reply: text, or a call of `tool`. `finish` is "cut" or "refused" where it is not whole."""

    text: str = ""
    tool: str | None = None
    finish: str | None = None


class Refused(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def new_id(prefix=""):
    return prefix + uuid4().hex[:9]


def blocks(message):
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def events(*items):
    lines = (
        f"event: {i.get('type')}\n" * ("type" in i) + f"data: {json.dumps(i)}\n\n" for i in items
    )
    return "text/event-stream", "".join(lines).encode()


def whole(reply):
    return "application/json", json.dumps(reply).encode()


def tokens_of(say):
    return [{"token": say.text, "logprob": -0.2, "top_logprobs": []}]


class Chat:
    """OpenAI's Chat Completions, which Azure speaks too."""

    marks_refusals = True

    def turns(self, body):
        return [(message["role"], json.dumps(message)) for message in body["messages"]]

    def reply(self, path, body, say):
        message = {"role": "assistant", "content": say.text}
        if say.tool:
            function = {"name": say.tool, "arguments": json.dumps(ARGUMENTS)}
            call = {"index": 0, "id": new_id(), "type": "function", "function": function}
            message["tool_calls"] = [call]
        if say.finish == "refused" and self.marks_refusals:
            message |= {"content": None, "refusal": say.text}
        ends = {"cut": "length"}
        choice = {
            "index": 0,
            "finish_reason": ends.get(say.finish, "tool_calls" if say.tool else "stop"),
        }
        if body.get("logprobs") and say.text:
            choice["logprobs"] = {"content": tokens_of(say)}
        usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
        reply = {"id": "c1", "created": 1, "model": body.get("model") or "m", "usage": usage}
        if not body.get("stream"):
            return whole(
                {**reply, "object": "chat.completion", "choices": [{**choice, "message": message}]}
            )
        kind, data = events(
            {**reply, "object": "chat.completion.chunk", "choices": [{**choice, "delta": message}]}
        )
        return kind, data + b"data: [DONE]\n\n"


class Mistral(Chat):
    marks_refusals = False

    def turns(self, body):
        turns = super().turns(body)
        if ("tool", "user") in pairwise(role for role, _ in turns):
            raise Refused("Unexpected role 'user' after role 'tool'")
        if "logprobs" in body:
            raise Refused("Extra inputs are not permitted", 422)
        return turns


class Responses:
    """Keeps each request's input and output, but not its `instructions`, as the SDK documents."""

    def __init__(self):
        self.stored = {}

    def turns(self, body):
        earlier = self.stored.get(body.get("conversation") or body.get("previous_response_id"), [])
        roles = {"function_call_output": "tool"}
        said = [
            (i.get("role") or roles.get(i["type"], "assistant"), json.dumps(i))
            for i in body["input"]
        ]
        return [*earlier, *said]

    def reply(self, path, body, say):
        part = {"type": "output_text", "text": say.text, "annotations": []}
        if say.finish == "refused":
            part = {"type": "refusal", "refusal": say.text}
        item = {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}
        if say.tool:
            item = {
                "type": "function_call",
                "id": "fc_1",
                "call_id": new_id(),
                "name": say.tool,
                "arguments": json.dumps(ARGUMENTS),
            }
        reply = {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": 1,
            "model": "m",
            "status": "completed",
            "output": [item],
        }
        if say.finish == "cut":
            reply |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        self.stored[body.get("conversation") or reply["id"]] = [
            *self.turns(body),
            ("assistant", json.dumps(item)),
        ]
        if not body.get("stream"):
            return whole(reply)
        at = {"output_index": 0, "content_index": 0, "item_id": item["id"]}
        middle = [{"type": "response.output_item.added", "item": item, **at}]
        if not say.tool:
            middle.append({"type": "response.output_text.delta", "delta": say.text, **at})
        return events(
            {"type": "response.created", "response": {**reply, "output": []}},
            *middle,
            {"type": "response.completed", "response": reply},
        )


class Anthropic:
    """With `thinks`, each reply has a block that is valid only after the very same prompt, and a
    tool loop's last reply must come back with it."""

    def __init__(self, thinks=False):
        self.thinks = thinks

    def signature(self, body, end):
        said = [
            (m["role"], [{k: v for k, v in b.items() if v} for b in blocks(m)])
            for m in body["messages"][:end]
        ]
        return hashlib.sha256(
            json.dumps([body.get("system"), said], sort_keys=True).encode()
        ).hexdigest()

    def turns(self, body):
        turns = []
        for index, message in enumerate(body["messages"]):
            for block in blocks(message):
                if block["type"] == "thinking" and block["signature"] != self.signature(
                    body, index
                ):
                    raise Refused("The `thinking` block is bound to a different conversation.")
                if block["type"] == "text" and not block["text"]:
                    raise Refused("text content blocks must be non-empty")
                turns.append(
                    (
                        "tool" if block["type"] == "tool_result" else message["role"],
                        json.dumps(block),
                    )
                )
        in_loop = self.thinks and turns[-1][0] == "tool"
        if in_loop and blocks(body["messages"][-2])[0]["type"] != "thinking":
            raise Refused("a final `assistant` message must start with a thinking block")
        return turns

    def reply(self, path, body, say):
        content = [{"type": "text", "text": say.text}]
        if say.tool:
            content = [
                {"type": "tool_use", "id": new_id("toolu_"), "name": say.tool, "input": ARGUMENTS}
            ]
        if self.thinks:
            content.insert(
                0, {"type": "thinking", "thinking": "hm", "signature": self.signature(body, None)}
            )
        ends = {"cut": "max_tokens", "refused": "refusal"}
        stop = {"stop_reason": ends.get(say.finish, "tool_use" if say.tool else "end_turn")}
        usage = {"input_tokens": 7, "output_tokens": 3}
        reply = {
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": "m",
            "usage": usage,
        }
        if not body.get("stream"):
            return whole({**reply, **stop, "content": content})
        return events(
            {"type": "message_start", "message": {**reply, "content": []}},
            *(
                {**event, "index": i}
                for i, block in enumerate(content)
                for event in self.deltas(block)
            ),
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        )

    def deltas(self, block):
        pieces = [key for key in ("text", "thinking", "signature") if key in block]
        empty = {**block, **dict.fromkeys(pieces, "")}
        deltas = [{"type": f"{key}_delta", key: block[key]} for key in pieces]
        if "input" in block:
            empty["input"] = {}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        yield {"type": "content_block_start", "content_block": empty}
        yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop"}


class Gemini:
    def turns(self, body):
        roles = {"model": "assistant", "user": "user"}
        return [
            ("tool" if "functionResponse" in part else roles[content["role"]], json.dumps(part))
            for content in body["contents"]
            for part in content["parts"]
        ]

    def reply(self, path, body, say):
        part = (
            {"functionCall": {"name": say.tool, "args": ARGUMENTS}}
            if say.tool
            else {"text": say.text}
        )
        finish = {"cut": "MAX_TOKENS", "refused": "SAFETY"}.get(say.finish, "STOP")
        reply = {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": finish}]
        }
        return events(reply) if "stream" in path else whole(reply)


class Interactions:
    """Gemini's API with chains. It keeps input and output, but no `system_instruction`."""

    def __init__(self):
        self.stored = {}

    def turns(self, body):
        earlier = self.stored.get(body.get("previous_interaction_id"), [])
        return [*earlier, ("user", json.dumps(body["input"]))]

    def reply(self, path, body, say):
        name = new_id("v1_")
        self.stored[name] = [*self.turns(body), ("assistant", say.text)]
        steps = [{"type": "model_output", "content": [{"type": "text", "text": say.text}]}]
        return whole({"id": name, "status": "completed", "steps": steps})


class Bedrock:
    """Converse, with the rule of its Llama and Mistral models."""

    def turns(self, body):
        turns = []
        for message in body["messages"]:
            if {"toolResult", "text"} <= {key for block in message["content"] for key in block}:
                raise Refused(
                    "Conversation blocks and tool result blocks cannot be in the same turn."
                )
            turns += [
                ("tool" if "toolResult" in b else message["role"], json.dumps(b))
                for b in message["content"]
            ]
        return turns

    def reply(self, path, body, say):
        use = {"toolUseId": new_id(), "name": say.tool}
        ends = {"cut": "max_tokens", "refused": "guardrail_intervened"}
        stop = {"stopReason": ends.get(say.finish, "tool_use" if say.tool else "end_turn")}
        last = {
            "usage": {"inputTokens": 7, "outputTokens": 3, "totalTokens": 10},
            "metrics": {"latencyMs": 1},
        }
        if not path.endswith("stream"):
            block = {"toolUse": {**use, "input": ARGUMENTS}} if say.tool else {"text": say.text}
            return whole(
                {"output": {"message": {"role": "assistant", "content": [block]}}, **stop, **last}
            )
        at = {"contentBlockIndex": 0}
        delta = {"toolUse": {"input": json.dumps(ARGUMENTS)}} if say.tool else {"text": say.text}
        frames = {
            "messageStart": {"role": "assistant"},
            **({"contentBlockStart": {"start": {"toolUse": use}, **at}} if say.tool else {}),
            "contentBlockDelta": {"delta": delta, **at},
            "contentBlockStop": at,
            "messageStop": stop,
            "metadata": last,
        }
        return "application/vnd.amazon.eventstream", b"".join(map(self.frame, frames.items()))

    def frame(self, event):
        headers = b"".join(
            struct.pack(f"!B{len(key)}sBH", len(key), key, 7, len(value)) + value
            for key, value in ((b":event-type", event[0].encode()), (b":message-type", b"event"))
        )
        payload = json.dumps(event[1]).encode()
        prelude = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
        frame = prelude + struct.pack("!I", zlib.crc32(prelude)) + headers + payload
        return frame + struct.pack("!I", zlib.crc32(frame))


class BedrockClaude(Bedrock):
    def signature(self, messages):
        return hashlib.sha256(json.dumps(messages, sort_keys=True).encode()).hexdigest()

    def turns(self, body):
        for index, message in enumerate(body["messages"]):
            thought = message["content"][0].get("reasoningContent", {}).get("reasoningText")
            if thought and thought["signature"] != self.signature(body["messages"][:index]):
                raise Refused("The `thinking` block is bound to a different conversation.")
        return [(message["role"], json.dumps(message)) for message in body["messages"]]

    def reply(self, path, body, say):
        reply = json.loads(super().reply(path, body, say)[1])
        thought = {"text": "hm", "signature": self.signature(body["messages"])}
        block = {"reasoningContent": {"reasoningText": thought}}
        reply["output"]["message"]["content"].insert(0, block)
        return whole(reply)


class Ollama(Chat):
    def reply(self, path, body, say):
        message = {"role": "assistant", "content": say.text}
        if say.tool:
            message["tool_calls"] = [{"function": {"name": say.tool, "arguments": ARGUMENTS}}]
        first = {"model": "m", "message": message, "done": False}
        if body.get("logprobs") and say.text:
            first["logprobs"] = tokens_of(say)
        end = {"done": True, "done_reason": "length" if say.finish == "cut" else "stop"}
        if not body.get("stream"):
            return whole(first | end)
        last = {"model": "m", "message": {"role": "assistant", "content": ""}, **end}
        return "application/x-ndjson", f"{json.dumps(first)}\n{json.dumps(last)}\n".encode()
