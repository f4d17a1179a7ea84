"""Ask a transformers language model that runs in this process."""

from collections.abc import Generator, Iterable
from pathlib import Path

from labelwright.core.batching import batched
from labelwright.core.errors import LabelwrightError
from labelwright.core.row_sources import SourceSettings
from labelwright.sources.checkpoint import locate
from labelwright.sources.loading import Lazy
from labelwright.sources.protocol import Runtime
from labelwright.sources.rows.networks import Network
from labelwright.sources.rows.prompts import (
    SHORT_REPLY,
    Question,
    Reply,
    cut_off_fault,
    final_answer,
)
from labelwright.store.replies import Spending

_QUESTIONS_AT_ONCE = 8
_MOST_TOKENS = 8_192
# Without `max_tokens`. A model stops when it has answered, so only one that reasons uses them.
_ROOM_TO_REASON = 1_024


class LocalModel:
    """A transformers language model that runs in this process."""

    def __init__(self, settings: SourceSettings, root: Path, runtime: Runtime) -> None:
        self._checkpoint = locate(str(settings.language_model), root)
        self._runtime = runtime
        self._reply_tokens = settings.max_tokens or _ROOM_TO_REASON
        self._is_chat = not self._checkpoint.config.get("is_encoder_decoder")
        self._network = Lazy(self._checkpoint, self._load)
        revision = self._checkpoint.revision
        self.identity: object = [revision]
        self.former_identity: object = [revision, settings.max_tokens or SHORT_REPLY]
        self.stopped = ""

    def take_unsaved(self) -> Spending:
        """Nothing, as a local model costs nothing."""
        return Spending()

    def ask(self, questions: Iterable[Question]) -> Generator[Reply, None, None]:
        """The replies, generated greedily and in batches. It stops if the first all fail to end."""
        has_answered = False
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
            if not fitting:
                continue
            prompts = [tokens for _, tokens in fitting]
            longest = max(map(len, prompts)) * self._is_chat
            limit = min(self._reply_tokens, self._positions() - longest)
            for (asked, _), text in zip(fitting, self._generate(prompts, limit), strict=True):
                has_answered |= text is not None
                yield Reply(asked, text, cut_off_fault(limit) if text is None else "")
            if not has_answered:
                self.stopped = cut_off_fault(limit)
                return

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

    def _positions(self) -> int:
        positions = self._checkpoint.config.get("max_position_embeddings", _MOST_TOKENS)
        return int(min(self._network().preprocessor.model_max_length, positions, _MOST_TOKENS))

    def _room(self) -> int:
        return self._positions() - SHORT_REPLY * self._is_chat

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

    def _generate(self, prompts: list[list[int]], limit: int) -> list[str | None]:
        """Each prompt's answer, or None where the reply was cut off."""
        model, tokenizer = self._network().model, self._network().preprocessor
        inputs = tokenizer.pad({"input_ids": prompts}, return_tensors="pt").to(model.device)
        output = model.generate(
            **inputs,
            max_new_tokens=limit,
            do_sample=False,
            pad_token_id=tokenizer.pad_token_id,
        )
        ends = model.generation_config.eos_token_id
        ends = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id}
        # A decoder's output begins with its start token, which may also be the end token.
        start = inputs["input_ids"].shape[1] if self._is_chat else 1
        answers: list[str | None] = []
        for tokens in output[:, start:].tolist():
            end = next((at for at, token in enumerate(tokens) if token in ends), None)
            # The marks around reasoning may be special tokens, so those are removed last.
            answer = None if end is None else final_answer(tokenizer.decode(tokens[:end]))
            for token in tokenizer.all_special_tokens:
                answer = answer and answer.replace(token, "")
            answers.append(answer)
        return answers
