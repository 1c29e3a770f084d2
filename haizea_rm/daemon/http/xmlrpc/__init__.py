"""Translates between XML-RPC and the operations. It may use `daemon.operations` and all below it."""
