"""A chat whose wrong replies are repaired: as they stream, or later, after a thumbs-down.

By default the model is a script that errs until it is corrected. That shows the mechanics, and is
no evidence that corrections help. With --model it is a real one.

Needs: pip install ".[langgraph,server]", and langchain-openai for --model
Run:   PYTHONPATH=examples python -m chat
"""

import argparse

import uvicorn
from langchain_core.language_models import BaseChatModel

from chat.assistant import build_assistant
from chat.script import CarelessScript
from chat.server import build_server


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m chat", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--model", help="uses OPENAI_API_KEY")
    parser.add_argument("--base-url", help="an OpenAI-compatible endpoint")
    options = parser.parse_args()
    model: BaseChatModel = CarelessScript()
    if options.model:
        from langchain_openai import ChatOpenAI

        model = ChatOpenAI(model=options.model, base_url=options.base_url)
    uvicorn.run(build_server(build_assistant(model)), host="127.0.0.1", port=options.port)


if __name__ == "__main__":
    main()
