"""Why a request was not served, whatever it came by."""

from riskwake.model.errors import RiskwakeError

RETRY_SECONDS = 2

# From HTTP's statuses to google.rpc.Code.
_RPC_CODES = {400: 3, 401: 16, 403: 7, 404: 5, 405: 12, 413: 8, 415: 3, 503: 14}
_RPC_INTERNAL = 13


class Refusal(RiskwakeError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def rpc_code(self) -> int:
        return _RPC_CODES.get(self.status, _RPC_INTERNAL)

    @property
    def headers(self) -> dict[str, str]:
        if self.status == 401:
            return {"www-authenticate": "Bearer"}
        return {"retry-after": str(RETRY_SECONDS)} if self.status == 503 else {}
