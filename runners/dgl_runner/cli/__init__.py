"""The `dgl-runner` command."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from dgl_runner import protocol
from dgl_runner.agent.loop import IdleTimeout, Runner
from dgl_runner.cli import doctor, options
from dgl_runner.cli.token import TokenError, take_token
from dgl_runner.connection.client import Refused
from dgl_runner.isolation import bubblewrap
from dgl_runner.machine import hardware, nearby_service
from dgl_runner.machine.cache_store import CacheStore
from dgl_runner.machine.host import Host, Network, Use, survey
from dgl_runner.machine.work_dir import WorkDir, WorkDirError
from dgl_runner.workspace.variables import TOKEN_VARIABLE, SetupError

_app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_log = logging.getLogger(__name__)


@_app.callback()
def _commands() -> None:
    """Runs the jobs of a dgl-bot service on this machine."""


@contextmanager
def _failing_plainly() -> Iterator[None]:
    try:
        yield
    except (IdleTimeout, Refused, SetupError, TokenError, WorkDirError) as error:
        typer.echo(f"dgl-runner: {error}", err=True)
        raise typer.Exit(1) from error


@_app.command("start")
def _start(
    url: Annotated[str, typer.Option(help="The service, such as http://127.0.0.1:8000.")],
    work_dir: Annotated[Path, typer.Option(help="Where jobs run and caches are kept. One per runner.")],
    labels: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="The jobs to take. Default: the token's, or what the machine has."),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Default: the host's name and a digest of the work folder's path.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Exit after one job.")] = False,
    slots: Annotated[
        int, typer.Option(envvar="DGL_RUNNER_SLOTS", min=1, max=protocol.MAX_SLOTS, help="Jobs at a time.")
    ] = 1,
    python: options.Python = None,
    pass_env: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A variable that jobs inherit. May be repeated.")
    ] = None,
    token_file: Annotated[
        Path | None,
        typer.Option(help=f"Holds the token, in place of {TOKEN_VARIABLE}. Waited for if absent."),
    ] = None,
    sandbox: options.Sandbox = Use.AUTO,
    docker: options.Docker = Use.AUTO,
    network: Annotated[
        Network | None,
        typer.Option(
            case_sensitive=False,
            help="Who reaches the network. Default: public, which keeps untrusted jobs to public addresses.",
        ),
    ] = None,
    mount: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DIR",
            help="A folder that trusted jobs read. DIR:rw: they write too. DIR:public: all jobs read it.",
        ),
    ] = None,
    hide: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="A path that no job may see.")
    ] = None,
    min_free: options.MinFree = options.DEFAULT_MIN_FREE,
    idle_timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Exit with 1 after so long without a job.")
    ] = None,
) -> None:
    """Take jobs until stopped."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("dgl_runner").setLevel(logging.INFO)
    url, labels = options.checked_url(url), options.checked_labels(labels)
    hidden = [path.absolute() for path in (work_dir, token_file, *(hide or ())) if path]
    mounts, floor = options.checked_mounts(mount, hidden), options.checked_size(min_free)
    if name is not None and not 1 <= len(name.strip()) <= 200:
        raise typer.BadParameter("A name has 1 to 200 characters.", param_hint="--name")
    with _failing_plainly():
        machine = survey(python, options.checked_variables(pass_env), sandbox, docker)
        machine.check_labels(labels)
        if machine.sandbox is None:
            absence = f"There is no sandbox. {machine.absences['sandbox']}"
            if network not in (None, Network.ALL) or hide:
                raise SetupError(f"{'--hide' if hide else '--network'} cannot be enforced. {absence}")
            places = [work_dir, *(path.parent for path in hidden), *(each.path for each in mounts)]
            if sandbox == Use.AUTO and (sign := nearby_service.find(places)):
                raise SetupError(f"{absence.rstrip()}\n{doctor.within_reach(sign)}")
            _log.warning("%s %s", absence, doctor.NO_SANDBOX)
        folder = WorkDir(work_dir)
        host = Host(
            url, folder, CacheStore(folder.path), machine, mounts, hidden, network or Network.PUBLIC, floor
        )
        hello = protocol.Hello(
            protocol=protocol.VERSION,
            name=name.strip() if name else folder.default_name(),
            labels=labels,
            hardware=hardware.describe(machine.gpus),
            detected=machine.labels,
            capabilities=machine.capabilities,
            sandbox=bubblewrap.NAME if machine.sandbox else None,
            slots=slots,
        )
        runner = Runner(host, hello, once)
        host.clean()
        runner.serve(take_token(token_file), math.inf if idle_timeout is None else idle_timeout)


@_app.command("doctor")
def _doctor(
    work_dir: Annotated[Path, typer.Option(help="The folder whose disk to look at.")] = Path(),
    python: options.Python = None,
    sandbox: options.Sandbox = Use.AUTO,
    docker: options.Docker = Use.AUTO,
    min_free: options.MinFree = options.DEFAULT_MIN_FREE,
) -> None:
    """Say what this machine offers to jobs, and what isolation it lacks."""
    floor = options.checked_size(min_free)
    with _failing_plainly():
        machine = survey(python, [], sandbox, docker)
    for subject, line in doctor.findings(machine, work_dir, floor):
        typer.echo(f"{subject:<9}{line}")


def main() -> None:
    _app(prog_name="dgl-runner")
