"""The settings of machines on demand, and the script that an EC2 instance runs."""

import json
import shutil
import subprocess
import textwrap
from dataclasses import replace

import pytest
from botocore.loaders import Loader

from dgl_bot.config.ec2 import MAX_SETUP_BYTES, is_type
from dgl_bot.config.reader import FileError
from dgl_bot.config.settings import read_settings
from dgl_bot.fleet import user_data
from dgl_bot.fleet.engine import Order

EC2 = "region: us-west-2, image: ami-0123abcd"


@pytest.fixture
def read(tmp_path):
    def read(entry):
        path = tmp_path / "settings.yml"
        path.write_text(f"instances:\n  {entry}\n", encoding="utf-8")
        (instance,) = read_settings(path).instances.values()
        return instance

    return read


@pytest.mark.parametrize(
    ("entry", "labels"),
    [
        (f"G4DN.4xlarge: {{EC2: {{{EC2}}}}}", ["gpu"]),
        (f"g4dn.4xlarge: {{ec2: {{{EC2}, Type: c5.metal}}}}", ["cpu"]),
        (f"c7i-flex.large: {{ec2: {{{EC2}, windows: true}}}}", ["win64"]),
        (f"p5.48xlarge: {{labels: [gpu, h100], ec2: {{{EC2}}}}}", ["gpu", "h100"]),
        (f"g4ad.xlarge: {{ec2: {{{EC2}}}}}", ["cpu"]),
        (f"mac-m4pro.metal: {{ec2: {{{EC2}}}}}", ["cpu"]),
        ("a: {kubernetes: {image: r, resources: {nvidia.com/gpu: 1}}}", ["gpu"]),
        (
            "a: {kubernetes: {image: r, resources: {limits: {nvidia.com/gpu: 1}, requests: {cpu: 0.5}}}}",
            ["gpu"],
        ),
        ("a: {kubernetes: {image: r, resources: {nvidia.com/gpu: 0}}}", ["cpu"]),
        ("a: {kubernetes: {image: r, node_selector: {kubernetes.io/os: windows}}}", ["win64"]),
    ],
)
def test_labels_follow_from_the_machine(read, entry, labels):
    assert read(entry).labels == labels


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("a: {env: {A: b}}", "a.labels: an instance needs `labels`, `kubernetes` or `ec2`"),
        ("a: {labels: cpu, ci: true}", "a.ci: this key goes only with `kubernetes` or `ec2`"),
        (f"t3.small: {{ec2: {{{EC2}}}, kubernetes: {{image: r}}}}", "not both"),
        (f"big: {{ec2: {{{EC2}}}}}", "big.ec2.type: this key is required"),
        ("t3.small: {ec2: {region: us-west-2}}", "image: this key is required, unless a `launch_template`"),
        (
            "t3.small: {ec2: {region: us-west-2a, image: ami-1}}",
            "region: expected a region, such as us-west-2",
        ),
        (f"t3.small: {{ec2: {{{EC2}, tags: {{'dgl-bot:owner': me}}}}}}", "not `aws:…` or `dgl-bot:…`"),
        (f"t3.small: {{ec2: {{{EC2}, launch_template: ci}}}}", "at least 3 characters"),
        (f"t3.small: {{ec2: {{{EC2}, user: 'a; b'}}}}", "user: expected a Linux user's name"),
        (f"t3.small: {{ec2: {{{EC2}, setup: {'x' * 4097}}}}}", "setup: the limit is 4096 bytes"),
        (
            "a: {kubernetes: {image: r, resources: {memory: 16GB}}}",
            "expected an amount such as 2, 500m or 16Gi",
        ),
        ("a: {kubernetes: {image: r, nodeSelector: {a: b}}}", "did you mean `node_selector`?"),
        ("a: {kubernetes: {image: r, kubeconfig: config}}", "kubeconfig: expected an absolute path"),
        (
            "a: {max_machines: 0, kubernetes: {image: r}}",
            "max_machines: Input should be greater than or equal to 1",
        ),
    ],
    ids=lambda text: text[:40],
)
def test_mistakes_are_named_with_their_line(read, entry, problem):
    with pytest.raises(FileError, match=r"settings.yml:2: instances\.") as raised:
        read(entry)
    assert problem in str(raised.value)


