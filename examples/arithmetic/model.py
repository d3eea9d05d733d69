"""The team's model: the local one, or any OpenAI-compatible endpoint."""

import argparse
import os
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import SecretStr

from local_model import DEFAULT_MODEL, local_model

TEMPERATURE, MAX_TOKENS = 0.6, 18


class LocalChatModel(BaseChatModel):
    model: str

    @property
    def _llm_type(self) -> str:
        return "transformers"

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        chat: Any = convert_to_openai_messages(messages)
        text, logprobs, read = local_model(self.model, TEMPERATURE, MAX_TOKENS).complete(chat)
        written = len(logprobs)
        reply = AIMessage(
            text,
            response_metadata={"logprobs": {"content": logprobs}},
            usage_metadata={
                "input_tokens": read,
                "output_tokens": written,
                "total_tokens": read + written,
            },
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a transformers or endpoint model")
    parser.add_argument("--base-url", help="an OpenAI-compatible endpoint; uses OPENAI_API_KEY")


def load_model(options: argparse.Namespace) -> BaseChatModel:
    if options.base_url:
        from langchain_openai import ChatOpenAI

        key = SecretStr(os.environ.get("OPENAI_API_KEY", "none"))
        return ChatOpenAI(
            model=options.model, base_url=options.base_url, api_key=key, temperature=TEMPERATURE
        )
    local_model(options.model, TEMPERATURE, MAX_TOKENS)
    return LocalChatModel(model=options.model)
