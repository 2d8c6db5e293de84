import os

import pytest


def pytest_collection_modifyitems(config, items):
    """A test that hangs fails. Not in pyproject.toml, which the demo uses without pytest-timeout."""
    if config.pluginmanager.hasplugin("timeout"):
        for item in items:
            item.add_marker(pytest.mark.timeout(900))


@pytest.fixture(autouse=True, scope="session")
def _own_machine_only(tmp_path_factory):
    """Keeps the developer's own settings, git configuration and proxies out of every test."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            is_setting = name.startswith("DGL_BOT_") and not name.startswith("DGL_BOT_TEST_")
            if is_setting or name.lower() in ("http_proxy", "https_proxy", "all_proxy"):
                patch.delenv(name)
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("DGL_BOT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        # Tests that want either turn it on.
        patch.setenv("DGL_RUNNER_SANDBOX", "off")
        patch.setenv("DGL_RUNNER_DOCKER", "off")
        yield
