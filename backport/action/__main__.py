"""Runs the Action, as `python -I -m backport.action`. Without -I, a project's file could stand in for one of ours."""

from backport.__main__ import main

main("backport.action.steps")
