"""The documented import path of `show`."""

from treestill.reporting.pages import show

__all__ = ["show"]
