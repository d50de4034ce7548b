"""Decides every verdict and its reason, in pure functions. Nothing outside this folder changes a verdict.

`pass_fail.judge` compares what one test or command did on base and on head, and `suite` adds what reruns showed.
`replies` and `measurements` judge the kinds that compare samples. A check that saw nothing gets `Finding.not_run`.
"""
