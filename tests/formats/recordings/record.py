"""Records what an SDK sends for one small run: `python record.py NAME`, with that SDK installed.

These SDKs cannot share the test environment. A scripted model and a collector run on loopback.
The clerk calls two tools at once, of which one fails, and then answers. versions.txt lists
what the recordings were made with.
"""

import asyncio
import gzip
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from google.protobuf.json_format import MessageToDict, Parse
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

HERE = Path(__file__).parent
INSTRUCTIONS, TASK = "You are a clerk. Look things up.", "How many lamps are left?"
ANSWER, ARGUMENTS = "There are 17 lamps left.", '{"item": "lamp"}'
PROTOBUF = "application/x-protobuf"
received, runs = [], {}


def stock(item: str) -> str:
    """Counts an item."""
    return "17 lamps are left"


def price(item: str) -> str:
    """Prices an item."""
    raise RuntimeError("the price list is down")


def completion(answered):
    calls = [
        {"id": f"call_{name}", "type": "function"}
        | {"function": {"name": name, "arguments": ARGUMENTS}}
        for name in ("stock", "price")
    ]
    message = {"content": ANSWER} if answered else {"content": None, "tool_calls": calls}
    choice = {"index": 0, "finish_reason": "stop" if answered else "tool_calls"}
    return {
        "id": f"reply_{answered:d}",
        "object": "chat.completion",
        "created": 1,
        "model": "small",
        "choices": [choice | {"message": {"role": "assistant", **message}}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    }


def streamed(whole):
    (choice,) = whole["choices"]
    delta = choice.pop("message")
    for index, call in enumerate(delta.get("tool_calls", ())):
        call["index"] = index
    parts = [[{"index": 0, "delta": delta}], [choice | {"delta": {}}], []]
    chunks = [
        whole
        | {"object": "chat.completion.chunk", "choices": each}
        | ({"usage": None} if each else {})
        for each in parts
    ]
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def response(answered):
    text = [{"type": "output_text", "text": ANSWER, "annotations": []}]
    calls = [
        {"type": "function_call", "id": f"fc_{name}", "call_id": f"call_{name}", "name": name}
        | {"arguments": ARGUMENTS, "status": "completed"}
        for name in ("stock", "price")
    ]
    message = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    return {
        "id": f"reply_{answered:d}",
        "object": "response",
        "created_at": 1,
        "model": "small",
        "status": "completed",
        "output": [message | {"content": text}] if answered else calls,
        "usage": {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        | {"input_tokens_details": {"cached_tokens": 0}}
        | {"output_tokens_details": {"reasoning_tokens": 0}},
    }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer("{}")

    def do_POST(self):
        if self.headers.get("transfer-encoding") == "chunked":
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
        else:
            body = self.rfile.read(int(self.headers["content-length"]))
        body = gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body
        if self.path.endswith(("/traces", "/logs")):
            kind = ExportLogsServiceRequest if "logs" in self.path else ExportTraceServiceRequest
            is_json = body[:1] == b"{"
            received.append(json.loads(body) if is_json else MessageToDict(kind.FromString(body)))
            return self.answer("{}" if is_json else "")
        request, answered = json.loads(body), b"17 lamps" in body
        if "/runs" in self.path:
            runs.setdefault(request["id"], {}).update({k: v for k, v in request.items() if v})
            return self.answer("{}")
        if "responses" in self.path:
            echoed = {key: request.get(key) for key in ("instructions", "tools")}
            return self.answer(json.dumps(response(answered) | echoed))
        if request.get("stream"):
            return self.answer(streamed(completion(answered)), "text/event-stream")
        return self.answer(json.dumps(completion(answered)))

    do_PATCH = do_POST

    def answer(self, text, kind="application/json"):
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def provider():
    made = TracerProvider()
    made.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(made)
    return made


def langchain_app(*callbacks):
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolRetryMiddleware
    from langchain_openai import ChatOpenAI

    agent = create_agent(
        ChatOpenAI(model="small"),
        [stock, price],
        system_prompt=INSTRUCTIONS,
        name="clerk",
        middleware=[ToolRetryMiddleware(max_retries=0)],
    )
    config = {"callbacks": list(callbacks), "metadata": {"release": "b"}}
    agent.invoke({"messages": [("user", TASK)]}, config | {"configurable": {"thread_id": "t1"}})


def plain_app(client, traced):
    """The loop by hand, on OpenAI's client. `traced(function, kind)` decorates."""
    functions = {each.__name__: traced(each, "tool") for each in (stock, price)}
    tools = [
        {"type": "function", "function": {"name": each.__name__, "description": each.__doc__}}
        for each in (stock, price)
    ]

    def clerk(question):
        messages = [
            {"role": "system", "content": INSTRUCTIONS},
            {"role": "user", "content": question},
        ]
        while True:
            reply = client.chat.completions.create(model="small", messages=messages, tools=tools)
            said = reply.choices[0].message
            if not said.tool_calls:
                return said.content
            messages.append(said.model_dump(exclude_none=True))
            for call in said.tool_calls:
                try:
                    result = functions[call.function.name](**json.loads(call.function.arguments))
                except RuntimeError as error:
                    result = str(error)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    traced(clerk, "agent")(TASK)


def langsmith(plain=False, otel=True):
    from langchain_core.tracers import LangChainTracer
    from langsmith import Client, schemas, traceable, tracing_context
    from langsmith.wrappers import wrap_openai
    from openai import OpenAI

    if otel:
        provider()
    client = Client(tracing_mode="otel") if otel else Client(auto_batch_tracing=False)
    if plain:
        with tracing_context(enabled=True, client=client):
            plain_app(
                wrap_openai(OpenAI()),
                lambda each, kind: traceable(each, run_type=kind.replace("agent", "chain")),
            )
    else:
        langchain_app(LangChainTracer(client=client))
    client.flush()
    # As `list_runs` gives them.
    received.extend(schemas.Run(**run).model_dump(mode="json") for run in runs.values())


def langfuse(plain=False):
    from langfuse import get_client, observe, propagate_attributes
    from langfuse.langchain import CallbackHandler

    client = get_client()
    with propagate_attributes(session_id="t1"):
        if plain:
            from langfuse.openai import OpenAI

            plain_app(OpenAI(), lambda each, kind: observe(each, as_type=kind))
        else:
            langchain_app(CallbackHandler())
    client.flush()


def mlflow(plain=False, export=False):
    if export:
        del os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"]
    import mlflow
    from openai import OpenAI

    mlflow.set_tracking_uri(f"sqlite:///{tempfile.mkdtemp()}/mlflow.db")
    if plain:
        mlflow.openai.autolog()
        plain_app(OpenAI(), lambda each, kind: mlflow.trace(each, span_type=kind.upper()))
    else:
        mlflow.langchain.autolog()
        langchain_app()
    mlflow.tracing.provider.provider.get().force_flush()
    if export:
        mlflow.flush_trace_async_logging()
        received.append(mlflow.get_trace(mlflow.get_last_active_trace_id()).to_dict())


def phoenix():
    """Has a Phoenix server take in a recording, and export it in each of its ways."""
    import httpx
    from phoenix.client import Client

    url, folder = "http://127.0.0.1:16006", tempfile.mkdtemp()
    settings = {"HOST": "127.0.0.1", "PORT": "16006", "WORKING_DIR": folder}
    settings |= dict.fromkeys(("TELEMETRY_ENABLED", "ALLOW_EXTERNAL_RESOURCES"), "false")
    settings |= {"ALLOWED_SANDBOX_PROVIDERS": "NONE", "DISABLE_AGENT_ASSISTANT": "true"}
    os.environ.update({f"PHOENIX_{key}": value for key, value in settings.items()})
    serve = (  # without gRPC, which would listen on every interface
        "import asyncio; from phoenix.server import grpc_server, main;"
        "grpc_server.GrpcServer.__aenter__ = lambda _: asyncio.sleep(0); main.main()"
    )
    phoenix = subprocess.Popen([sys.executable, "-c", serve, "serve"])
    try:
        web = httpx.Client(transport=httpx.HTTPTransport(retries=10), timeout=60)
        for line in gzip.decompress(
            (HERE / "two-instrumentors.jsonl.gz").read_bytes()
        ).splitlines():
            body = Parse(line, ExportTraceServiceRequest()).SerializeToString()
            web.post(f"{url}/v1/traces", content=body, headers={"content-type": PROTOBUF})
        time.sleep(8)
        spans = Client(base_url=url).spans
        received.extend(spans.get_spans(project_identifier="default"))
        frame = spans.get_spans_dataframe(project_identifier="default")
        save("phoenix-frame", json.loads(frame.to_json(orient="records")))
        write("phoenix-frame.csv", frame.to_csv())
    finally:
        phoenix.terminate()


def two_instrumentors():
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor

    tracer = provider().get_tracer("app")
    LangChainInstrumentor().instrument()
    OpenAIInstrumentor().instrument()
    with tracer.start_as_current_span("request"):
        langchain_app()


def logs(latest=False):
    capture = "EVENT_ONLY" if latest else "true"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = capture
    from openai import OpenAI
    from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
    from opentelemetry.sdk._logs import LoggerProvider
    from opentelemetry.sdk._logs.export import SimpleLogRecordProcessor

    tracer, logger = provider().get_tracer("app"), LoggerProvider()
    logger.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter()))
    OpenAIInstrumentor().instrument(logger_provider=logger)

    def traced(function, kind):
        operation = "execute_tool" if kind == "tool" else "invoke_agent"
        attributes = {"gen_ai.operation.name": operation, f"gen_ai.{kind}.name": function.__name__}
        return tracer.start_as_current_span(operation, attributes=attributes)(function)

    plain_app(OpenAI(), traced)


