"""Works through a queue of commits, for real or as a dry run. Start at `sequencer`.

Calls run one way: from the Sequencer to its `on_conflict` callback, from both to an Applier, and from all to the Queue.
"""
