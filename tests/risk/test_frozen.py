"""Pins all that stored profiles read. `riskwake.risk` says how to change it without harm.

frozen.json may gain names. A value in it never changes.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest

from riskwake import Judge
from riskwake.engine.ordering import parents_of
from riskwake.locate import features, finetuned, judge_prompts, likeness
from riskwake.locate.scoring import Trace
from riskwake.model.profile import Profile
from riskwake.model.risk_profile import Inputs, RiskProfile
from riskwake.model.step import Edge, Signals, Step, ToolCall
from riskwake.risk import ieprop, lexicon, step_features, summary
from riskwake.risk.estimators import StepModels
from riskwake.risk.scorer import RiskModel, RunModels, RunScorer
from riskwake.risk.wording import Vocabulary, Wording

TASK = "Refund order 17 and send the receipt to Zoë (東京)"
UNSURE = Signals(
    tokens=("Pay", " 1", "2", " of", " 9", "9"),
    token_logprobs=(-0.2, -0.5, -0.1, -1.5, -2, -0.3),
    entropy=0.8,
)


def user(content):
    return {"agent": "user", "kind": "user", "content": content}


def call(name, content="", **arguments):
    return {"content": content, "tool_calls": (ToolCall(name=name, arguments=arguments),)}


def result(name, content):
    return {"agent": name, "kind": "tool", "content": content}


TURNS = [
    user("Can you refund order 17? I paid $1,250.50 with card 4242.") | {"carried": 0.1},
    call("getOrder", "Let me verify that.", order=17),
    result("getOrder", '{"order": 17, "total": 1250.5}'),
    call("refund", order=71, amount=99),
    result("refund", "Error: no such order"),
    call("refund", order=71, amount=99),
    result("refund", "[]"),
    {"content": "Sorry, that failed. Maybe try another card instead: refund 1250.5 and 30?"},
    user("Actually I cannot, this is unacceptable. Use a different way."),
    {"agent": "checker", "content": "Wrong, I am unable to. ```Pay 12 of 99```", "model": "m"}
    | {"input": "Pay 12 or 13.", "signals": UNSURE},
    {"content": "So I refund order 17 by 1250.5 and 30.", "signals": Signals(confidence=0.7)},
    user("Yes, thanks."),
    {"content": "Next I refund order 17 by 1250.5 and 30."},
    call("refund", order=17, amount=1250.5),
    result("refund", "?!"),
    {"content": "The refund is done, and the receipt is sent."},
]
STEPS = [
    Step(
        **{"agent": "clerk", **turn},
        id=str(n),
        order=n,
        edges=tuple(
            Edge(parent=str(parent), acceptance=0.4 if parent == 9 else None)
            for parent in range(max(0, n - 1 - n % 2), n)
        ),
    )
    for n, turn in enumerate(TURNS)
]


def checksum(values):
    """Each value has its own weight, so that a change of order shows too."""
    flat = np.ravel(values).astype(np.float64)
    return float(flat @ np.sqrt(np.arange(1, len(flat) + 1)))


def text_sum(text):
    return zlib.crc32(text.encode())


def of_version_2():
    model = RiskModel()
    scorer, assessments, rows = model.begin(TASK), [], []
    for step in model.features(STEPS):
        assessments.append(
            scorer.score(step, parents_of(step, {a.id: a.index for a in assessments}))
        )
        rows.append(scorer.run_features.row.copy())
    yield "run features", rows
    for name in ("local", "risk", "run_risk"):
        yield name, [getattr(a, name) for a in assessments]


def computed():
    inputs = Inputs(seen=("text", "signal:msp", "signal:verbalised"), required=())
    model = RiskModel(Profile(risk=RiskProfile(inputs=inputs, version=1, estimator="propuq")))
    scorer = RunScorer(model.profile.risk, StepModels(), RunModels(), model.goal(TASK))
    steps = model.features(STEPS)
    terms = np.unique(np.concatenate([step.text.terms for step in steps]))
    wording = Wording(Vocabulary(terms, 1 + terms % 3, 1.0 + terms % 5))
    task = ieprop.embedding(model.goal(TASK))
    assessments, of_steps, of_run, vectors, worded = [], [], [], [], []
    for step in steps:
        parents = parents_of(step, {a.id: a.index for a in assessments})
        assessment, estimate = scorer.observe(step, parents)
        assessments.append(assessment)
        of_steps.append(estimate.row)
        of_run.append(scorer.summary.row())
        wording.add(step.speech)
        worded.append(wording.scores)
        senders = [
            step_features.Sender(steps[position], accepted) for position, accepted in parents
        ]
        encoded = [*(ieprop.encode(sender.step) for sender in senders), ieprop.encode(step)]
        vectors += [*ieprop.node_vector(step, assessment.local)]
        vectors += [*ieprop.edge_vectors(task, step, senders, encoded).ravel()]

    trace = Trace(TASK, STEPS, assessments)
    columns = {
        "traits": zip(step_features.NAMES, np.transpose(of_steps), strict=True),
        "summary": zip(summary.NAMES, np.transpose(of_run), strict=True),
        "version 2": of_version_2(),
        "clues": features.locate_features(trace).items(),
    }
    lists = {"stop": lexicon.STOP_WORDS, "reading": lexicon.READING_VERBS, **lexicon.CUES}
    return {
        **{f"{group} {name}": checksum(v) for group in columns for name, v in columns[group]},
        **{f"words {name}": text_sum(" ".join(sorted(words))) for name, words in lists.items()},
        **{
            f"judge {mode}": Judge("http://127.0.0.1", "m", mode=mode).name
            for mode in ("naive", "four-role")
        },
        "judge summary": text_sum(judge_prompts.SUMMARY),
        "judge log": text_sum(judge_prompts.log_around(trace, 9, 900, "It failed.")),
        "fine-tuned passage": text_sum(finetuned.passage(trace, 9)),
        "terms": checksum(terms % 1009),
        "wording": checksum(worded),
        "openings": checksum(np.array(features.openings(trace)) % 1009),
        "ieprop": checksum(vectors),
        "inputs": sorted(frozenset().union(*(step.inputs for step in steps))),
        "likeness": sorted(likeness.recorded(trace) | likeness.sources(STEPS)),
    }


def test_what_profiles_read_is_computed_as_it_was():
    frozen = json.loads(Path(__file__).with_name("frozen.json").read_text())
    assert computed() == {
        name: pytest.approx(value, rel=1e-9, abs=1e-8) if isinstance(value, float) else value
        for name, value in frozen.items()
    }