def strands():
    provider()
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    model, tools = OpenAIModel(model_id="small"), [tool(stock), tool(price)]
    Agent(model, tools=tools, system_prompt=INSTRUCTIONS, name="clerk", callback_handler=None)(TASK)


def pydantic_ai():
    from pydantic_ai import Agent, ModelRetry

    def refusing(item: str) -> str:
        raise ModelRetry("the price list is down")

    provider()
    Agent.instrument_all()
    clerk = Agent("openai-chat:small", name="clerk", instructions=INSTRUCTIONS, tools=[stock])
    clerk.tool_plain(name="price", description=price.__doc__)(refusing)
    clerk.run_sync(TASK)


def agent_framework():
    from agent_framework import Agent
    from agent_framework.observability import enable_instrumentation
    from agent_framework.openai import OpenAIChatCompletionClient

    provider()
    enable_instrumentation(enable_sensitive_data=True)
    client = OpenAIChatCompletionClient(model="small")
    asyncio.run(Agent(client, INSTRUCTIONS, name="clerk", tools=[stock, price]).run(TASK))


def google_adk():
    from google.adk.agents import Agent
    from google.adk.models.lite_llm import LiteLlm
    from google.adk.runners import InMemoryRunner

    provider()
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    clerk = Agent(
        name="clerk",
        model=LiteLlm("openai/small"),
        instruction=INSTRUCTIONS,
        tools=[stock, price],
        on_tool_error_callback=lambda error, **_: {"error": str(error)},
    )
    asyncio.run(InMemoryRunner(clerk).run_debug(TASK, quiet=True))


