"""Parses single values, such as sizes, times and names. It may use only `model`."""
