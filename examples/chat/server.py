"""The chat's routes, and all that it has to do with riskwake.

It has no sign-in. A real one must check that the thread and the run are the caller's.
"""

import json
import re
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, Literal
from uuid import UUID, uuid4

from fastapi import FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from fastapi.staticfiles import StaticFiles
from langchain_core.messages import RemoveMessage
from pydantic import BaseModel, Field

import riskwake
from chat.assistant import ORDER

Stream = Literal["live", "hold"]
PRICE = re.compile(r"\$(\d+)")


class Question(BaseModel):
    thread: str = Field(min_length=1, max_length=64)
    text: str = Field(min_length=1, max_length=2000)
    stream: Stream


class Complaint(BaseModel):
    run_id: UUID
    reason: str = Field(min_length=1, max_length=600)


def quotes_real_prices(input: Any, output: Any) -> bool | riskwake.Failed:
    invented = set(PRICE.findall(output["messages"][-1].text)) - set(PRICE.findall(ORDER))
    return not invented or riskwake.Failed(f"the order has no price of ${min(invented)}")


def build_server(graph: Any) -> FastAPI:
    def watched(stream: Stream) -> Any:
        recovery = riskwake.Recovery(stream=stream, late=True)
        return riskwake.watch(graph, app="chat", check=quotes_real_prices, recover=recovery)

    # A product would choose one. Both are here so that the page can switch.
    apps = {"live": watched("live"), "hold": watched("hold")}
    server = FastAPI()

    async def events(question: Question) -> AsyncIterator[dict[str, Any]]:
        run_id = str(uuid4())
        with riskwake.identify(run_id=run_id):
            async for message, _ in apps[question.stream].astream(
                {"messages": [("user", question.text)]},
                {"configurable": {"thread_id": question.thread}},
                stream_mode="messages",
            ):
                if isinstance(message, RemoveMessage):  # never under "hold"
                    yield {"type": "withdrawn", "id": message.id}
                else:
                    yield {"type": "token", "id": message.id, "text": message.text}
        yield {"type": "done", "run_id": run_id}

    @server.post("/ask")
    async def ask(question: Question) -> StreamingResponse:
        lines = (json.dumps(event) + "\n" async for event in events(question))
        return StreamingResponse(lines, media_type="application/x-ndjson")

    @server.post("/thumbs-down")
    async def thumbs_down(complaint: Complaint) -> dict[str, str]:
        try:
            result = await riskwake.arepair(apps["hold"], complaint.run_id, reason=complaint.reason)
        except riskwake.NotRepaired as refusal:
            # The words are for an engineer: a product would log them, and only say sorry.
            raise HTTPException(409, str(refusal)) from refusal
        return {"text": result["messages"][-1].text}

    server.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return server