def openai_agents(by="openinference", chat=False):
    import agents

    provider()
    agents.set_trace_processors([])
    if by == "openinference":
        from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
    else:
        from opentelemetry.instrumentation.openai_agents import OpenAIAgentsInstrumentor
    OpenAIAgentsInstrumentor().instrument()
    agents.set_default_openai_api("chat_completions" if chat else "responses")
    tools = [agents.function_tool(stock), agents.function_tool(price)]
    clerk = agents.Agent("clerk", instructions=INSTRUCTIONS, tools=tools, model="small")
    agents.Runner.run_sync(clerk, TASK)


def crewai(by="openinference"):
    from crewai import Agent, Crew, Task
    from crewai.tools import tool
    from openinference.instrumentation.openai import OpenAIInstrumentor

    made = provider()
    if by == "openinference":
        from openinference.instrumentation.crewai import CrewAIInstrumentor

        OpenAIInstrumentor().instrument(tracer_provider=made)
    else:
        from opentelemetry.instrumentation.crewai import CrewAIInstrumentor
    CrewAIInstrumentor().instrument(tracer_provider=made)
    tools = [tool(stock), tool(price)]
    clerk = Agent(role="clerk", goal="Count", backstory=INSTRUCTIONS, tools=tools, llm="gpt-4o")
    task = Task(description=TASK, expected_output="A number", agent=clerk)
    Crew(agents=[clerk], tasks=[task]).kickoff()


