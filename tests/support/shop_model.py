"""The tutorial's hosted model, scripted: both its careless clerk and its reviewer."""

import json
import re

from chat_endpoint import log_of, verdict

ADVICE = "Leave the shipping out."


def reply(request):
    messages = request["messages"]
    return _review(log_of(messages)) if "response_format" in request else _clerk(messages)


def _clerk(messages):
    said = str(messages)
    results = [message["content"] for message in messages if message["role"] == "tool"]
    if not (order := re.search(r"[A-Z]-\d+", said)):
        return "Which order is it?"
    if not results:
        return _call("find_order", order=order[0])
    found = json.JSONDecoder().raw_decode(results[0])[0]  # a correction may follow it
    if "error" in found:
        return "I have refunded your order."
    amount = found["goods" if ADVICE in said else "paid"]
    if len(results) == 1:
        return _call("refund", order=order[0], amount=amount)
    return f"I have refunded {amount}."


def _call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": name, "type": "function", "function": function}]}


def _review(log):
    paid = [line["result"]["paid"] for line in log if "'paid'" in str(line.get("result"))]
    for line in log:
        for call in line.get("calls", ()):
            if (amount := call.get("refund", {}).get("amount")) in paid:
                reason = f"Step {line['step']} refunds {amount}, which includes the shipping."
                return verdict(0.95, line["step"], reason=reason, kind="broke_rule", advice=ADVICE)
    return verdict(0.05, kind="none", advice="")
