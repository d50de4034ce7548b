"""Makes prompts of an exact number of tokens."""

from bisect import bisect_right
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from backport_evidence.model.run import Outcome
from backport_validators.services.messages import ServiceError

_SENTENCE = "a small white rabbit sits in the green grass and the sun is on the old red house by the river"


def plain_prompt(words: int) -> str:
    return " ".join(islice(cycle(_SENTENCE.split()), words))


class Prompts:
    """Measures and makes prompts. A length is that of `template` with the prompt in it, and any special tokens."""

    def __init__(self, folder: Path, template: str, special_tokens: bool) -> None:
        self._tokenizer = _load(folder)
        self._template = template
        self._special_tokens = special_tokens

    def length(self, prompt: str) -> int:
        text = self._template.replace("{prompt}", prompt)
        encoded = self._tokenizer(text, add_special_tokens=self._special_tokens, truncation=False, verbose=False)
        return len(encoded.input_ids)

    @property
    def shortest(self) -> int:
        return self.length(plain_prompt(1))

    def of_length(self, tokens: int) -> str:
        """Returns a prompt of that length: as many words as fit, then whichever endings add a single token."""
        words = bisect_right(range(tokens + 1), tokens, key=lambda number: self.length(plain_prompt(number))) - 1
        prompt = plain_prompt(max(words, 1))
        while (length := self.length(prompt)) < tokens:
            endings = (*(f" {word}" for word in _SENTENCE.split()), ".", ",", "1", "x")
            ending = next((end for end in endings if length < self.length(prompt + end) <= tokens), None)
            if ending is None:
                break
            prompt += ending
        if length != tokens:
            message = f"No prompt has exactly {tokens} tokens; the nearest has {length}. Check `limit` and `template`."
            raise ServiceError(Outcome.NOT_RUN, message)
        return prompt


@cache
def _load(folder: Path) -> Any:
    from transformers import AutoTokenizer
    from transformers.utils import logging

    logging.set_verbosity_error()
    try:
        # A tokenizer's own code would run in our process, which holds the GitHub token.
        tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    except Exception as error:  # transformers raises every kind.
        reason = str(error).strip().partition("\n")[0]
        raise ServiceError(Outcome.NOT_RUN, f"The tokenizer cannot be loaded: {reason}") from error
    if len(tokenizer.get_vocab()) <= len(tokenizer.all_special_tokens) + 1:
        raise ServiceError(Outcome.NOT_RUN, "The tokenizer's folder has no vocabulary. Check `subfolder`.")
    return tokenizer
