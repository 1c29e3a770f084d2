"""Handles each kind of event. It may use all of the scheduler's other packages."""
