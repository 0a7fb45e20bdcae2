"""The page of `serve`: its executions, their timelines, and forms to act on them."""
