"""Every failure in the shape of OpenAI's errors."""

import errno
import logging
from tempfile import gettempdir

from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from whisperdec.errors import AudioError, OptionError

NO_SPEAKERS = "speakers are not told apart"
REASONS = {
    "chunking_strategy": "windows are always cut at pauses, so only auto is accepted",
    "include": "log-probabilities are given only as each segment's avg_logprob in verbose_json",
    "known_speaker_names": NO_SPEAKERS,
    "known_speaker_references": NO_SPEAKERS,
    "noise_reduction": "the model hears the audio as it is",
    "threshold": "the speech detector's threshold is fixed at 0.5",
    "create_response": "this server only transcribes",
    "interrupt_response": "this server only transcribes",
}
"""Why the parameters of OpenAI's that we refuse cannot be honoured."""

_LOG = logging.getLogger("uvicorn.error")
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
}


class Problem(Exception):
    def __init__(
        self, message: str, status: int = 400, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        kind = "server_error" if status >= 500 else _TYPES.get(status, "invalid_request_error")
        self.status, self.headers = status, dict(_HEADERS.get(status, {}))
        self.error = {"message": message, "type": kind, "param": param, "code": code}

    def response(self) -> JSONResponse:
        return JSONResponse({"error": self.error}, self.status, self.headers)


def problem_of(error: Exception) -> Problem:
    """What to tell the client. A fault of our own is logged, and its details are kept back."""
    match error:
        case Problem():
            return error
        case AudioError(__cause__=OSError() as cause):  # Only our own files can fail so.
            return problem_of(cause)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            _LOG.error("No room for an upload in %s: %s", gettempdir(), error.strerror)
            return Problem("the server has no room for the file: try again later", 507, "disk_full")
        case AudioError():
            message = f"cannot read the file: {error.__cause__ or error}"
            return Problem(message, code="invalid_audio", param="file")
        case OptionError():
            return Problem(str(error), code="invalid_value")
        case ValidationError():
            return _invalid(error)
        case HTTPException():
            problem = Problem(error.detail, error.status_code)
            problem.headers.update(error.headers or {})
            return problem
        case ClientDisconnect():
            return Problem("the client has left", 499)  # Only the metrics see it.
    _LOG.error("A request failed", exc_info=error)
    return Problem("the server failed; its log has the cause", 500)


def _invalid(error: ValidationError) -> Problem:
    first = error.errors()[0]
    param = ".".join(name for name in first["loc"] if isinstance(name, str))
    reason = REASONS.get(param.rpartition(".")[2].partition("[")[0])
    if reason or first["type"] == "extra_forbidden":
        message = f"{param} cannot be honoured: {reason or 'this server has no such parameter'}"
        return Problem(message, code="unsupported_parameter", param=param)
    message = first["msg"].removeprefix("Value error, ")
    code = "missing_required_parameter" if first["type"] == "missing" else "invalid_value"
    return Problem(f"{param}: {message}" if param else message, code=code, param=param or None)
