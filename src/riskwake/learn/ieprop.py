"""Trains IE-Prop end to end through its recursion. Needs torch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from riskwake.learn.examples import Example
from riskwake.learn.metrics import auroc
from riskwake.learn.splits import FOLDS
from riskwake.risk import ieprop
from riskwake.risk.arrays import Floats, Tensors
from riskwake.risk.step_features import Sender

Variant = Literal["ieprop", "receiver-only", "receiver-text", "free-learner", "recursion-control"]
ABLATIONS: tuple[Variant, ...] = (
    "receiver-only",
    "receiver-text",
    "free-learner",
    "recursion-control",
)

MAX_EPOCHS, PATIENCE = 30, 5
ORACLE_WEIGHT = 0.1
_BATCHES = 12
_SCALAR_RATE, _TEXT_RATE, _WEIGHT_DECAY = 3e-2, 2e-3, 1e-2


class _Level(NamedTuple):
    """The edges into the nodes of one depth."""

    edges: Tensor
    senders: Tensor
    receivers: Tensor


class Batch(NamedTuple):
    """Several runs as one graph."""

    nodes: Tensor
    receivers: Tensor
    edges: Tensor
    levels: list[_Level]
    wrong: Tensor
    """1, 0, or NaN where there is no label."""
    final: Tensor
    folds: Tensor


def batch_of(runs: Sequence[tuple[Example, Sequence[float]]], folds: Mapping[str, int]) -> Batch:
    """From each run and its steps' local risks."""
    nodes: list[Floats] = []
    edges: list[NDArray[np.float32]] = []
    depths: list[int] = []
    receivers, facts = [], []
    levels: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
    for example, locals_ in runs:
        start, task = len(nodes), ieprop.embedding(example.goal) if example.goal else None
        encoded = [ieprop.encode(node.step) for node in example.nodes]
        final = max((i for i, n in enumerate(example.nodes) if n.wrong is not None), default=None)
        for index, (step, parents, wrong) in enumerate(example.nodes):
            depths.append(1 + max((depths[start + p.position] for p in parents), default=-1))
            senders = [Sender(example.nodes[p.position].step, p.acceptance) for p in parents]
            both = [*(encoded[p.position] for p in parents), encoded[index]]
            vectors = ieprop.edge_vectors(task, step, senders, both)
            for parent, vector in zip(parents, vectors, strict=True):
                levels[depths[-1]].append((len(edges), start + parent.position, start + index))
                edges.append(vector.astype(np.float32))
            nodes.append(ieprop.node_vector(step, locals_[index]))
            receivers.append(ieprop.receiver_vector(task, encoded[index]))
            fold = folds.get(example.task, -1)
            facts.append((np.nan if wrong is None else wrong, index == final, fold))
    wrongs, finals, fold_of_node = _tensor(facts).T
    return Batch(
        nodes=_tensor(nodes),
        receivers=_tensor(receivers),
        edges=_tensor(edges).reshape(-1, ieprop.edge_size(encoded[0])),
        levels=[_Level(*torch.tensor(levels[depth]).T) for depth in sorted(levels)],
        wrong=wrongs,
        final=finals.bool(),
        folds=fold_of_node,
    )


def _tensor(rows: Sequence[object]) -> Tensor:
    return torch.from_numpy(np.array(rows, np.float32))


