"""The settings' values that say where data is kept, and for how long."""

import math
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

_S3_OPTIONS = ("endpoint", "region")
_MAX_DAYS = 36_500


def _database_url(given: str) -> str:
    url = given.strip()
    if not re.match(r"postgres(ql)?(\+\w+)?://|sqlite:///[^:]", url):
        raise ValueError("expected postgresql://user@host/name, or sqlite:////path")
    return url


def _blob_url(given: str) -> str:
    parts = urlsplit(given.strip())
    if parts.scheme == "file" and not parts.netloc and parts.path.startswith("/"):
        return parts.geturl()
    if "@" in parts.netloc:
        raise ValueError("give the keys as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and not here")
    if parts.scheme != "s3" or not re.fullmatch(r"[\w.-]{1,255}", parts.netloc, re.ASCII):
        raise ValueError("expected s3://bucket/prefix or file:///folder")
    for name, value in parse_qsl(parts.query, keep_blank_values=True):
        if name not in _S3_OPTIONS:
            raise ValueError(f"unknown option `{name}`; the choices are {', '.join(_S3_OPTIONS)}")
        if name == "endpoint" and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", value, re.ASCII):
            raise ValueError("expected an endpoint such as https://s3.example.org")
    return parts.geturl()


def blob_place(url: str) -> str | Path:
    parts = urlsplit(url)
    return Path(unquote(parts.path)) if parts.scheme == "file" else url


def _kept(given: object) -> float:
    text = str(given).strip().lower()
    if text == "forever":
        return math.inf
    days = re.fullmatch(r"([0-9]{1,5})\s*(d|days?)", text)
    if not days or not 0 < int(days[1]) <= _MAX_DAYS:
        raise ValueError(f"expected 1 to {_MAX_DAYS:,} days, such as 90d, or `forever`")
    return int(days[1]) * 86400


DatabaseUrl = Annotated[str, AfterValidator(_database_url)]
BlobUrl = Annotated[str, AfterValidator(_blob_url)]
Kept = Annotated[
    float, BeforeValidator(_kept), WithJsonSchema({"type": "string", "examples": ["90d", "forever"]})
]
