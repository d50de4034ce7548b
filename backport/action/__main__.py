"""Started as `python -I -m backport.action`: without -I, a file of the project could stand in for a module of ours."""

from backport.__main__ import main

main("backport.action.steps")
