"""Traffic with outcomes and labels, for a server to fit on."""

import random

from traffic import Trace

from riskwake.model.label import Label


def send(server, tasks, labelled=True):
    """Runs of five steps. Those of odd tasks fail, at the step that was unsure."""
    rng = random.Random(tasks.start)
    for task in tasks:
        trace, wrong = Trace(task=f"task {task}"), rng.randrange(5) if task % 2 else None
        for index in range(5):
            trace.chat(
                f"a{index}", f"part {index}", -rng.uniform(1, 2) if index == wrong else -0.01
            )
        trace.end()
        server.post(f"/api/v1/runs/{trace.id}/feedback", json={"success": wrong is None})
        server.export(trace)
        if labelled and wrong is not None:
            label = Label(step_id=trace.spans[wrong].id, says="decisive")
            server.service.store.labels.add(trace.id, label)
