"""The server's `dgl-bot-server.yml`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from dgl_bot.config import forges, reader
from dgl_bot.config.fields import AnyCase, Duration, Section, label, problem
from dgl_bot.config.instances import Instance, TypedByName
from dgl_bot.config.lists import Words
from dgl_bot.config.patterns import Url, shaped
from dgl_bot.config.reader import FileError
from dgl_bot.config.secrets import Secrets
from dgl_bot.config.storage import BlobUrl, DatabaseUrl, Kept, blob_place
from dgl_bot.config.variables import spelled_out
from dgl_runner.references import DOLLAR, as_text, expand

FILE_NAME = "dgl-bot-server.yml"


def repository_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}/(?!\.+$)[\w.-]{1,100}", name, re.ASCII):
        raise ValueError("expected a repository's name as owner/name")
    return name.lower()


def _distinct_keys(given: object) -> object:
    seen = set()
    for key in given if isinstance(given, dict) else ():
        if key.lower() in seen:
            raise problem("this key is given twice", key)
        seen.add(key.lower())
    return given


def _mention(given: str) -> str:
    name = given.strip().removeprefix("@")
    if not re.fullmatch(r"\w[\w-]{0,38}", name, re.ASCII):
        raise ValueError("expected up to 39 ASCII letters, digits, dashes and underscores")
    return name


def _logins(given: list[str] | None) -> list[str]:
    return [login.removeprefix("@").lower() for login in given or () if login.strip()]


def _in_home(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError(f"there is no home folder `{path.parts[0][:100]}`") from None


_File = Annotated[Path, AfterValidator(_in_home)]
_DistinctKeys = BeforeValidator(_distinct_keys)
_RepositoryName = Annotated[str, AfterValidator(repository_name)]
_InstanceName = Annotated[str, AfterValidator(label)]
_Logins = Annotated[list[str] | None, AfterValidator(_logins), Words]
_Secret = Annotated[
    SecretStr | None, BeforeValidator(lambda v: (v.strip() or None) if isinstance(v, str) else v)
]
Hint = Literal["title", "size"]


class RepositorySettings(Section):
    forge: Annotated[forges.ForgeName, AnyCase]
    """What hosts the repository."""
    api_url: Url | None = None
    """The address of the forge's API."""
    clone_url: str | None = None
    """Where to fetch from, in place of the address that the forge states."""
    repository_id: Annotated[str, shaped(r"[0-9]{1,18}", "the repository's id, a number")] | None = None
    """The forge's id of the repository, where its name has come to lead to another."""
    token: _Secret = None
    """The token with which the bot calls the forge."""
    app_id: str | None = None
    """The id of a GitHub App, in place of a token."""
    private_key_file: _File | None = None
    """The GitHub App's .pem file."""
    webhook_secret: _Secret = None
    """The secret that signs the forge's deliveries."""
    poll: Duration | None = None
    """How often to ask the forge what has happened."""
    path: _File | None = None
    """For the local forge, the git repository on this machine."""
    default_branch: str | None = None
    """For the local forge, the branch that pull requests go into."""
    public: bool = False
    """Whether anyone may read its builds and logs."""
    admins: _Logins = None
    """The logins that may start regression runs. If absent, the forge's admins."""
    developers: _Logins = None
    """The logins that may start CI. If absent, those who may write on the forge."""
    comment_style: Annotated[Literal["per_build", "sticky"], AnyCase] = "per_build"
    """A new comment for each build, or one that is edited."""
    hints: Annotated[list[Annotated[Hint, AnyCase]], Words] = Field(default=[])
    """The advice to give in the greeting."""

    @model_validator(mode="after")
    def _keys_fit_forge(self) -> Self:
        keys = forges.KEYS[self.forge]
        given = {key for key in self.model_fields_set & forges.OF_ANY_FORGE if getattr(self, key) is not None}
        required = next((each for each in keys.required if each & given), keys.required[-1])
        if missing := sorted(required - given):
            raise problem(f"a repository on the {self.forge} forge needs this key", missing[0])
        if misplaced := sorted(given - required - keys.optional):
            others = " and ".join(f"`{key}`" for key in sorted(required))
            raise problem(f"this key does not go with `forge: {self.forge}` and {others}", misplaced[0])
        if self.token and not re.fullmatch(r"[!-~]+", self.token.get_secret_value()):
            raise problem("a token has no spaces or unusual characters; copy it again", "token")
        return self

    @property
    def poll_interval(self) -> float:
        """With a webhook, polling only catches the deliveries that were lost."""
        return self.poll or (300 if self.webhook_secret else forges.KEYS[self.forge].poll)


