"""The options that the behaviours give to an adapter. sdk/node/test/agents.js has the same wrapper."""


def tool_options(*, only=None, wrapped=(), end_call=True):
    return {"only": only, "wrap": dict.fromkeys(wrapped, in_capitals), "end_call": end_call}


async def in_capitals(use):
    if use.arguments["slot"] == "never":
        return {"refused": "by the wrapper"}
    return await use.invoke({"slot": use.arguments["slot"].upper()})
