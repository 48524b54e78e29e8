"""The inference process. It exchanges JSON lines on standard input and output.

It sends any number of {progress}, then {ready} or {failed}. Each request is then answered by any number of {id,
text}, and {id, finish_reason, usage} or {id, error}. Any input line cancels the current generation.
"""

import json
import os
import queue
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy

REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
REVISION = "31b70e2e869a7173562077fd711b654946d38674"
WEIGHTS = "model.safetensors"
FILES = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", WEIGHTS)
DOWNLOAD_GIGABYTES = 3.4
# A prompt in the prefix cache takes 0.2 MB per token, for up to 8,192 tokens.
MAX_CACHED_PROMPT_BYTES = 1_600_000_000
TEMPERATURE = 0.3


def send_message(**message: Any) -> None:
    print(json.dumps(message), file=protocol_output, flush=True)


def download_model() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils.tqdm import tqdm

    class ProgressBar(tqdm):
        def __init__(self, **options: Any) -> None:
            counts = {name: options[name] for name in options.keys() & {"total", "initial"}}
            super().__init__(**counts, mininterval=2)  # type: ignore[no-untyped-call]

        def display(self, *args: Any, **options: Any) -> None:
            if self.n > 1e8:
                send_message(progress=f"Downloading the local model: {self.n / 1e9:.1f} of {DOWNLOAD_GIGABYTES} GB")

    if not isinstance(try_to_load_from_cache(REPOSITORY, WEIGHTS, revision=REVISION), str):
        send_message(progress=f"Downloading the local model, {REPOSITORY}: {DOWNLOAD_GIGABYTES} GB, once")
    paths = [hf_hub_download(REPOSITORY, name, revision=REVISION, tqdm_class=ProgressBar) for name in FILES]
    return Path(paths[-1]).parent


def choose_quantisation() -> str:
    """Both formats are 8-bit. Q8_0 is fast with AVX-512, but on x86 without it processes prompts 3 times slower."""
    missing_extensions = numpy.show_config(mode="dicts")["SIMD Extensions"].get("not found", [])
    return "Q8K" if "X86_V4" in missing_extensions else "Q8_0"


def load_model() -> Any:
    try:
        import mistralrs

        model_directory = download_model()
    except ImportError:
        send_message(failed="The local model is an optional extra: install `hubbub[local]`.")
        sys.exit(1)
    except Exception as error:
        send_message(
            failed=f"The local model ({DOWNLOAD_GIGABYTES} GB) could not be downloaded: "
            f"{' '.join(str(error).split())[:200]}"
        )
        sys.exit(1)
    send_message(progress="Loading the local model (about 20 s, 5.5 GB of memory)")
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return mistralrs.Runner(
        which=mistralrs.Which.Plain(model_id=str(model_directory)),
        in_situ_quant=choose_quantisation(),
        # mistralrs 0.9 fails on a batch of quantised prompts on the CPU.
        max_seqs=1,
        prefix_cache_n=min(16, memory_bytes // MAX_CACHED_PROMPT_BYTES),
        token_source="none",
    )


def generate_completion(runner: Any, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
    import mistralrs

    options = {"temperature": TEMPERATURE, "top_k": 40, **request["options"]}
    completion_request = mistralrs.ChatCompletionRequest(
        model="default", messages=request["messages"], stream=True, **options
    )
    try:
        for chunk in runner.send_chat_completion_request(completion_request):
            choice = chunk.choices[0]
            yield {"text": choice.delta.content or ""}
            if choice.finish_reason:
                usage = {name: getattr(chunk.usage, name, 0) for name in ("prompt_tokens", "completion_tokens")}
                yield {"finish_reason": choice.finish_reason, "usage": usage}
                return
        yield {"error": "The engine stopped without finishing."}
    except ValueError as error:
        yield {"error": str(error)[:500]}


def read_requests(request_queue: queue.Queue[str]) -> None:
    for line in sys.stdin:
        request_queue.put(line)
    os._exit(0)


def serve_requests() -> None:
    request_queue: queue.Queue[str] = queue.Queue()
    threading.Thread(target=read_requests, args=(request_queue,), daemon=True).start()
    runner = load_model()
    send_message(ready=True)
    while True:
        if request := json.loads(request_queue.get()):
            for message in generate_completion(runner, request):
                if not request_queue.empty():
                    break
                send_message(id=request["id"], **message)


if __name__ == "__main__":
    # mistralrs logs to standard output.
    protocol_output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    serve_requests()
