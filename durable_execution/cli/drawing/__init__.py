"""Draws a history: the model, the time axis, and the terminal and page that show them."""
