"""What the models of these tests say. It is part of the golden, so it must not change."""


def answer(prompt, results):
    """Each `tool:word` of the prompt is a call, whose id is its index. Then comes "re:" and what the tools gave."""
    calls = [word.split(":") for word in prompt.split() if ":" in word]
    if calls and not results:
        return [(f"call_{index}", tool, {"word": word}) for index, (tool, word) in enumerate(calls)]
    return " ".join(["re:", *(results or [prompt])])
