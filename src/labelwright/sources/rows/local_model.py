"""Ask a transformers language model that runs in this process."""

from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

from labelwright.core.batching import batched
from labelwright.core.errors import LabelwrightError
from labelwright.core.row_sources import SourceSettings
from labelwright.sources.checkpoint import locate
from labelwright.sources.loading import Lazy
from labelwright.sources.protocol import Runtime
from labelwright.sources.rows.networks import Network
from labelwright.sources.rows.prompts import Question, Reply
from labelwright.store.replies import Spending

_QUESTIONS_AT_ONCE = 8
_MOST_TOKENS = 8_192


class LocalModel:
    """A transformers language model that runs in this process."""

    stopped = ""

    def __init__(self, settings: SourceSettings, root: Path, runtime: Runtime) -> None:
        self._checkpoint = locate(str(settings.language_model), root)
        self._runtime = runtime
        self._reply_tokens = settings.max_tokens
        self._is_chat = not self._checkpoint.config.get("is_encoder_decoder")
        self._network = Lazy(self._checkpoint, self._load)
        self.identity: object = [self._checkpoint.revision, settings.max_tokens]

    def take_unsaved(self) -> Spending:
        """Nothing, as a local model costs nothing."""
        return Spending()

    def ask(self, questions: Iterable[Question]) -> Generator[Reply, None, None]:
        """The replies, generated greedily and in batches."""
        for batch in batched(questions, _QUESTIONS_AT_ONCE):
            fitting = []
            for question in batch:
                tokens = self._tokens(question.text)
                # Cutting the prompt short would cut off the options.
                if len(tokens) > self._room():
                    fault = (
                        f"its prompt has {len(tokens)} tokens, and the model takes {self._room()}"
                    )
                    yield Reply(question, fault=fault)
                else:
                    fitting.append((question, tokens))
            texts = self._generate([tokens for _, tokens in fitting]) if fitting else []
            yield from (Reply(asked, text) for (asked, _), text in zip(fitting, texts, strict=True))

    def _load(self) -> Network:
        auto_class = "AutoModelForCausalLM" if self._is_chat else "AutoModelForSeq2SeqLM"
        network = Network.load(auto_class, self._checkpoint, self._runtime, sees_images=False)
        tokenizer = network.preprocessor
        if self._is_chat and not tokenizer.chat_template:
            raise LabelwrightError(
                f"Model {self._checkpoint.name} has no chat template among its files. Choose an "
                "instruction-tuned model, or give a folder that holds its chat_template.jinja."
            )
        tokenizer.padding_side = "left" if self._is_chat else "right"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return network

    def _room(self) -> int:
        positions = self._checkpoint.config.get("max_position_embeddings", _MOST_TOKENS)
        limit = min(self._network().preprocessor.model_max_length, positions, _MOST_TOKENS)
        return int(limit - self._reply_tokens * self._is_chat)

    def _tokens(self, text: str) -> list[int]:
        tokenizer = self._network().preprocessor
        # A row that spells a control token must not be able to end its own turn.
        for token in tokenizer.all_special_tokens:
            text = text.replace(token, f"{token[0]} {token[1:]}")
        if not self._is_chat:
            return tokenizer(text)["input_ids"]
        return tokenizer.apply_chat_template(
            [{"role": "user", "content": text}],
            add_generation_prompt=True,
            enable_thinking=False,
            return_dict=True,
        )["input_ids"]

    def _generate(self, prompts: list[list[int]]) -> Any:
        model, tokenizer = self._network().model, self._network().preprocessor
        inputs = tokenizer.pad({"input_ids": prompts}, return_tensors="pt").to(model.device)
        output = model.generate(
            **inputs,
            max_new_tokens=self._reply_tokens,
            do_sample=False,
            pad_token_id=tokenizer.pad_token_id,
        )
        start = inputs["input_ids"].shape[1] if self._is_chat else 0
        return tokenizer.batch_decode(output[:, start:], skip_special_tokens=True)
