"""The action: `compare` in a workflow of GitHub Actions, and the comment that a fork's run cannot write."""

from collections.abc import Sequence

from dgl_bot.config.reader import FileError
from dgl_bot.forges.protocol import ForgeError
from dgl_bot.git import GitError
from dgl_bot.tools.action import for_forks, measuring, output
from dgl_bot.tools.action.workflow import ActionError, Workflow
from dgl_bot.tools.compare.options import Options


def run(items: Sequence[str], options: Options) -> bool:
    """Gives whether the step passes."""
    try:
        workflow = Workflow.read()
        if workflow.event_name == "workflow_run":
            for_forks.comment(workflow)
            return True
        return measuring.run(workflow, items, options)
    except (ActionError, FileError, ForgeError, GitError, OSError) as error:
        output.annotate("error", str(error))
        return False
