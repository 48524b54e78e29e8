"""A fake of mistralrs for the inference process. It forwards each request to the `model` fixture."""

import json
import os
from itertools import repeat
from types import SimpleNamespace
from urllib.request import urlopen

Which = SimpleNamespace(Plain=dict)
ChatCompletionRequest = dict


def _build_chunk(text, finish_reason=None):
    choice = SimpleNamespace(delta=SimpleNamespace(content=text), finish_reason=finish_reason)
    return SimpleNamespace(choices=[choice], usage=SimpleNamespace(prompt_tokens=11, completion_tokens=3))


class Runner:
    def __init__(self, **options):
        print("It logs to standard output.")

    def send_chat_completion_request(self, request):
        body = json.dumps(request | {"stream": False, "pid": os.getpid()}).encode()
        with urlopen(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body) as response:
            text = json.load(response)["choices"][0]["message"]["content"]
        if text.startswith("RAISE "):
            raise ValueError(text.removeprefix("RAISE "))
        if text == "DIE":
            os._exit(9)
        return (
            repeat(_build_chunk("more ")) if text == "ENDLESS" else [*map(_build_chunk, text), _build_chunk("", "stop")]
        )
