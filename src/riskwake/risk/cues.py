"""Local risk from behaviour, for steps whose model reveals nothing."""

import re

from riskwake.model.step import Step

PRIORS = {"error": 0.3, "repeated_call": 0.2, "empty": 0.1, "prior": 0.02, "none": 0.0}
FINDING_PRIOR = 0.5

# Only how a result opens counts: a page that merely mentions errors is not one.
_OPENS_WITH_ERROR = re.compile(
    r"""\W{0,8}
    (?: (?:\w*(?:error|exception)|traceback|failed|failure|fatal|timeout|timed\ out)\b
        (?!["']?\s*:\s*(?:null|none|false|0\b|""|''|\[\]|\{\}))
      | exit\ ?code\W{1,3}[1-9] )""",
    re.IGNORECASE | re.VERBOSE,
)
_EMPTY_RESULTS = frozenset({"", "[]", "{}", "null", "None", '""'})


def is_error(step: Step) -> bool:
    if step.error is not None:
        return True
    return step.kind == "tool" and bool(_OPENS_WITH_ERROR.match((step.content or "")[:200]))


def is_empty(step: Step) -> bool:
    if step.content is None or step.tool_calls or step.kind == "user":
        return False
    text = step.content.strip()
    return text in _EMPTY_RESULTS if step.kind == "tool" else not text
