"""Decides which waiting lease runs next. It may use `admission` and all below it."""
