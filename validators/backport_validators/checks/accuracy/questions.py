"""Reads a file of questions, puts each into a request, and marks the replies."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from backport_evidence.model.run import Outcome
from backport_validators.checks.accuracy.score_files import read_lines
from backport_validators.services.messages import Reply, Request, ServiceError

_PLACEHOLDER = "{question}"
_NUMBER = re.compile(r"(?:(?<![\w)])-)?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)")
_TEXT_FIELDS = ("choices.0.message.content", "choices.0.delta.content", "choices.0.text")


class Question(NamedTuple):
    id: str
    text: str
    answers: tuple[str, ...]  # Any of them is right.

    def accepts(self, reply: str, extract: str | None) -> bool:
        if extract is not None:
            reply = ["", *(match[1] or "" for match in re.finditer(extract, reply, re.MULTILINE))][-1]
        return any(_is_same(reply, answer) for answer in self.answers)


def read_questions(path: Path) -> list[Question]:
    questions = []
    for number, line in read_lines(path):
        text, given = line.get("question"), line.get("answer")
        listed = given if isinstance(given, list) else [given]
        # GSM8K's answers show their working, and then "#### 72".
        answers = tuple("" if each is None else str(each).rpartition("####")[2].strip() for each in listed)
        if not (isinstance(text, str) and text.strip() and answers and all(answers)):
            raise ServiceError(Outcome.NOT_RUN, f"{path.name}:{number} needs a `question` and an `answer`.")
        questions.append(Question(str(line.get("id", f"{path.name}:{number}")), text, answers))
    return questions


def with_question(request: Request, question: str) -> Request:
    """Puts the question in the place of `{question}`, or else adds it as a chat's last message or as the prompt."""
    fields = request.fields
    if _PLACEHOLDER in repr(fields):
        return request.with_body(_filled(fields, question))
    if request.last_message or "/chat" in request.endpoint:
        return request.with_fields({"messages": [*fields.get("messages", ()), {"role": "user", "content": question}]})
    return request.with_fields({"prompt": f"{fields.get('prompt', '')}{question}"})


def answer_in(reply: Reply, field: str | None) -> str:
    for path in _TEXT_FIELDS if field is None else [field]:
        value = reply.value_at(path)
        if isinstance(value, str | int | float):
            return str(value)
    if field is None and isinstance(reply.value_at("choices.0"), dict):
        return ""  # A model may spend all its tokens on reasoning.
    if field is None and reply.document is None:
        return reply.text
    raise ServiceError(Outcome.UNAVAILABLE, "A reply has no text to mark. Say where it is with `field`.", reply.summary)


def _filled(value: Any, question: str) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, question) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, question) for item in value]
    return value.replace(_PLACEHOLDER, question) if isinstance(value, str) else value


def _is_same(reply: str, answer: str) -> bool:
    if _NUMBER.fullmatch(answer):
        numbers = _NUMBER.findall(reply)
        return bool(numbers) and Decimal(numbers[-1].replace(",", "")) == Decimal(answer.replace(",", ""))
    return _plain(reply) == _plain(answer)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).strip(" .!\"'*`()") or text.strip()
