"""SmolLM2 served by sglang on the virtual device, and asked through its OpenAI interface.

    PYTHONPATH=sglang-packages foothill npu python examples/smollm2_sglang.py

docs/guides/serving.md says how to fill that folder. sglang runs with its defaults, and with any
more flags that are given. Its log goes to standard error.
"""

import os
import sys
import time

import openai
import smollm2
from sglang_server import serve


def ask(client, question, tokens):
    """The answer, and how many of its tokens came in a second."""
    start = time.perf_counter()
    reply = client.chat.completions.create(
        model=smollm2.MODEL,
        messages=[{"role": "user", "content": question}],
        temperature=0,
        max_tokens=tokens,
    )
    rate = reply.usage.completion_tokens / (time.perf_counter() - start)
    answer = reply.choices[0].message.content
    print(f"> {question}\n{answer}\n")
    return answer, rate


def main():
    smollm2.load()  # so that a download is not timed
    os.environ["HF_HUB_OFFLINE"] = "1"
    start = time.perf_counter()
    with serve(smollm2.MODEL, *sys.argv[1:]) as server:
        seconds = time.perf_counter() - start
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none")
        capital, _ = ask(client, "What is the capital of France?", 32)
        _, rate = ask(client, "Explain how mountains are formed.", 128)
        memory = sum(process.memory_full_info().pss for process in server.processes())
    print(f"ready in {seconds:.0f} s; {memory / 2**30:.1f} GiB; {rate:.1f} tokens a second")
    return 0 if "Paris" in capital else 1


if __name__ == "__main__":
    sys.exit(main())
