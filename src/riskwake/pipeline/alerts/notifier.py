"""Slack, PagerDuty and the other services that Apprise knows."""

import hashlib
import logging
import re

import apprise

from riskwake.model.errors import InputError
from riskwake.pipeline.alerts.alert import TYPES, Alert
from riskwake.pipeline.alerts.undelivered import TIMEOUT_SECONDS, Undelivered, refusal
from riskwake.pipeline.alerts.wording import describe


class Notifier:
    def __init__(self, setting: str, position: int) -> None:
        """`setting` is an Apprise URL, perhaps after the types it takes: `alarm,failed=URL`."""
        prefix = re.match(r"([\w.,]*)=", setting)
        url = setting[prefix.end() :] if prefix else setting
        self.types = prefix and {f"run.{n.removeprefix('run.')}" for n in prefix[1].split(",")}
        if self.types and not self.types <= set(TYPES):
            raise InputError("in RISKWAKE_NOTIFY_URL, alert types are alarm, failed and attention")
        self._sender = apprise.Apprise(asset=apprise.AppriseAsset(app_id="riskwake", app_url=""))
        if not _add_quietly(self._sender, url) or len(self._sender) != 1:
            raise InputError(
                f"address {position} of RISKWAKE_NOTIFY_URL is not one that Apprise can use; they "
                "are separated by spaces, as in slack://TOKEN_A/TOKEN_B/TOKEN_C pagerduty://KEY@KEY"
            )
        digest = hashlib.sha256(setting.encode()).hexdigest()[:8]
        self.name = f"{self._sender[0].service_name} {digest}"

    def deliver(self, alert: Alert) -> None:
        title, body = describe(alert)
        urgent = alert.type == "run.attention"
        with self._sender.notify(
            body,
            title,
            apprise.NotifyType.FAILURE if urgent else apprise.NotifyType.WARNING,
            body_format=apprise.NotifyFormat.TEXT,
            timeout=TIMEOUT_SECONDS,
        ) as result:
            if result:
                return
            # Apprise tells a service's status only in words. Without one, it is tried again.
            said = re.search(r"error=(\d{3})\b", " ".join(each.message for each in result.logs()))
        raise refusal(int(said[1])) if said else Undelivered("it could not be reached")


def _add_quietly(sender: apprise.Apprise, url: str) -> bool:
    """Apprise logs a URL that it cannot read, secrets and all."""
    log, nothing = logging.getLogger("apprise"), logging.Filter("no such logger")
    log.addFilter(nothing)
    try:
        return sender.add(url)
    finally:
        log.removeFilter(nothing)