def test_every_type_that_botocore_knows_is_taken_for_one():
    types = Loader().load_service_model("ec2", "service-2")["shapes"]["InstanceType"]["enum"]
    assert len(types) > 500
    assert [name for name in types if not is_type(name)] == []
    assert not any(map(is_type, ["gpu.large", "my-box.small", "c5", "c5.big"]))


def script(instance, trusted=True):
    order = Order("dgl-bot-1", "t3.small", instance, "secret", "https://ci.test", 3601, 300, "a/b build 1")
    return user_data.script(replace(order, trusted=trusted), instance.ec2)


def run_with_stand_ins(text, folder, runner_exit):
    """Nothing but `sh` and stand-ins is on PATH, so the script cannot touch this machine."""
    (folder / "sh").symlink_to(shutil.which("sh"))
    bodies = dict.fromkeys(("shutdown", "useradd", "prepare", "apt-get", "sysctl"), "") | {
        "id": "exit 1",
        "install": 'case "$*" in */dev/stdin*) while read -r line; do echo "  $line" >>"$CALLS"; done; esac',
        "runuser": f'echo "  with $DGL_RUNNER_TOKEN" $DGL_RUNNER_SANDBOX >>"$CALLS"; exit {runner_exit}',
    }
    for name, body in bodies.items():
        (folder / name).write_text(f'#!/bin/sh\n(IFS="|"; echo "{name} $*" >>"$CALLS")\n{body}\n')
        (folder / name).chmod(0o755)
    assert "/sbin" not in text
    assert "PATH" not in text
    subprocess.run([folder / "sh", "-c", text], env={"PATH": str(folder), "CALLS": str(folder / "calls")})
    return (folder / "calls").read_text()


@pytest.mark.parametrize("runner_exit", [0, 1])
def test_the_script_arms_its_timer_first_and_powers_off_last(read, tmp_path, runner_exit):
    keys = f"""runner_args: [--python, "/opt/it's $HERE"], ec2: {{{EC2}, setup: "prepare 'a b'"}}"""
    assert run_with_stand_ins(
        script(read(f"t3.small: {{{keys}}}")), tmp_path, runner_exit
    ) == textwrap.dedent("""\
        shutdown -h|+61
        install -D|-m|755|/dev/stdin|/var/lib/cloud/scripts/per-boot/dgl-bot
          #!/bin/sh
          shutdown -h now
        id dgl-runner
        useradd --create-home|dgl-runner
        install -d|-o|dgl-runner|/var/lib/dgl-runner
        prepare a b
        runuser -u|dgl-runner|--|dgl-runner|start|--once|--url|https://ci.test|--work-dir|/var/lib/dgl-runner|\
--name|dgl-bot-1|--idle-timeout|300|--labels|cpu|--python|/opt/it's $HERE
          with secret
        shutdown -h|now
    """)


def test_an_outsiders_job_gets_the_sandbox(read, tmp_path):
    calls = run_with_stand_ins(script(read(f"t3.small: {{ec2: {{{EC2}}}}}"), trusted=False), tmp_path, 0)
    assert "|install|-y|bubblewrap\nsysctl" in calls and "  with secret on\n" in calls


@pytest.mark.parametrize("setup", ["false", "'exit 3'", '"echo \'unclosed"'])
def test_a_failed_setup_powers_off(read, tmp_path, setup):
    calls = run_with_stand_ins(
        script(read(f"t3.small: {{ec2: {{{EC2}, setup: [{setup}, prepare]}}}}")), tmp_path, 0
    )
    assert calls.endswith("/var/lib/dgl-runner\nshutdown -h|now\n")
    assert "runuser" not in calls


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("character", "x'")
def test_the_longest_setup_fits_into_user_data(read, windows, character):
    setup = json.dumps(character * MAX_SETUP_BYTES)
    instance = read(f"t3.small: {{ec2: {{{EC2}, windows: {windows}, setup: {setup}}}}}")
    assert len(script(instance).encode()) < 15_000
