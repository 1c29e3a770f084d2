"""A lease manager for pools of VM hosts."""

__version__ = "0.1.0"
__all__ = ["__version__"]
