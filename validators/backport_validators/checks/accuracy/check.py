"""The settings of the `accuracy` kind, and its two ways of getting scores."""

from collections.abc import Collection
from functools import partial

from msgspec.structs import replace

from backport_evidence.model.run import Finding, Observation, Outcome
from backport_evidence.verdicts.measurements.accuracy import Scored, judge_accuracy
from backport_evidence.verdicts.pass_fail import judge_comparison
from backport_validators.api.client import observe_as_client, require_address
from backport_validators.api.context import CheckContext
from backport_validators.checks.accuracy.questions import answer_in, read_questions, with_question
from backport_validators.checks.accuracy.score_files import chosen, read_scores
from backport_validators.checks.command import exit_problems
from backport_validators.checks.result_files import ResultFiles, require_results_pattern
from backport_validators.checks.serving.base import ServiceCheck, Session
from backport_validators.config.convert import Percentage, fraction, require_pattern
from backport_validators.services.base import Call, TimingOptions
from backport_validators.services.messages import Request, ServiceError


class AccuracyCheck(ServiceCheck, frozen=True):
    """Scores the same samples on base and on head, and tests whether the mean score has dropped too far."""

    run: str | None = None  #: This shell command scores the samples. Beside `server`, it gets `{url}` and `{port}`.
    #: The files that `run` writes, with an `id` and a `score` on each line or as lm-eval's `--log_samples`. It may be a
    #: pattern, such as `"out/**/samples_*.jsonl"`.
    results: str | None = None
    metrics: tuple[str, ...] = ()  #: Only these of lm-eval's scores are judged, as in `["exact_match,strict-match"]`.
    pool: bool = False  #: With `true`, lm-eval's tasks are judged as one, as suits the subjects of MMLU.
    #: Instead of `run`, each `question` of this JSON Lines file is sent to `server`, and should get its `answer`.
    questions: str | None = None
    field: str | None = None  #: This part of a reply is its text. By default that is the first choice, as in OpenAI's.
    extract: str | None = None  #: The group of this pattern's last match in a reply's text is the answer.
    max_drop: Percentage = "2%"  #: The mean score may fall by this many points, where a right answer scores 100%.

    def __post_init__(self) -> None:
        super().__post_init__()
        fraction(self.max_drop, "max-drop")
        if self.extract is not None:
            require_pattern(self.extract, "extract", groups=1)

    def validate_services(self) -> None:
        asks = self.questions or self.field or self.extract or self.base_request != Request()
        if self.run and self.run.strip() and self.results and not (asks or self.pipeline):
            require_results_pattern(self.results, "scores.jsonl")
            require_address(self, self.run)
        elif self.server and self.questions and not (self.run or self.results or self.metrics or self.pool):
            super().validate_services()
        else:
            raise ValueError("it needs either `run` and `results`, or `server`, `request` and `questions`")

    def observe(self, context: CheckContext, only: Collection[str] | None = None) -> list[Observation]:
        def score() -> list[Observation]:
            try:
                seen = self._ask(context, self.questions) if self.questions else self._run_command(context)
            except ServiceError as error:
                seen = Observation("", error.outcome, str(error), error.output)
            return [replace(seen, id=context.name)]

        return observe_as_client(self, context, score)

    def judge(self, context: CheckContext, base: Observation | None, head: Observation) -> Finding:
        compare = partial(judge_accuracy, max_drop=fraction(self.max_drop), should_improve=self.proves is not None)
        return judge_comparison(context.name, base, head, compare)

    def _run_command(self, context: CheckContext) -> Observation:
        assert self.run
        assert self.results
        context.workspace.start_clean(will_write=False)  # Otherwise the command's start would write tracked files anew.
        results = ResultFiles(context.workspace, self.results)
        finished = context.run_shell(self.run)
        ending, output = f"The command {finished.ending}", finished.tail()
        if finished.exit_code is None:
            return Observation("", Outcome.TIMED_OUT, f"{ending}.", output)
        if finished.exit_code:
            last_line = output.strip().rpartition("\n")[2]
            detail = f"{ending}: {last_line}" if last_line else f"{ending}."
            return Observation("", Outcome.FAILED, detail, output, exit_problems(finished, context.root))
        if not (files := results.written()):
            raise ServiceError(Outcome.UNAVAILABLE, f"It wrote no {self.results}. Check `run` and `results`.", output)
        return Observation("", Outcome.PASSED, sample=chosen(read_scores(files, pool=self.pool), self.metrics))

    def _ask(self, context: CheckContext, file: str) -> Observation:
        questions, scores = read_questions(context.services.locate(file)), []
        server, stem = context.service(self.services[0]), Session(context, self.services[0]).new_stem()
        # As a timed call, it does not wait for the log after each of a thousand replies.
        call = Call(context.executor, stem, context.services.locate, TimingOptions((), reads_log=False))
        context.executor.progress.started(context.name, context.workspace.label)
        for done, question in enumerate(questions):
            context.executor.progress.advanced(done, len(questions))
            reply = server.send(with_question(self.base_request, question.text), call)
            if problems := reply.acceptance_problems():
                return replace(reply.observation(problems), detail=f"Question {question.id}: {problems[0].text}")
            text = answer_in(reply, self.field)
            scores.append(Scored(question.id, int(question.accepts(text, self.extract)), question.text, text))
        return Observation("", Outcome.PASSED, sample={"": scores})
