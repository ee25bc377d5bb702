"""From a model's pinned files to a vLLM that serves exactly those."""

import contextlib
import resource
from collections.abc import Iterator
from dataclasses import dataclass

from custody import BadInput, CheckFailed
from lmscore.kit import ModelFiles, OpenModel
from lmtrial.sources.vllm.adapter import Adapter
from lmtrial.sources.vllm.arguments import Flags, as_words
from lmtrial.sources.vllm.child import Child
from lmtrial.sources.vllm.completions import Completions
from lmtrial.sources.vllm.engine import VllmEngine

MODEL, ADAPTER = "model", "adapter"  # their folders, and their names on the server
_ALWAYS = (
    *(MODEL, "--served-model-name", MODEL, "--config-format", "hf", "--load-format", "safetensors"),
    *("--generation-config", "vllm", "--structured-outputs-config.backend", "guidance"),
    "--disable-uvicorn-access-log",
)
_IN_FLIGHT = 512  # for each copy of the model: vLLM queues what it has no room for


@dataclass(frozen=True)
class Launch:
    """`fills_context` says that a task may score a text that fills the whole context.

    vLLM generates a token after every prompt, and wants a position for it, though that token is never fed.
    """

    model: OpenModel
    adapter: Adapter | None
    flags: Flags
    fills_context: bool

    @property
    def files(self) -> dict[str, ModelFiles]:
        return {MODEL: self.model.files, **({ADAPTER: self.adapter.files} if self.adapter else {})}

    @contextlib.contextmanager
    def started(self, program: str) -> Iterator[tuple[VllmEngine, dict[str, str]]]:
        """The engine, and what is to be recorded of its server."""
        self.require_untouched()
        settings = {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1"} if self.fills_context else {}
        with contextlib.closing(Child(program, self._arguments(), self._contents(), settings)) as child:
            self.require_untouched()
            if self.adapter:
                self._require_adapter_applied(child)
            engine = VllmEngine(
                Completions(child.ask, ADAPTER if self.adapter else MODEL),
                self.model.tokenizer,
                self._most_in_flight(),
                by_token=self.adapter is not None and self.adapter.usual_modules is None,
            )
            with contextlib.closing(engine):
                yield engine, {**child.about, "engine_args": " ".join(as_words(self.flags)) or "(none)"}

    def require_untouched(self) -> None:
        """Quick enough for every part, so that none is sealed that changed weights may have answered."""
        for files in self.files.values():
            if touched := files.touched():
                raise CheckFailed(
                    f"{touched[0]} changed during the run, so there is no result. The parts that were sealed before "
                    "that are kept: put the file back, and run again."
                )

    def hash_again(self) -> None:
        for files in self.files.values():
            files.hash_again()

    def _arguments(self) -> list[str]:
        flags = {**self.flags, "--dtype": self.model.run.dtype}
        if self.fills_context:
            length = self.model.tokenizer.context_length + 1
            flags["--max-model-len"] = str(length)
            if flags.get("--max-num-batched-tokens") == str(length - 1):  # it may have to hold a whole prompt
                flags["--max-num-batched-tokens"] = str(length)
        arguments = [*_ALWAYS, *as_words(flags)]
        if {"text_config", "vision_config", "audio_config"} & self.model.files.json("config.json").keys():
            arguments.append("--language-model-only")  # the files that prepare images and sound are not pinned
        if self.adapter:
            arguments += ["--enable-lora", "--max-lora-rank", str(self.adapter.room)]
            arguments += ["--lora-modules", f"{ADAPTER}={ADAPTER}"]
            if modules := self.adapter.usual_modules:
                arguments += ["--lora-target-modules", *modules]
        return arguments

    def _contents(self) -> dict[str, bytes | int]:
        contents: dict[str, bytes | int] = {}
        for folder, files in self.files.items():
            contents |= {f"{folder}/{name}": data for name, data in files.texts.items()}
            contents |= {f"{folder}/{name}": stream.fileno() for name, stream in files.weights.items()}
        return contents

    def _most_in_flight(self) -> int:
        """Each request holds a socket open."""
        open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        return min(_IN_FLIGHT * int(self.flags.get("--data-parallel-size") or 1), open_files // 2)

    def _require_adapter_applied(self, child: Child) -> None:
        """vLLM passes over matrices whose layers it cannot find, and would then answer as the base model."""
        tokens = [self.model.tokenizer.model_vocab_size // part for part in (2, 3, 4, 5)]
        base, adapted = (
            Completions(child.ask, name).complete(tokens, max_tokens=1, logprobs=5).generated()
            for name in (MODEL, ADAPTER)
        )
        if base == adapted:
            raise BadInput(
                "on vLLM the adapter changes nothing, so the answers would be the base model's. It may be untrained, "
                "or name the layers of another model. If it is right, merge it into the weights."
            )
