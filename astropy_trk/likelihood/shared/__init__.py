"""Errors that rows share, integrated out of a likelihood of independent rows."""
