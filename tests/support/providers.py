"""The providers' real LangChain and AutoGen clients, against a mock on the loopback interface."""

import functools
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import provider_wires as wires
from autogen_ext.models.anthropic import AnthropicChatCompletionClient
from autogen_ext.models.ollama import OllamaChatCompletionClient
from autogen_ext.models.openai import AzureOpenAIChatCompletionClient, OpenAIChatCompletionClient
from graphs import REASON
from langchain_anthropic import ChatAnthropic
from langchain_aws import ChatBedrockConverse
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_mistralai import ChatMistralAI
from langchain_ollama import ChatOllama
from langchain_openai import AzureChatOpenAI, ChatOpenAI
from provider_wires import Refused, Say


@dataclass
class Seen:
    """A request. `turns` is the conversation as the model would read it: (role, JSON)."""

    body: dict
    turns: list

    @property
    def corrected(self):
        return REASON in json.dumps(self.body)

    @property
    def tag(self):
        return " <confidence>0.9</confidence>" * ("<confidence>" in json.dumps(self.body))

    @property
    def results(self):
        return sum(role == "tool" for role, _ in self.turns)


def searching(times=1):
    """Calls the tool so often, and is then wrong unless it was corrected."""

    def script(seen):
        if seen.results < times:
            return Say(tool="search")
        return Say(("right" if seen.corrected else "wrong") + seen.tag)

    return script


def search(q: str) -> str:
    """Looks it up."""
    return "found it"


class Mock:
    def __init__(self, name, wire, script):
        self.wire, self.script, self.seen, self.refused = wire, script, [], []
        _mocks[name] = self
        self.url = f"http://127.0.0.1:{_server().server_port}/{name}"

    def answer(self, path, body):
        try:
            self.seen.append(seen := Seen(body, self.wire.turns(body)))
            return 200, *self.wire.reply(path, body, self.script(seen))
        except Refused as refusal:
            self.refused.append(str(refusal))
            error = {"message": str(refusal), "code": refusal.status}
            return refusal.status, *wires.whole({"error": error, **error})


_mocks = {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, kind, data = _mocks[self.path.split("/")[1]].answer(self.path, body)
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


@functools.cache
def _server():
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def _openai(url, model="gpt-4o", **options):
    return ChatOpenAI(model=model, api_key="fake", base_url=url, max_retries=0, **options)


def _azure(url, deployment="chat", **options):
    return AzureChatOpenAI(
        azure_deployment=deployment,
        azure_endpoint=url,
        api_key="fake",
        api_version="2024-10-21",
        max_retries=0,
        **options,
    )


def _anthropic(url, **options):
    return ChatAnthropic(
        model="claude-sonnet-4-5",
        api_key="fake",
        base_url=url,
        max_retries=0,
        max_tokens=99,
        **options,
    )


def _gemini(url, **options):
    return ChatGoogleGenerativeAI(
        model="gemini-2.5-flash",
        api_key="fake",
        vertexai=False,
        base_url=url,
        max_retries=0,
        **options,
    )


def _bedrock(url, model="meta.llama4-maverick-17b-instruct-v1:0", **options):
    keys = {"aws_access_key_id": "fake", "aws_secret_access_key": "fake"}
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)
    return ChatBedrockConverse(
        model=model,
        region_name="us-east-1",
        client=client,
        bedrock_client=client,
        disable_streaming=False,
        **options,
    )


def _mistral(url, **options):
    return ChatMistralAI(
        model="mistral-medium", api_key="fake", base_url=url, max_retries=1, **options
    )


def _ollama(url, **options):
    return ChatOllama(model="qwen3", base_url=url, **options)


def _autogen(url, model="gpt-4o", **options):
    return OpenAIChatCompletionClient(
        model=model, api_key="fake", base_url=url, max_retries=0, model_info=_INFO, **options
    )


def _autogen_azure(url, deployment="chat"):
    return AzureOpenAIChatCompletionClient(
        model="gpt-4o",
        azure_deployment=deployment,
        azure_endpoint=url,
        api_key="fake",
        api_version="2024-10-21",
        max_retries=0,
        model_info=_INFO,
    )


def _autogen_anthropic(url):
    """AutoGen always passes `temperature`, which Anthropic's newest SDK no longer takes."""
    client = AnthropicChatCompletionClient(
        model="claude-sonnet-4-5", api_key="fake", base_url=url, max_retries=0, model_info=_INFO
    )
    messages, create = client._client.messages, client._client.messages.create
    messages.create = lambda temperature, **request: create(**request)
    return client


def _autogen_ollama(url):
    return OllamaChatCompletionClient(model="qwen3", host=url, model_info=_INFO)


_INFO = {
    "vision": True,
    "function_calling": True,
    "json_output": True,
    "structured_output": True,
    "family": "unknown",
}
LANGCHAIN = {
    "OpenAI Chat": (wires.Chat, _openai),
    "OpenAI Responses": (wires.Responses, functools.partial(_openai, use_responses_api=True)),
    "Azure OpenAI": (wires.Chat, _azure),
    "Anthropic": (wires.Anthropic, _anthropic),
    "Anthropic, thinking": (functools.partial(wires.Anthropic, thinks=True), _anthropic),
    "Gemini": (wires.Gemini, _gemini),
    "Bedrock Converse": (wires.Bedrock, _bedrock),
    "Mistral": (wires.Mistral, _mistral),
    "Ollama": (wires.Ollama, _ollama),
}
VARIANTS = {
    "Gemini Interactions": (
        wires.Interactions,
        functools.partial(_gemini, use_interactions_api=True),
    ),
    "Bedrock Claude": (
        wires.BedrockClaude,
        functools.partial(_bedrock, model="anthropic.claude-opus-5-5"),
    ),
}
AUTOGEN = {
    "OpenAI Chat": (wires.Chat, _autogen),
    "Azure OpenAI": (wires.Chat, _autogen_azure),
    "Anthropic": (wires.Anthropic, _autogen_anthropic),
    "Mistral": (wires.Mistral, functools.partial(_autogen, model="mistral-medium")),
    "Ollama": (wires.Ollama, _autogen_ollama),
}


_models = {}


def provider(name, script=None, clients=LANGCHAIN, **options):
    """A model, and the mock that it talks to. Clients are slow to make, so sync ones are kept."""
    wire, client = clients[name]
    mock = Mock("".join(filter(str.isalpha, name)), wire(), script or searching())
    key = name, repr(options), clients is LANGCHAIN or wires.new_id()
    if key not in _models:
        _models[key] = client(mock.url, **options)
    return _models[key], mock
