"""Fails by name when a private API that the adapter relies on has moved."""

import importlib.metadata
import inspect
import runpy

import pytest
from langgraph.pregel import Pregel

from riskwake_langgraph import internals


@pytest.mark.parametrize("function", internals.RELIED_ON, ids=lambda function: function[1])
def test_it_takes_what_it_took(function):
    owner, name, first = function
    assert list(inspect.signature(getattr(owner, name)).parameters)[: len(first)] == first


def test_the_adapter_does_not_load_once_one_is_gone(monkeypatch):
    monkeypatch.delattr(Pregel, "_resolve_checkpointer")
    with pytest.raises(ImportError, match="Pregel has no _resolve_checkpointer"):
        runpy.run_path(internals.__file__)


def test_nor_with_an_old_langgraph(monkeypatch):
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "1.2.25")
    with pytest.raises(ImportError, match="too old"):
        runpy.run_path(internals.__file__)
