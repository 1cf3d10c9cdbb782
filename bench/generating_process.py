"""One engine in a process of its own: generating_process.py tenstow|genai FOLDER THREADS.

Each line of its input is JSON with a `mode`, `prompts` and a `count` of new tokens. The answer has
the `tokens`, the `first_seconds` until every prompt had its first, and the `later_seconds`.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

Ids = list[list[int]]
now = (
    time.process_time
)  # Timings are on one thread, and this leaves out what else the machine does.


def answer(tokens: Ids, first: float, later: float, **more: object) -> dict[str, Any]:
    return {"tokens": tokens, "first_seconds": first, "later_seconds": later, **more}


class Tenstow:
    def __init__(self, folder: str, threads: int) -> None:
        import tenstow

        self.generator = tenstow.Generator(folder, threads=threads)
        self.scheduler = tenstow.Scheduler(self.generator, max_running=8)

    def together(self, prompts: Ids, count: int) -> dict[str, Any]:
        firsts: dict[int, float] = {}
        start = now()
        tokens = self.generator.generate_many(
            prompts,
            count,
            ignore_eos=True,
            on_token=lambda index, _: firsts.setdefault(index, now()),
        )
        end, first = now(), max(firsts.values())
        return answer(tokens, first - start, end - first, **self.generator.stats._asdict())

    def one_by_one(self, prompts: Ids, count: int) -> dict[str, Any]:
        tokens, first, later = [], 0.0, 0.0
        for prompt in prompts:
            times = [now()]
            note = lambda _, times=times: times.append(now())  # noqa: E731
            tokens.append(self.generator.generate(prompt, count, ignore_eos=True, on_token=note))
            first, later = first + times[1] - times[0], later + times[-1] - times[1]
        state_bytes = self.generator.stats.state_bytes
        self.generator.reset_state()
        return answer(tokens, first, later, state_bytes=state_bytes)

    def come_and_go(self, prompts: Ids, count: int) -> dict[str, Any]:
        """`count` sequences pass through. Every other one is a fork of the first prompt."""
        base = self.scheduler.add(prompts[0], 0)
        while self.scheduler.unfinished or count:
            if count and base.finish and self.scheduler.unfinished < 8:
                count -= 1
                begin = base.fork if count % 2 else self.scheduler.add
                begin(prompts[1][: 2 + count % 3], 2 + count % 5, ignore_eos=True)
            else:
                self.scheduler.step()
        return {}


class Genai:
    def __init__(self, folder: str, threads: int) -> None:
        import onnxruntime_genai

        self.genai = onnxruntime_genai
        config = self.genai.Config(folder)
        options = {"session_options": {"intra_op_num_threads": threads}}
        config.overlay(json.dumps({"model": {"decoder": options}}))
        self.model = self.genai.Model(config)
        self.pad = json.loads(Path(folder, "genai_config.json").read_text())["model"][
            "pad_token_id"
        ]

    def start(self, length: int, **search: int) -> Any:
        """Its cache is no longer than it must be, and no stop id ends it."""
        parameters = self.genai.GeneratorParams(self.model)
        parameters.set_search_options(max_length=length, min_length=length, **search)
        return self.genai.Generator(self.model, parameters)

    def next_tokens(self, generator: Any) -> list[int]:
        generator.generate_next_token()
        return list(map(int, generator.get_next_tokens()))

    def together(self, prompts: Ids, count: int) -> dict[str, Any]:
        """One padded batch, which cannot go in chunks."""
        longest, start = max(map(len, prompts)), now()
        generator = self.start(longest + count, batch_size=len(prompts))
        generator.append_tokens([ids + [self.pad] * (longest - len(ids)) for ids in prompts])
        steps = [self.next_tokens(generator)]
        first = now()
        steps += [self.next_tokens(generator) for _ in range(count - 1)]
        return answer(list(map(list, zip(*steps, strict=True))), first - start, now() - first)

    def in_turns(self, prompts: Ids, count: int) -> dict[str, Any]:
        """A generator for each."""
        start = now()
        generators = [self.start(len(prompt) + count, chunk_size=128) for prompt in prompts]
        for generator, prompt in zip(generators, prompts, strict=True):
            generator.append_tokens(prompt)
        tokens = [self.next_tokens(generator) for generator in generators]
        first = now()
        for _ in range(count - 1):
            for generator, ids in zip(generators, tokens, strict=True):
                ids += self.next_tokens(generator)
        return answer(tokens, first - start, now() - first)

    def rewinding(self, prompts: Ids, count: int) -> dict[str, Any]:
        """One generator, cut back to the common prefix for each prompt, so that none coexist."""
        common = next(i for i, ids in enumerate(zip(*prompts, strict=False)) if len(set(ids)) > 1)
        tokens, start = [], now()
        generator = self.start(max(map(len, prompts)) + count + 1, chunk_size=128)
        generator.append_tokens(prompts[0][:common])
        for prompt in prompts:
            generator.append_tokens(prompt[common:])
            tokens.append(self.next_tokens(generator))
            first = now()
            tokens[-1] += [self.next_tokens(generator)[0] for _ in range(count - 1)]
            generator.rewind_to(common)
        return answer(tokens, first - start, now() - first)


def main() -> None:
    name, folder, threads = sys.argv[1:]
    engine = (Tenstow if name == "tenstow" else Genai)(folder, int(threads))
    for line in sys.stdin:
        request = json.loads(line)
        run = getattr(engine, request["mode"])
        print(json.dumps(run(request["prompts"], request["count"])), flush=True)


if __name__ == "__main__":
    main()
