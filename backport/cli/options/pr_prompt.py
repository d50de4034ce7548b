"""Fills in what a `cherry-pick` or `plan` leaves open: the PRs, the releases, or both."""

from collections.abc import Sequence

from backport.cli.ui.output import coloured, say
from backport.git.repository import Repository
from backport.picking.pr_search import AppliedLookup, Candidate, PrSearch
from backport.picking.request import PickArguments, PickOptions, PickTargets
from backport_evidence.errors import GitHubError, RefusedError
from backport_evidence.text import first_few, printable

_NAME_ONE = "Name the release with --onto BRANCH"


def choose(repository: Repository, asked: PickArguments, options: PickOptions) -> PickTargets:
    search = PrSearch(repository, options, asked.onto)
    if asked.refs:
        if search.backport or not search.has_token:
            return PickTargets({}, asked.refs)
        try:
            return _by_labels(search, search.named(asked.refs), leave_out=False)
        except GitHubError as error:
            problem = f"This is not a backport branch, and the labels cannot be read: {error}"
            raise RefusedError(problem, hint=f"{_NAME_ONE}.") from error
    filtered = bool(asked.labels or asked.milestone)
    found = search.matching(asked.labels, asked.milestone) if filtered else _ask(search, asked.onto)
    refs = [pr.argument for pr in found]
    onto = asked.onto or search.targets(asked.labels)
    if search.backport and set(onto) <= {search.backport.onto}:
        return PickTargets({}, refs)
    return PickTargets(dict.fromkeys(onto, refs)) if onto else _by_labels(search, found, leave_out=filtered)


def _by_labels(search: PrSearch, candidates: Sequence[Candidate], *, leave_out: bool) -> PickTargets:
    by_target: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        for target in search.targets(candidate.labels):
            by_target.setdefault(target, []).append(candidate)
    if unlabelled := [pr.name for pr in candidates if not search.targets(pr.labels)]:
        problem = f"No label of the form '{search.settings.target_label}' is on {first_few(unlabelled, 20)}"
        if not (leave_out and by_target):
            refs = "" if leave_out else f". The PRs: {' '.join(pr.argument for pr in candidates)}"
            raise RefusedError(f"{problem}, and this is not a backport branch.", hint=f"{_NAME_ONE}{refs}.")
        say(f"{coloured('warning')}: Left out. {printable(problem)}.", err=True)
    for target, listed in by_target.items():
        say(printable(f"Labelled for {target}: {', '.join(pr.name for pr in listed)}"), err=True)
    return PickTargets({target: [pr.argument for pr in listed] for target, listed in by_target.items()})


def _ask(search: PrSearch, onto: Sequence[str]) -> list[Candidate]:
    from backport.cli.ui.pr_list import PullRequestList

    heads = {name: search.branches.require_release(name, "--onto").commit for name in onto}
    if search.backport:
        heads = {search.backport.branch: search.backport.head}
    if not (heads or search.has_token):
        raise RefusedError(
            "This is not a backport branch, and labels need a token for the forge.", hint=f"{_NAME_ONE}."
        )
    candidates = []
    try:
        candidates = search.recent_on_forge() if search.has_token else []
    except GitHubError as error:
        say(f"{coloured('warning')}: {printable(str(error))} The list is from this clone's history.", err=True)
    candidates = candidates or search.recent_in_history()
    heading = f"Pick from {search.source.shown} onto {', '.join(heads) or 'what the labels name'}"
    chosen = PullRequestList(heading, candidates, AppliedLookup(search, heads).states_of, named=len(heads) != 1).ask()
    if not chosen:
        raise RefusedError("Nothing was chosen.", hint="You can also name PRs, or use --label or --milestone.")
    return chosen
