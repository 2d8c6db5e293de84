"""The script that an EC2 instance runs at its first boot. However it ends, the machine powers off."""

import base64
import re
import shlex
from math import ceil

from dgl_bot.config.ec2 import Ec2Settings
from dgl_bot.fleet.engine import Order

_STORED_PATH = "[Environment]::GetEnvironmentVariable('Path', $_)"
"""In PowerShell: where an installer leaves its folder, for `$_` in Machine and User."""
# Checks go between the statements, since Windows PowerShell cannot stop at a program's failure.
_RUN_SETUP = """$ErrorActionPreference = 'Stop'
$DglSetup = [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($env:DGL_SETUP))
$DglCheck = "`nif (`$LASTEXITCODE) { exit `$LASTEXITCODE }; Update-DglPath`n"
[scriptblock]::Create($DglSetup).Ast.EndBlock.Statements.Extent.EndOffset | Sort-Object -Descending |
  ForEach-Object { $DglSetup = $DglSetup.Insert($_, $DglCheck) }
. ([scriptblock]::Create($DglSetup))
"""
# Only the sandbox keeps an outsider from the VPC and the metadata. Ubuntu restricts what it needs.
_GET_SANDBOX = """command -v bwrap || dnf install -y bubblewrap ||
  { apt-get update && apt-get -o DPkg::Lock::Timeout=300 install -y bubblewrap; }
sysctl -e kernel.apparmor_restrict_unprivileged_userns=0
export DGL_RUNNER_SANDBOX=on
"""


def script(order: Order, settings: Ec2Settings) -> str:
    return _windows(order, settings) if settings.windows else _linux(order, settings)


def _linux(order: Order, settings: Ec2Settings) -> str:
    """The runner is not root, so that a job cannot call the power-off off."""
    user, work = settings.user, "/var/lib/dgl-runner"
    # In a here-document, where no character grows by being quoted.
    setup, end = "\n".join(settings.setup).replace("\r\n", "\n"), f"END-{order.name}"
    return f"""#!/bin/sh
set -e
trap 'shutdown -h now' EXIT
shutdown -h +{ceil(order.lifetime / 60)}
# A reboot forgets that timer, and does not run this script again.
printf '#!/bin/sh\\nshutdown -h now\\n' | install -D -m 755 /dev/stdin /var/lib/cloud/scripts/per-boot/dgl-bot
id {user} >/dev/null 2>&1 || useradd --create-home {user}
install -d -o {user} {work}
sh -e /dev/fd/3 3<<'{end}'
{setup}
{end}
{"" if order.trusted else _GET_SANDBOX}cd /
DGL_RUNNER_TOKEN={order.token} runuser -u {user} -- {shlex.join(order.command(work))}
"""


def _windows(order: Order, settings: Ec2Settings) -> str:
    """With `persist` it runs after a reboot too, finds its token spent, and powers off."""
    setup = base64.b64encode("\n".join(settings.setup).encode()).decode()
    run_setup = base64.b64encode((_update_path() + _RUN_SETUP).encode("utf-16-le")).decode()
    return f"""<powershell>
{_update_path()}try {{
  shutdown.exe /s /f /t {order.lifetime}
  $env:DGL_SETUP = '{setup}'
  powershell.exe -NoProfile -NonInteractive -EncodedCommand {run_setup}
  if ($LASTEXITCODE) {{ throw 'The setup failed.' }}
  $env:DGL_SETUP = $null
  Update-DglPath
  $env:DGL_RUNNER_TOKEN = '{order.token}'
  & {" ".join(map(_quoted, order.command("C:/dgl-runner")))}
}} finally {{
  shutdown.exe /a
  shutdown.exe /s /f /t 0
}}
</powershell>
<persist>true</persist>
"""


def _update_path() -> str:
    """An installer cannot change the PATH of a running process, so each has to fetch what is new."""
    return f"""function Update-DglPath {{
  $sep = [IO.Path]::PathSeparator
  $stored = 'Machine', 'User' | ForEach-Object {{ {_STORED_PATH} -split $sep }}
  $new = $stored | Where-Object {{ $_ -and $_ -notin ($env:PATH -split $sep) }}
  $env:PATH = @($new; $env:PATH) -join $sep
}}
"""


def _quoted(word: str) -> str:
    """PowerShell takes typographic single quotes for plain ones."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
