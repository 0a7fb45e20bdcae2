"""What each context's code saw, run by run."""

import itertools


class Traces:
    def __init__(self):
        self._by_context = {}

    def begin(self, context):
        trace = []
        self._by_context.setdefault(context, []).append(trace)
        return trace

    def divergences(self):
        """Describes each run that did not begin by seeing all that the run before it saw."""
        for context, traces in self._by_context.items():
            for earlier, later in itertools.pairwise(traces):
                if later[: len(earlier)] != earlier:
                    at = next(i for i, entry in enumerate(earlier) if later[i : i + 1] != [entry])
                    yield f"context {context!r} saw {earlier[at]}, and on replay {later[at : at + 1]}"
