"""The script that an EC2 instance runs at its first boot. However it ends, the machine powers off."""

import base64
import re
import shlex
from math import ceil

from dgl_bot.config.ec2 import Ec2Settings
from dgl_bot.fleet.engine import Order


def script(order: Order, settings: Ec2Settings) -> str:
    return _windows(order, settings) if settings.windows else _linux(order, settings)


def _linux(order: Order, settings: Ec2Settings) -> str:
    """The runner is not root, so that a job cannot call the power-off off."""
    user, work = settings.user, "/var/lib/dgl-runner"
    setup = shlex.quote("\n".join(settings.setup).replace("\r\n", "\n"))
    return f"""#!/bin/sh
set -e
trap 'shutdown -h now' EXIT
shutdown -h +{ceil(order.lifetime / 60)}
# A reboot forgets that timer, and does not run this script again.
printf '#!/bin/sh\\nshutdown -h now\\n' | install -D -m 755 /dev/stdin /var/lib/cloud/scripts/per-boot/dgl-bot
id {user} >/dev/null 2>&1 || useradd --create-home {user}
install -d -o {user} {work}
sh -ec {setup}
cd /
DGL_RUNNER_TOKEN={order.token} runuser -u {user} -- {shlex.join(order.command(work))}
"""


def _windows(order: Order, settings: Ec2Settings) -> str:
    """With `persist` it runs after a reboot too, finds its token spent, and powers off."""
    setup = "\n".join(["$ErrorActionPreference = 'Stop'", *settings.setup])
    encoded = base64.b64encode(setup.encode("utf-16-le")).decode()
    return f"""<powershell>
try {{
  shutdown.exe /s /f /t {order.lifetime}
  powershell.exe -NoProfile -NonInteractive -EncodedCommand {encoded}
  if ($LASTEXITCODE) {{ throw 'The setup failed.' }}
  $env:DGL_RUNNER_TOKEN = '{order.token}'
  & {" ".join(map(_quoted, order.command("C:/dgl-runner")))}
}} finally {{
  shutdown.exe /a
  shutdown.exe /s /f /t 0
}}
</powershell>
<persist>true</persist>
"""


def _quoted(word: str) -> str:
    """PowerShell takes typographic single quotes for plain ones."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
