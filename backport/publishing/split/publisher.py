"""Publishes each part as a backport of its own."""

from collections.abc import Collection, Iterator

from backport.publishing.posting import Published
from backport.publishing.publisher import MergedError, Placement, Publisher
from backport.publishing.split.branches import Part, make_parts, write_branches
from backport.validating.evidence import series_evidence
from backport_evidence.text import first_few


def preview_parts(publisher: Publisher, stack_all: bool) -> list[str]:
    parts = make_parts(publisher.repository, publisher.current, stack_all=stack_all)
    series_run = _series_run(publisher)
    return [publisher.preview(part.current, _place(part, (), series_run)) for part in parts]


def publish_parts(publisher: Publisher, stack_all: bool) -> Iterator[Published]:
    # A PR's base must be a branch of the repository itself. From a fork, a part holds the commits below it too.
    forked = not publisher.forge.is_named(publisher.connection.pushed_slug)
    parts = make_parts(publisher.repository, publisher.current, stack_all=stack_all)
    write_branches(publisher.repository, publisher.current.backport.head, parts)
    series_run = _series_run(publisher)
    no_base = {part.current.backport.branch for part in parts} if forked else set()
    for part in parts:
        try:
            yield publisher.publish(part.current, _place(part, no_base, series_run))
        except MergedError as merged:
            no_base.add(part.current.backport.branch)
            publisher.listener.did(f"{merged}\nTo take it out of the series, run `backport refresh`.")


def _place(part: Part, no_base: Collection[str], series_run: str) -> Placement:
    bases = [part.current.backport.onto, *(branch for branch in part.stack.branches if branch not in no_base)]
    return Placement(bases[-1], part.stack, series_run)


def _series_run(publisher: Publisher) -> str:
    """Describes the whole series' run. It never counts for a part, since parts that pass together may fail alone."""
    evidence = series_evidence(publisher.repository, publisher.current)
    if evidence.run is None or evidence.stale:
        return ""
    backport = publisher.current.backport
    labels = first_few([pick.label for pick in backport.picks], 20)
    return (
        f"The whole series ({labels}) was validated together at {backport.head[:8]}, with the verdict "
        f"`{evidence.run.verdict}`. That run is about other commits than this PR's, and does not count here."
    )
