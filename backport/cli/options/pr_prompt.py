"""Fills in what a `cherry-pick` or `plan` leaves open: the PRs, the releases, or both."""

from collections.abc import Sequence

from backport.cli.options.pick import PickArguments, PickTargets
from backport.cli.ui.output import coloured, say
from backport.git.repository import Repository
from backport.picking.pr_search import Candidate, PrSearch
from backport.picking.request import PickOptions
from backport_evidence.errors import GitHubError, RefusedError
from backport_evidence.text import first_few, printable

_NAME_ONE = "Name the release with --onto BRANCH"


def choose(repository: Repository, asked: PickArguments, options: PickOptions) -> PickTargets:
    chooser = PrSearch(repository, options, asked.onto)
    if asked.refs:
        return (
            PickTargets({}, asked.refs) if chooser.backport or not chooser.has_token else _by_own_labels(chooser, asked)
        )
    filtered = bool(asked.labels or asked.milestone)
    found = chooser.matching(asked.labels, asked.milestone) if filtered else _ask(chooser, asked.onto)
    refs = [each.argument for each in found]
    onto = asked.onto or chooser.targets(asked.labels)
    if chooser.backport and set(onto) <= {chooser.backport.onto}:
        return PickTargets({}, refs)
    return PickTargets(dict.fromkeys(onto, refs)) if onto else _by_labels(chooser, found, leave_out=filtered)


def _by_own_labels(chooser: PrSearch, asked: PickArguments) -> PickTargets:
    try:
        return _by_labels(chooser, chooser.named(asked.refs), leave_out=False)
    except GitHubError as error:
        raise RefusedError(
            f"This is not a backport branch, and the labels cannot be read: {error}", hint=f"{_NAME_ONE}."
        ) from error


def _by_labels(chooser: PrSearch, candidates: Sequence[Candidate], *, leave_out: bool) -> PickTargets:
    by_target: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        for target in chooser.targets(candidate.labels):
            by_target.setdefault(target, []).append(candidate)
    if unlabelled := [each.name for each in candidates if not chooser.targets(each.labels)]:
        problem = f"No label of the form '{chooser.settings.target_label}' is on {first_few(unlabelled, 20)}"
        if not (leave_out and by_target):
            refs = "" if leave_out else f". The PRs: {' '.join(each.argument for each in candidates)}"
            raise RefusedError(f"{problem}, and this is not a backport branch.", hint=f"{_NAME_ONE}{refs}.")
        say(f"{coloured('warning')}: Left out. {printable(problem)}.", err=True)
    for target, listed in by_target.items():
        say(printable(f"Labelled for {target}: {', '.join(each.name for each in listed)}"), err=True)
    return PickTargets({target: [each.argument for each in listed] for target, listed in by_target.items()})


def _ask(chooser: PrSearch, onto: Sequence[str]) -> list[Candidate]:
    from backport.cli.ui.pr_list import PullRequestList
    from backport.picking.pr_search import AppliedLookup

    heads = {name: chooser.branches.require(name, "--onto").commit for name in onto}
    if chooser.backport:
        heads = {chooser.backport.branch: chooser.backport.head}
    if not (heads or chooser.has_token):
        raise RefusedError("This is not a backport branch, and labels need a GitHub token.", hint=f"{_NAME_ONE}.")
    candidates = []
    try:
        candidates = chooser.recent_on_github() if chooser.has_token else []
    except GitHubError as error:
        say(f"{coloured('warning')}: {printable(str(error))} The list is from this clone's history.", err=True)
    candidates = candidates or chooser.recent_in_history()
    heading = f"Pick from {chooser.source.shown} onto {', '.join(heads) or 'what the labels name'}"
    chosen = PullRequestList(heading, candidates, AppliedLookup(chooser, heads).of, named=len(heads) != 1).ask()
    if not chosen:
        raise RefusedError("Nothing was chosen.", hint="You can also name PRs, or use --label or --milestone.")
    return chosen
