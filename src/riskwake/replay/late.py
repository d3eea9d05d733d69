"""What an adapter needs for `riskwake.repair`.

Its execution is `Recordable`. The adapter has `watcher_of(app)`, and `async repair(app, late,
options, caller)`: it makes an execution of `late.record`, refuses if the app's state has moved on,
and drives the call from `late.begin`.
"""

from riskwake.monitor.live.late_record import InProcess
from riskwake.monitor.live.late_repair import MOVED_ON, LateRepair
from riskwake.util.storable import HIDES, NotStorable, dumps, storable

__all__ = ["HIDES", "MOVED_ON", "InProcess", "LateRepair", "NotStorable", "dumps", "storable"]