def vercel(*arguments):
    """From a folder with vercel.mjs and its packages."""
    subprocess.run(["node", "vercel.mjs", *arguments], check=True)


def latest(record):
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    record()


RECORDINGS = {
    "langsmith": langsmith,
    "langsmith-plain": lambda: langsmith(plain=True),
    "langsmith-export": lambda: langsmith(otel=False),
    "langsmith-export-plain": lambda: langsmith(plain=True, otel=False),
    "langfuse": langfuse,
    "langfuse-plain": lambda: langfuse(plain=True),
    "mlflow": mlflow,
    "mlflow-plain": lambda: mlflow(plain=True),
    "mlflow-export": lambda: mlflow(export=True),
    "phoenix": phoenix,
    "two-instrumentors": two_instrumentors,
    "logs": logs,
    "logs-latest": lambda: latest(lambda: logs(latest=True)),
    "strands": strands,
    "strands-latest": lambda: latest(strands),
    "pydantic-ai": pydantic_ai,
    "agent-framework": agent_framework,
    "google-adk": lambda: latest(google_adk),
    "openai-agents": openai_agents,
    "openai-agents-chat": lambda: openai_agents(chat=True),
    "openai-agents-openllmetry": lambda: openai_agents("openllmetry"),
    "crewai": crewai,
    "crewai-openllmetry": lambda: crewai("openllmetry"),
    "vercel": lambda: vercel("generateText"),
    "vercel-7": lambda: vercel("generateText"),
    "vercel-stream": lambda: vercel("streamText"),
}


def save(name, documents):
    write(f"{name}.jsonl", "".join(json.dumps(each) + "\n" for each in documents))


def write(name, text):
    """Without what tracebacks and resources say of this machine."""
    text = re.sub(r"(file://|(?<![\w/]))/(tmp|home|Users|usr|opt|root|work)/[\w./@-]*/", "", text)
    text = text.replace(platform.platform(), platform.system())
    (HERE / f"{name}.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    URL = f"http://127.0.0.1:{server.server_port}"
    urls = "OPENAI_BASE_URL OTEL_EXPORTER_OTLP_ENDPOINT LANGSMITH_ENDPOINT LANGFUSE_BASE_URL"
    keys = "OPENAI_API_KEY LANGSMITH_API_KEY LANGFUSE_PUBLIC_KEY LANGFUSE_SECRET_KEY"
    off = "CREWAI_DISABLE_TELEMETRY CREWAI_DISABLE_VERSION_CHECK MLFLOW_DISABLE_TELEMETRY"
    for names, value in ((urls, URL), (keys, "fake"), (off, "true")):
        os.environ.update(dict.fromkeys(names.split(), value))
    os.environ.update(
        OTEL_SERVICE_NAME="shop",
        OTEL_RESOURCE_ATTRIBUTES="service.version=2.1",
        OTEL_EXPORTER_OTLP_PROTOCOL="http/protobuf",
        CREWAI_TRACING_ENABLED="false",
        MLFLOW_MODEL_CATALOG_URI="",
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        DO_NOT_TRACK="1",
    )
    RECORDINGS[sys.argv[1]]()
    save(sys.argv[1], received)
