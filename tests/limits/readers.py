"""The product's readers as calls that take and give little, for `capped`."""

import os

from dgl_bot.cli.remote.connection import read_token
from dgl_bot.config.path_filter import is_touched
from dgl_bot.config.pipeline import read_pipeline
from dgl_bot.config.settings import read_file, read_settings
from dgl_bot.forges.gitea import GiteaWebhook
from dgl_bot.handlers.verbs import parse
from dgl_bot.tools.init import asv_config
from dgl_bot.tools.init.checkout import Checkout
from dgl_runner.cli.token import take_token
from dgl_runner.measure.harness.results_file import read_entries
from dgl_runner.outputs import artifacts, junit
from dgl_runner.result_lines import read_result
from dgl_runner.selection import matching
from dgl_runner.workspace.variables import job_variables

__all__ = ["matching", "parse", "read_token", "take_token"]


def form_is_signed(filling, times):
    return GiteaWebhook({}, b"payload=" + filling * times).is_signed_with("secret")


def pipeline(path):
    return [stage.name for stage in read_pipeline(read_file(path), "f").stages]


def stages_for(text, changed):
    stages = read_pipeline(text.encode()).stages
    return {stage.name for stage in stages if is_touched(stage.paths, changed, ())}


def settings(path, variables):
    os.environ.update(variables)
    return read_settings(path).name


def variables(folder, env):
    return len(job_variables(folder, folder, None, {}, {}, env, False))


def tests(folder, pattern="*.xml"):
    """How many there are, the last one's message, and the problems."""
    report = junit.read(folder, [pattern])
    return len(report.cases), "".join(case.message for case in report.cases[-1:]), report.problems


def pack(folder):
    return artifacts.pack(folder, ["out"], folder / "out.tar.gz", print, lambda: None)


def unpack(archive):
    artifacts.unpack(archive, archive.parent, lambda: None)


def results(path):
    return len(read_entries(path))


def result(path):
    with path.open("rb") as file:
        return read_result(file).outcome


def asv(folder):
    return len(asv_config.find(Checkout(folder)))
