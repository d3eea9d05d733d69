"""Fits the risk models in turn, each on held-out predictions of those before it."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from riskwake.learn import blend, local
from riskwake.learn.examples import Example, HeldOut
from riskwake.learn.fitting import FitLog, FitOptions, counted
from riskwake.learn.regression import log_loss
from riskwake.learn.splits import FOLDS, folds_of
from riskwake.model.profile import Profile
from riskwake.model.risk_profile import RiskProfile
from riskwake.risk import rupa, step_features
from riskwake.risk.arrays import Tensors, logit, pack
from riskwake.risk.estimators import StepModels
from riskwake.risk.familiarity import inputs_of
from riskwake.risk.ieprop import IeProp
from riskwake.risk.predictor import Predictor
from riskwake.risk.scorer import RunModels, RunScorer
from riskwake.util.extras import needs_extra

if TYPE_CHECKING:
    from riskwake.learn.ieprop import Batch

_STEP_LABELS = (
    f"steps labelled right in {local.MIN_TASKS} training tasks and wrong in as many (`correct`)"
)


class RiskFit:
    """One fit on the training runs. `profile` grows stage by stage."""

    def __init__(
        self,
        examples: Sequence[Example],
        settings: RiskProfile,
        seed: int,
        log: FitLog,
        options: FitOptions,
    ) -> None:
        self._examples, self._seed, self._log, self._options = examples, seed, log, options
        self.folds = folds_of((example.task for example in examples), seed, "training")
        self.profile = Profile(risk=settings)
        self.held_out: HeldOut = {}
        """The blend's, if there is one."""
        self._by_fold = [StepModels()] * FOLDS
        self._judged = [e for e in examples if e.failed is not None or e.recording.labels]
        """The rest is mere traffic, which is not worth replaying here."""
        self._labelled = [e for e in examples if any(node.wrong is not None for node in e.nodes)]

    def fit(self, failure_rate: float) -> list[blend.Replay]:
        """Returns the judged runs, each scored by models that had not seen its task."""
        self._reliability()
        self._update(inputs=inputs_of([[node.step for node in e.nodes] for e in self._examples]))
        self._local()
        self._ieprop()
        replays = self._replays()
        if self.profile.risk.ieprop and _ieprop_is_better(replays):
            self._update(estimator="ieprop")
            replays = self._replays()
        self._blend(replays, failure_rate)
        return replays

    def ieprop_batches(self) -> "list[Batch]":
        from riskwake.learn.ieprop import batches_of

        runs = [(e, [step.local for step in e.replay(self._scorer(e))]) for e in self._labelled]
        return batches_of(runs, self.folds)

    def _update(self, **changes: object) -> None:
        self.profile = self.profile.replace(risk=self.profile.risk.replace(**changes))

    def _keep(self, name: str, tensors: Tensors, columns: tuple[str, ...] | None = None) -> None:
        if columns is not None:
            self._update(predictors={**self.profile.risk.predictors, name: columns})
        self.profile = self.profile.replace(weights={**self.profile.weights, name: pack(tensors)})

    def _scorer(self, example: Example) -> RunScorer:
        models = self._by_fold[self.folds[example.task]]
        return RunScorer(self.profile.risk, models, RunModels(), example.goal)

    def _replays(self) -> list[blend.Replay]:
        rng = random.Random(self._seed)
        examples = self._log.progress(self._judged, "Scoring held-out runs")
        return [blend.replay(example, self._scorer(example), rng) for example in examples]

    def _reliability(self) -> None:
        strengths: defaultdict[str, list[float]] = defaultdict(list)
        for example in self._examples:
            graph = rupa.Rupa(example.goal, {})
            for node in example.nodes:
                graph.add(node.step, reading := graph.read(node.step))
                for name, _, strength in reading.relations if reading else ():
                    strengths[name].append(strength)
        if strengths:
            self._update(reliability=rupa.reliability(strengths))
            runs = counted(len(self._examples), "run")
            self._log.fitted.append(f"RUPA's relation weights, on {runs}")

    def _local(self) -> None:
        steps = [
            step
            for example in self._log.progress(self._judged, "Describing steps")
            for step in local.agent_steps(example, example.replay(self._scorer(example)))
        ]
        labelled = local.on_their_own(steps)
        judged = [step for step in steps if step.example.failed is not None]
        fitted, basis = None, "from outcomes"
        if _rarer((s.example.task, s.node.wrong) for s in labelled) >= local.MIN_TASKS:
            fitted = local.from_step_labels(labelled, self.folds, self._seed, self._options.trees)
            basis = f"on {len(labelled)} labelled steps"
        elif _rarer((s.example.task, s.example.failed) for s in judged) >= blend.MIN_TASKS:
            fitted = local.from_outcomes(judged, self.folds)
        if fitted is None:
            self._log.skipped.append(
                f"local risk: it needs {_STEP_LABELS}, or outcomes that show which steps err"
            )
            return
        self._log.fitted.append(f"local risk, {basis}")
        self._update(estimator="propuq")  # fitted risks are probabilities, and need no fading
        self._keep("local", fitted.tensors, fitted.columns)
        self._by_fold = [
            StepModels(Predictor(tensors, fitted.columns, step_features.NAMES))
            for tensors in fitted.by_fold
        ]

    def _ieprop(self) -> None:
        labelled = self._labelled
        tasks = _rarer((e.task, node.wrong) for e in labelled for node in e.nodes)
        if tasks < local.MIN_TASKS:
            self._log.skipped.append(
                f"IE-Prop: it needs {_STEP_LABELS}, and the rarer kind has {tasks}"
            )
            return
        try:
            from riskwake.learn import ieprop
        except ImportError:
            self._log.skipped.append(needs_extra("learn", "IE-Prop: training it"))
            return
        batches = self.ieprop_batches()
        network = ieprop.train(batches, self._seed, oracle=self._options.oracle_supervision)
        self._update(ieprop=True)
        self._keep("ieprop", network.export(range(FOLDS)))
        self._by_fold = [
            models._replace(ieprop=IeProp(network.export([fold])))
            for fold, models in enumerate(self._by_fold)
        ]
        self._log.fitted.append(f"IE-Prop, on {len(labelled)} runs with labelled steps")

    def _blend(self, replays: Sequence[blend.Replay], failure_rate: float) -> None:
        judged = [run for run in replays if run.example.failed is not None and run.summaries]
        if _rarer((run.example.task, run.example.failed) for run in judged) < blend.MIN_TASKS:
            return  # `fit` says why, since it knows which tasks were set aside
        heads, self.held_out = blend.fit_blend(
            judged, self.folds, failure_rate, self._seed, self._options.trees
        )
        for name, fitted in heads.items():
            self._keep(name, fitted.tensors, fitted.columns)
        self._log.fitted.append(f"the probability of failure, on {len(judged)} runs")


def _rarer(labels: Iterable[tuple[str, bool | None]]) -> int:
    """How many tasks have the rarer label, from each example's task and label."""
    tasks = Counter(label for _, label in set(labels))
    return min(tasks[True], tasks[False])


def _ieprop_is_better(replays: Sequence[blend.Replay]) -> bool:
    wrong, learned, propagated = (
        np.array(
            [
                (node.wrong, step.ieprop, step.propuq)
                for example, assessments, _ in replays
                for node, step in zip(example.nodes, assessments, strict=True)
                if node.wrong is not None and step.ieprop is not None
            ]
        )
        .reshape(-1, 3)
        .T
    )
    one, other = (log_loss(logit(r), wrong > 0, np.ones(len(r))) for r in (learned, propagated))
    return one < other
