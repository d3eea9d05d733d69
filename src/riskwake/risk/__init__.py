"""From a step's text and signals to its risk.

A profile holds weights, and this package and `locate` work out what they multiply. A stored profile
must give the same numbers in every later release, so:

- Never change what an existing column, term hash, cue word, prior or estimator computes. Even the
  unfitted numbers are inputs to fitted models and calibrations.
- Add a column under a new name (`step_features.NAMES`, `summary.NAMES`, `locate.features`). A
  profile lists those that it reads, and an older release refuses one that it lacks.
- A baseline reads `run_features` by position, and so hangs on the rules in `findings`. To change
  those or `coefficients`, raise `RiskProfile.version`, and keep the old for older profiles.
- For anything without a name (IE-Prop's vectors, the tokeniser, a constant), add a field to
  `RiskProfile` or `LocateProfile` whose default is the old behaviour, and have `fit` set it. An
  older release ignores unknown fields, so raise the `VERSION` of both profile formats with it.
- A judge's calibration hangs on its name, a digest of its prompts: new prompts are a new `mode`.

tests/risk/test_frozen.py pins all of these.
"""
