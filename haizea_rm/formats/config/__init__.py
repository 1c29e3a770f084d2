"""Reads the configuration, with a module for each section. It may use all of `formats` but `sweep`."""
