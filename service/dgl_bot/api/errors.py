"""One shape for every refusal: `{"error": {"code": ..., "message": ...}}`."""

from http import HTTPStatus

import structlog
from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ValidationError
from sqlalchemy.exc import DatabaseError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from dgl_bot.dispatch.attempts import AttemptOverError
from dgl_bot.forges.protocol import UnavailableError
from dgl_bot.messages.outages import is_outage
from dgl_bot.store.database import is_damage

EXPECTED = (
    HTTPException,
    RequestValidationError,
    AttemptOverError,
    ClientDisconnect,
    DatabaseError,
    UnavailableError,
    OSError,
)
"""Any other exception is a fault of ours, and is logged with its traceback."""

log = structlog.get_logger()


class Problem(BaseModel):
    code: str
    message: str


class ErrorReply(BaseModel):
    error: Problem


class ApiError(HTTPException):
    def __init__(self, status: int, code: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(status, message, {"WWW-Authenticate": "Bearer"} if status == 401 else headers)
        self.code = code


def invalid(error: RequestValidationError | ValidationError) -> ApiError:
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return ApiError(422, "invalid", f"The body is not valid JSON: {first['ctx']['error']}.")
    if first["type"].startswith("union_tag_"):
        key = first["ctx"]["discriminator"].strip("'")
        choices = first["ctx"].get("expected_tags")
        return ApiError(
            422, "invalid", f"body.{key}: " + (f"expected one of {choices}" if choices else "Field required")
        )
    if first["loc"] == ("body",):
        return ApiError(
            422, "invalid", "The body must be a JSON object, with `Content-Type: application/json`."
        )
    return ApiError(422, "invalid", f"{'.'.join(map(str, first['loc']))[:200] or 'body'}: {first['msg']}")


def refusal(error: Exception) -> HTTPException:
    """What a caller is told of it."""
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, RequestValidationError):
        return invalid(error)
    if isinstance(error, AttemptOverError):
        return ApiError(410, "attempt_over", "This attempt is over.")
    if isinstance(error, ClientDisconnect):
        return ApiError(400, "incomplete", "The request was cut off.")
    if is_damage(error):
        return ApiError(503, "damaged", "The service's database is damaged. `/readyz` says what to do.")
    if is_outage(error):
        log.warning("storage does not answer", error=str(error).partition("\n")[0])
        advice = "The service's storage does not answer. Try again in a moment."
        return ApiError(503, "unavailable", advice, {"Retry-After": "1"})
    if isinstance(error, EXPECTED):  # the server logs the others
        log.error("request failed", exc_info=error)
    return ApiError(500, "internal", "The service failed; its log has the cause.")


def reply_to(cause: Exception) -> Response:
    error = refusal(cause)
    if error.status_code < 400:
        return Response(status_code=error.status_code, headers=error.headers)
    code = error.code if isinstance(error, ApiError) else HTTPStatus(error.status_code).name.lower()
    reply = ErrorReply(error=Problem(code=code, message=error.detail))
    return JSONResponse(reply.model_dump(), error.status_code, error.headers)


def install(app: FastAPI) -> None:
    for kind in (*EXPECTED, Exception):
        app.add_exception_handler(kind, lambda _, cause: reply_to(cause))
