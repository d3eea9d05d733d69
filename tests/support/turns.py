"""Parts of a run file's run, as lists of steps that add up."""


def user(text):
    return [{"agent": "user", "kind": "user", "content": text}]


def says(text, **fields):
    return [{"content": text, **fields}]


def used(tool, result, /, **arguments):
    call = {"content": "", "tool_calls": [{"name": tool, "arguments": arguments}]}
    return [call, {"agent": tool, "kind": "tool", "content": result}]


ASK = user("Please cancel order A1234.")
DOWN = used("cancel_order", "Error: the service is down", order_id="A1234")
DONE = used("cancel_order", "ok", order_id="A1234")
LOOK = used("get_order", "pending", order_id="A1234")
