"""Graphs and plans as plain data, and the files that hold them."""
