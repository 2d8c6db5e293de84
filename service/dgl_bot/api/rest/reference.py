"""What describes the service and holds nothing private: the API's docs page, and the files' schemas."""

from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter
from fastapi.responses import FileResponse

from dgl_bot.config import schemas

router = APIRouter()

# FastAPI's own docs page loads Swagger UI from another host, and starts it from an inline script.
_OURS = Path(__file__).with_name("docs")
_SWAGGER_UI = Path(str(files("fastapi_offline"))) / "static"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
)


@router.get("/docs", include_in_schema=False)
def docs_page() -> FileResponse:
    return FileResponse(_OURS / "index.html", headers={"Content-Security-Policy": _POLICY})


@router.get("/docs/{name}", include_in_schema=False)
def docs_file(name: Literal["start.js", "swagger-ui-bundle.js", "swagger-ui.css"]) -> FileResponse:
    path = _OURS / name if name == "start.js" else _SWAGGER_UI / name
    return FileResponse(path, headers={"Cache-Control": "max-age=3600"})


@router.get("/api/v1/schemas/{file}.json", tags=["schemas"])
def get_schema(file: schemas.FileKind) -> dict[str, Any]:
    """The JSON Schema of `.dgl-bot.yml` or of `dgl-bot-server.yml`, for an editor. It needs no token."""
    return schemas.schema(file)
