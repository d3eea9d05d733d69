"""`riskwake.Agents`: the adapter for code without a framework."""
