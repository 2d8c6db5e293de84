"""A bare git repository that tests commit to."""

import itertools
import subprocess
import textwrap

from dgl_bot.git import git

QUICK_PYTEST = "[pytest]\naddopts = -p no:schemathesis -p no:anyio -p no:hypothesispytest\n"
"""A `pytest.ini` for projects under test, which run on this interpreter and would load all of its plugins."""
_SECONDS = itertools.count(1_700_000_000)


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "--quiet", "--bare", "--template=", "--initial-branch=main")

    def git(self, *arguments):
        return git(self.path, *arguments)

    def sha(self, ref):
        return self.git("rev-parse", ref)

    def merge(self, first, second):
        """Gives the merge commit, which no ref has."""
        tree = self.git("merge-tree", "--write-tree", first, second)
        identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        return self.git(*identity, "commit-tree", tree, "-p", first, "-p", second, "-m", "Merge")

    def commit(self, ref, files, parent=None, message="change"):
        """Commits to a branch or a full ref. `parent` defaults to its tip; None as a file deletes it."""
        ref = ref if ref.startswith("refs/") else f"refs/heads/{ref}"
        parent = self.sha(parent) if parent else self.git("for-each-ref", "--format=%(objectname)", ref)
        script = f"commit {ref}\ncommitter test <test@localhost> {next(_SECONDS)} +0000\n".encode()
        script += f"data {len(message)}\n{message}\n".encode()
        script += f"from {parent}\n".encode() if parent else b""
        for name, content in files.items():
            if content is None:
                script += f"D {name}\n".encode()
            else:
                data = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
                script += f"M 644 inline {name}\ndata {len(data)}\n".encode() + data + b"\n"
        subprocess.run(
            ["git", "-C", self.path, "fast-import", "--quiet", "--force"], input=script, check=True
        )
        return self.sha(ref)
