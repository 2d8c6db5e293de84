# The settings of the Compose stack. docs/settings.md has the entries for GitHub and Gitea.
repositories:
  local/project: {forge: local, path: /repository}
