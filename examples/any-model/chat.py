"""Talk to the clinic in a terminal, through any model behind an OpenAI-compatible URL.

Start one of the clinic's servers and set CLINIC_URL and CLINIC_SECRET (see ../clinic/README.md). Then:

    pip install midcall openai
    llama-server --model MODEL.gguf --jinja --port 8080
    python chat.py http://127.0.0.1:8080/v1

The model must have been trained to call tools. A hosted one also needs --model and OPENAI_API_KEY.
"""

import argparse
import datetime
import os
import sys
from pathlib import Path
from typing import Any

from openai import OpenAI

import midcall

CLINIC_TOOLS = Path(__file__).parent.parent / "clinic/tools.yaml"
# A small model can ask for tools without end.
MOST_STEPS = 6


def reply(llm: OpenAI, model: str, call: midcall.Call, messages: list[Any], turn: int) -> str:
    tools = call.tools("openai-chat")
    for _ in range(MOST_STEPS):
        message = llm.chat.completions.create(model=model, messages=messages, tools=tools).choices[0].message.to_dict()
        messages.append(message)
        if not message.get("tool_calls"):
            return str(message.get("content") or "")
        for result in call.answer(message, "openai-chat", turn=turn):
            messages.append(result)
            show("tool", result["content"])
    return f"(no answer after {MOST_STEPS} steps)"


def show(speaker: str, text: str) -> None:
    print(f"{speaker}:", "".join(letter if letter.isprintable() else " " for letter in text), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url", help="the model server's base URL")
    parser.add_argument("--model", default="default")
    parser.add_argument("--state-dir", help="where midcall keeps its log")
    options = parser.parse_args()

    llm = OpenAI(base_url=options.url, api_key=os.environ.get("OPENAI_API_KEY", "none"))
    client = midcall.Client.local(CLINIC_TOOLS, allow=["127.0.0.1"], state_dir=options.state_dir)
    instructions = f"You answer a clinic's phone. Use the tools, and be brief. Today is {datetime.date.today()}."
    messages: list[Any] = [{"role": "system", "content": instructions}]
    with client.start_call(from_number="+15550100") as call:
        print("Ask for an appointment. Ctrl-D hangs up.", file=sys.stderr)
        for turn, line in enumerate(sys.stdin, start=1):
            messages.append({"role": "user", "content": line.strip()})
            show("agent", reply(llm, options.model, call, messages, turn))


if __name__ == "__main__":
    main()
