"""Decides whether a request is accepted, and words refusals. It may use `state` and all below it."""