class Network(torch.nn.Module):
    """Five folds' models side by side: the last axis of every weight and result is the fold."""

    def __init__(self, like: Batch, variant: Variant) -> None:
        super().__init__()
        self._variant = variant
        text_size = like.edges.shape[1] - ieprop.EDGE_SCALARS
        # It starts as the local risk, unchanged.
        self.node = torch.nn.Parameter(torch.tensor([[0.0], [1.0], [0.0]]).repeat(1, FOLDS))
        self.scalars = torch.nn.Parameter(torch.zeros(2, ieprop.EDGE_SCALARS, FOLDS))
        self.text = torch.nn.Parameter(torch.zeros(2, text_size, FOLDS))
        self.receiver = torch.nn.Parameter(torch.zeros(like.receivers.shape[1], FOLDS))

    def heads(self) -> Tensor:
        return torch.cat((self.scalars, self.text), 1)

    def forward(self, batch: Batch, oracle: bool = False) -> Tensor:
        """Each node's logit. The oracle is told which senders are wrong."""
        own = logits = batch.nodes @ self.node
        if self._variant == "receiver-only":
            return own
        if self._variant == "receiver-text":
            return own + batch.receivers @ self.receiver
        right, wrong = (batch.edges @ head for head in self.heads())
        for edges, senders, receivers in batch.levels:
            risk = (own if self._variant == "recursion-control" else logits)[senders].sigmoid()
            if oracle:
                truth = batch.wrong[senders, None]
                risk = torch.where(truth.isnan(), risk, truth.nan_to_num())
            effect = right[edges]
            if self._variant != "free-learner":
                effect = torch.lerp(effect, wrong[edges], risk)
            logits = logits.index_add(0, receivers, effect)
        return logits

    def predict(self, batch: Batch) -> Floats:
        with torch.no_grad():
            return np.asarray(self(batch).sigmoid().double().numpy())

    def export(self, folds: Sequence[int]) -> Tensors:
        right, wrong = self.heads().detach().double().numpy()[..., folds]
        node = self.node.detach().double().numpy()[:, folds]
        return {"node": node, "right": right, "wrong": wrong}


def batches_of(
    runs: Sequence[tuple[Example, Sequence[float]]], folds: Mapping[str, int]
) -> list[Batch]:
    return [batch_of(runs[n::_BATCHES], folds) for n in range(min(_BATCHES, len(runs)))]


def train(
    batches: Sequence[Batch], seed: int, variant: Variant = "ieprop", *, oracle: bool = False
) -> Network:
    """Each fold keeps the weights of its best epoch, judged on the tasks that it held out."""
    network = Network(batches[0], variant)
    optimiser = torch.optim.AdamW(
        [
            {"params": [network.node, network.scalars], "lr": _SCALAR_RATE},
            {"params": [network.text, network.receiver], "lr": _TEXT_RATE},
        ],
        weight_decay=_WEIGHT_DECAY,
    )
    kept = {name: weights.clone() for name, weights in network.state_dict().items()}
    best, waited = [(-np.inf, 0.0)] * FOLDS, [0] * FOLDS
    rng = np.random.default_rng(seed % 2**32)
    for _ in range(MAX_EPOCHS):
        for number in rng.permutation(len(batches)):
            batch = batches[number]
            loss = _loss(network(batch), batch)
            if oracle:
                loss = loss + ORACLE_WEIGHT * _loss(network(batch, oracle=True), batch)
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
        for fold, merit in enumerate(_merits(network, batches)):
            if waited[fold] < PATIENCE and merit > best[fold]:
                best[fold], waited[fold] = merit, 0
                for name, weights in network.state_dict().items():
                    kept[name][..., fold] = weights[..., fold]
            else:
                waited[fold] += 1
        if min(waited) >= PATIENCE:
            break
    network.load_state_dict(kept)
    return network


def _loss(logits: Tensor, batch: Batch) -> Tensor:
    trains = ~batch.wrong.isnan()[:, None] & (batch.folds[:, None] != torch.arange(FOLDS))
    targets = batch.wrong.nan_to_num()[:, None].expand_as(logits)
    losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return ((losses * trains).sum(0) / trains.sum(0).clamp(min=1)).sum()


def _merits(network: Network, batches: Sequence[Batch]) -> list[tuple[float, float]]:
    """Each fold's AUROC on final nodes; then its likelihood, for ties and folds of one class."""
    risks = np.concatenate([network.predict(batch) for batch in batches])
    wrong, final, folds = (
        np.concatenate([getattr(batch, name).numpy() for batch in batches])
        for name in ("wrong", "final", "folds")
    )
    merits = []
    for fold in range(FOLDS):
        out = (folds == fold) & ~np.isnan(wrong)
        likelihood = np.log(np.abs(1 - wrong[out] - risks[out, fold]) + 1e-9).sum()
        ranking = auroc(wrong[out & final] > 0, risks[out & final, fold])
        merits.append((round(ranking or 0.0, 2), float(likelihood)))
    return merits
