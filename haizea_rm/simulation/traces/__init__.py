"""Tools for workloads: describing, reshaping and generating them."""
