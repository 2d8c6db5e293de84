"""What a job is entrusted with: secrets, and caches."""

from dgl_bot.config.globs import has_ref
from dgl_bot.config.secrets import Secret
from dgl_bot.config.settings import Settings
from dgl_bot.forges.protocol import QUEUE_PREFIX
from dgl_bot.store.models import Build, Job
from dgl_runner.protocol import Cache


def secrets_for(settings: Settings, job: Job) -> dict[str, str]:
    """Those that its stage asks for and that the settings give to its build."""
    known = settings.secrets
    asked = [name for name in job.work.get("secrets", ()) if name in known]
    return {name: known[name].value.get_secret_value() for name in asked if _reaches(known[name], job.build)}


def _reaches(secret: Secret, build: Build) -> bool:
    if not build.trusted or not secret.covers_repository(build.repo):
        return False
    if build.event == "tag":  # It never passes for the branch of its name.
        return has_ref(secret.tags, build.base_ref)
    if build.kind == "merge_queue":  # it holds the code of other pull requests too
        return secret.covers_branch(f"{QUEUE_PREFIX}/{build.base_ref}/") and secret.covers_branch(
            build.base_ref
        )
    if build.pull is None:
        is_for_the_default = not secret.branches and not secret.tags
        return build.is_of_default_branch if is_for_the_default else secret.covers_branch(build.base_ref)
    # What runs is the merge of the two, so either one could bring the code that reads the secret.
    return secret.covers_branch(build.pull.head_branch or "") and secret.covers_branch(build.base_ref)


def cache_for(job: Job, secrets: list[str]) -> Cache:
    """Any other build starts from the default branch's cache, and writes only to one of its own."""
    build = job.build
    scopes = ["shared"]
    if build.pull is not None:
        kind = "queue" if build.kind == "merge_queue" else "pull" if build.trusted else "untrusted"
        scopes.insert(0, f"{kind}-{build.pull.number}")
    elif build.kind == "bisect":  # It builds old commits.
        scopes.insert(0, "bisect")
    elif not build.is_of_default_branch:
        scopes.insert(0, f"{'tag' if build.event == 'tag' else 'branch'}-{build.base_ref}")
    # A job may leave in its cache whatever it fetched with its secrets.
    return Cache(key="\n".join([job.name, *sorted(secrets)]), scopes=scopes)