class Settings(Section):
    name: Annotated[str, AfterValidator(_mention)] = "dgl-bot"
    """The mention that the bot answers to."""
    public_url: Url | None = None
    """The start of the links in comments."""
    data_dir: _File = Path("data")
    """The folder for git mirrors, and by default for the database, logs and artifacts."""
    database_url: DatabaseUrl | None = None
    """A PostgreSQL database, in place of SQLite."""
    blob_url: BlobUrl | None = None
    """An S3 bucket or a folder for logs and artifacts."""
    keep_logs: Kept = 90 * 86400
    """For how many days the logs of jobs are kept."""
    keep_artifacts: Kept = 30 * 86400
    """For how many days artifacts are kept."""
    keep_tests: Kept = 90 * 86400
    """For how many days the result of each test is kept."""
    log_format: Annotated[Literal["text", "json"], AnyCase] = "text"
    """The form of the service's own log."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = "info"
    """The least level of a line in the service's own log."""
    lease: Duration = 120
    """How long a runner may be silent before its job is tried again."""
    runner_wait: Duration = 1800
    """How long a job waits while no runner online can take it."""
    repositories: Annotated[dict[_RepositoryName, RepositorySettings], _DistinctKeys] = Field(default={})
    """The repositories to serve, each by its owner/name."""
    instances: Annotated[dict[_InstanceName, Instance], _DistinctKeys, TypedByName] = Field(default={})
    """The kinds of machine that `run` can name."""
    secrets: Secrets = Field(default={})
    """Variables that trusted stages may ask for, each by its name."""

    @property
    def database(self) -> str | Path:
        return self.database_url or self.data_dir / "dgl-bot.db"

    @property
    def blobs(self) -> str | Path:
        return blob_place(self.blob_url) if self.blob_url else self.data_dir / "blobs"

    def mirror_of(self, repo: str) -> Path:
        return self.data_dir / "mirrors" / f"{repo}.git"


def _expand(text: str, path: Sequence[str]) -> str:
    """A machine's commands and a job's variables have dollars of their own, which are left for them."""
    below_an_instance = set(path[2:]) if path[:1] == ("instances",) else set()
    is_expanded_again = "env" in below_an_instance
    if below_an_instance & {"setup", "env", "runner", "runner_args"}:
        text = text.replace(DOLLAR, as_text(DOLLAR)) if is_expanded_again else text
    elif whole := re.fullmatch(r"\$([A-Za-z_][A-Za-z0-9_]*)", text.strip()):
        text = f"${{{whole[1]}}}"
    else:
        text = spelled_out(text, lambda name: name in os.environ)

    def look_up(name: str) -> str | None:
        value = os.environ.get(name)
        return as_text(value) if value and is_expanded_again else value

    return expand(text, look_up, reader.MAX_EXPANDED_CHARS, strict=True)


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(reader.MAX_BYTES + 1)
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}") from None


def read_settings(path: Path | None) -> Settings:
    """Read `path`, else the default file if there is one. `DGL_BOT_<KEY>` overrides a top-level key."""
    path = path or (Path(FILE_NAME) if Path(FILE_NAME).exists() else None)
    document = reader.parse(read_file(path), str(path), _expand) if path else reader.Document("settings")
    for key in Settings.model_fields:
        variable = f"DGL_BOT_{key.upper()}"
        if given := os.environ.get(variable):
            nested = key in ("repositories", "instances", "secrets")
            document.values = {name: value for name, value in document.values.items() if name.lower() != key}
            document.values[key] = (
                reader.parse(os.fsencode(given), variable, _expand, (key,)).values if nested else given
            )
            document.lines = {at: line for at, line in document.lines.items() if at[:1] != (key,)}
            document.name += f" with {variable}"
    return _anchored(document.validate(Settings), path.resolve().parent if path else Path.cwd())


def _anchored(settings: Settings, folder: Path) -> Settings:
    """Relative paths count from the settings file, wherever the command is run."""

    def paths(section: Section) -> dict[str, Path]:
        return {key: folder / value for key, value in section if isinstance(value, Path)}

    repositories = {
        name: found.model_copy(update=paths(found)) for name, found in settings.repositories.items()
    }
    return settings.model_copy(update={**paths(settings), "repositories": repositories})
