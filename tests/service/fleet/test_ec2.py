"""Machines on demand, against moto's EC2. What is not about EC2 itself holds for Kubernetes too."""

import logging
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from werkzeug import Response

from dgl_bot.config.instances import Instance
from dgl_bot.fleet.ec2 import Ec2
from dgl_bot.fleet.engine import EngineError, Order
from dgl_bot.fleet.loops import IDLE_PAUSE, Fleet
from dgl_bot.fleet.visits import LAUNCH_PAUSE
from dgl_runner import protocol
from tests.service.fleet_loops import SUITES, ask, error_of, tend
from tests.service.world import HARDWARE, Runner, benchmark, details_of, status_of
from tests.support.ec2 import REGION, running_cloud

GPU = "g4dn.4xlarge"
NO_CAPACITY = "EC2 says `InsufficientInstanceCapacity`: Try later."


@pytest.fixture
def database():
    """Unless a test is about SQL, and says `on_both`."""
    return "sqlite"


on_both = pytest.mark.parametrize("database", ["sqlite", "postgresql"])


@pytest.fixture(scope="module")
def _cloud():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with running_cloud() as cloud:
        yield cloud


@pytest.fixture
def cloud(_cloud):
    yield _cloud
    _cloud.reset()
    for instance in _cloud.running():
        _cloud.terminate(instance)
    _cloud.reset()


def instance(cloud, ec2=None, **keys):
    return {
        "ec2": {"region": REGION, "endpoint_url": cloud.url, "image": "ami-0123abcd", **(ec2 or {})},
        **keys,
    }


def order(cloud, **ec2):
    settings = Instance.model_validate(instance(cloud, {"type": GPU, **ec2}))
    return Order("m-1", GPU, settings, "token", "http://bot.test", 3600, 60, "acme/widgets build 1")


def asked(world, cloud, runner=False, **keys):
    """A pull request with a `run` on the GPU instance, of which the fleet has not yet heard."""
    pull = world.start(SUITES, runner=runner, instances={GPU: instance(cloud, **keys)}).open_pull()
    ask(world, pull, GPU)
    return pull


def tags(instance):
    return {tag["Key"]: tag["Value"] for tag in instance["Tags"]}


def boot(world, cloud, instance=None):
    """Plays the runner that the user data starts."""
    (instance,) = [instance] if instance else cloud.running()
    token = re.search(r"DGL_RUNNER_TOKEN=(\w+)", cloud.user_data(instance))[1]
    return Runner(world, {"Authorization": f"Bearer {token}"}, [])


def greets(runner):
    hello = {"protocol": protocol.VERSION, "detected": ["cpu"], "name": runner.name, "hardware": HARDWARE}
    return runner.world.http.post(f"{protocol.ROOT}/hello", json=hello, headers=runner.headers).status_code


@on_both
def test_a_run_launches_that_very_type_once_and_terminates_it(world, cloud):
    asked(world, cloud, ec2={"tags": {"team": "graphs"}, "spot": True})
    standing = world.add_runner("gpu")
    tend(world)
    tend(world)
    (machine,), (request,) = cloud.running(), cloud.launches()
    assert (machine["InstanceType"], machine["InstanceLifecycle"]) == (GPU, "spot")
    assert tags(machine).items() >= {("team", "graphs"), ("dgl-bot:build", "acme/widgets pull 1 build 1")}
    assert re.fullmatch(r"dgl-bot-g4dn-4xlarge-\w{12}", tags(machine)["Name"])
    assert request["InstanceInitiatedShutdownBehavior"] == "terminate"
    assert request["MetadataOptions.HttpTokens"] == "required"
    assert standing.claim() is None

    runner = boot(world, cloud)
    attempt = runner.claim("first")
    # The job can read its machine's token, and gains nothing by it.
    assert (greets(runner), runner.claim("second")) == (403, None)
    assert runner.claim("first").assignment.attempt_id == attempt.assignment.attempt_id
    attempt.report(benchmarks=[benchmark("kernel.test_a", "unchanged")])
    comment = world.reply()
    assert status_of(comment) == (1, "✅ Regression test succeeded.")
    assert "- Hardware: Test CPU" in comment
    tend(world)
    assert (cloud.running(), greets(runner)) == ([], 401)


def test_a_type_that_the_settings_do_not_name_is_never_launched(world, cloud):
    pull = world.start(SUITES, runner=False, instances={GPU: instance(cloud)}).open_pull()
    world.say(pull, "maintainer", "@dgl-bot run p4d.24xlarge kernel")
    assert "no runner that is online can take it" in world.replies()[-1]
    tend(world)
    assert cloud.calls == []


def test_a_lack_of_capacity_is_told_once_and_tried_again_in_each_subnet(world, cloud):
    subnets = [subnet["SubnetId"] for subnet in cloud.client.describe_subnets()["Subnets"][:2]]
    cloud.refuse("RunInstances", "InsufficientInstanceCapacity")
    asked(world, cloud, ec2={"subnets": subnets})
    tend(world)
    tend(world, 15)
    assert [call["SubnetId"] for call in cloud.launches()] == subnets
    assert world.reply() == (
        f"Build 1 is waiting for a machine of `{GPU}`. {NO_CAPACITY}\n\n"
        "It ends as an error unless one starts within 19m 45s."
    )
    tend(world, LAUNCH_PAUSE)
    cloud.refuse(
        "RunInstances", "InsufficientInstanceCapacity", when=lambda call: call["SubnetId"] == subnets[0]
    )
    tend(world, LAUNCH_PAUSE)
    assert [machine["SubnetId"] for machine in cloud.running()] == subnets[1:]


@pytest.mark.parametrize(
    ("action", "code", "status"),
    [
        ("RunInstances", "InsufficientInstanceCapacity", 500),
        ("RunInstances", "VcpuLimitExceeded", 400),
        ("DescribeInstances", "RequestLimitExceeded", 503),
    ],
)
def test_a_refusal_that_lasts_ends_the_build(world, cloud, action, code, status):
    cloud.refuse(action, code, status)
    asked(world, cloud, start_timeout="2m")
    tend(world)
    tend(world, 60)
    assert "is waiting for a machine" in world.reply()
    tend(world, 60)
    assert error_of(world) == f"No machine of `{GPU}` started within 2m. EC2 says `{code}`: Try later."


@pytest.mark.parametrize(
    ("codes", "tried", "is_permanent"),
    [
        (
            "UnfulfillableCapacity SpotMaxPriceTooLow InsufficientVolumeCapacity InsufficientCapacity",
            2,
            False,
        ),
        ("Unsupported VolumeTypeNotAvailableInZone", 2, True),
        (
            "Throttling RequestThrottled RequestTimeout ConcurrentTagAccess IdempotentParameterMismatch",
            1,
            False,
        ),
        ("AuthFailure InvalidParameterValue UnsupportedOperation", 1, True),
    ],
    ids=["full", "unfit", "passing", "wrong"],
)
def test_which_refusals_may_pass_and_which_are_only_one_zones(cloud, codes, tried, is_permanent):
    engine = Ec2("owner", REGION, cloud.url)
    for code in codes.split():
        cloud.reset()
        cloud.refuse("RunInstances", code, 400)
        with pytest.raises(EngineError, match=code) as raised:
            engine.launch(order(cloud, subnets=["subnet-1", "subnet-2"]))
        assert (code, len(cloud.launches()), raised.value.permanent) == (code, tried, is_permanent)


def test_a_refusal_for_good_ends_the_build_at_once_and_names_no_account(world, cloud):
    message = "User: arn:aws:iam::123456789012:user/ci may not. Encoded authorization failure message: abc"
    cloud.refuse("RunInstances", "UnauthorizedOperation", 403, message)
    asked(world, cloud)
    tend(world)
    assert error_of(world) == (
        f"A machine of `{GPU}` cannot be started. EC2 says `UnauthorizedOperation`: User: … may not. …"
    )


def test_a_service_without_the_extra_says_so(world, cloud, monkeypatch):
    monkeypatch.setitem(sys.modules, "dgl_bot.fleet.ec2", None)
    asked(world, cloud)
    tend(world)
    assert error_of(world).endswith("The service was installed without its `ec2` extra.")


@pytest.mark.parametrize("is_running", [False, True])
def test_cancelling_terminates_the_machine(world, cloud, is_running):
    pull = asked(world, cloud)
    tend(world)
    runner = boot(world, cloud)
    if is_running:
        runner.claim()
    world.say(pull, "maintainer", "@dgl-bot cancel")
    assert world.results() == [(1, "⚪️ Regression test cancelled.")]
    tend(world)
    assert (cloud.running(), greets(runner)) == ([], 401)


def test_a_launch_whose_answer_is_lost_starts_no_second_machine(world, cloud):
    cloud.faults["RunInstances"] = lambda call, carry_out: carry_out() and Response("", 502)
    asked(world, cloud, tell_after="5m")
    tend(world)
    world.restart()
    # EC2 may not list the machine yet. Then only an identical request keeps it from starting another.
    cloud.faults["DescribeInstances"] = lambda *_: Response("<DescribeInstancesResponse/>")
    cloud.refuse("RunInstances", "Unavailable", 503)
    tend(world, LAUNCH_PAUSE)
    first, second = cloud.launches()
    assert first == second
    assert first["ClientToken"]
    cloud.reset()
    tend(world, LAUNCH_PAUSE)
    assert (cloud.launches(), len(cloud.running())) == ([], 1)
    assert boot(world, cloud).claim()


@on_both
def test_a_launch_that_lands_after_its_cancel_is_reaped_and_a_strangers_machine_is_not(world, cloud):
    strangers = [{"ResourceType": "instance", "Tags": [{"Key": "dgl-bot:owner", "Value": "another"}]}]
    cloud.client.run_instances(ImageId="ami-0123abcd", MinCount=1, MaxCount=1, TagSpecifications=strangers)
    in_flight = []
    cloud.faults["RunInstances"] = lambda call, carry_out: in_flight.append(carry_out) or Response("", 504)
    pull = asked(world, cloud)
    tend(world)
    world.say(pull, "maintainer", "@dgl-bot cancel")
    world.reply()
    tend(world)
    in_flight[0]()
    assert len(cloud.running()) == 2
    world._settings["instances"] = {}  # and the operator has given up on EC2
    world.restart()
    tend(world, IDLE_PAUSE)
    assert [tags(machine) for machine in cloud.running()] == [{"dgl-bot:owner": "another"}]


def test_a_second_replica_does_not_repeat_a_launch_that_is_under_way(world, cloud):
    def meanwhile(call, carry_out):
        del cloud.faults["RunInstances"]
        world.clock.now += LAUNCH_PAUSE - 1
        other = Fleet(world.bot)
        other.plan()
        visited.append(other.visit_next())
        return carry_out()

    visited, cloud.faults["RunInstances"] = [], meanwhile
    asked(world, cloud)
    tend(world)
    assert (visited, len(cloud.launches())) == ([True], 1)


@pytest.mark.parametrize("database", ["postgresql"])
def test_replicas_that_race_keep_to_the_cap(world, cloud):
    def replica(fleet):
        barrier.wait()
        fleet.plan()
        while fleet.visit_next():
            pass

    stages = "stages: [{name: One, run: test}, {name: Two, run: test}, {name: Three, run: test}]"
    instances = {"t3.small": instance(cloud, ci=True, max_machines=2)}
    world.start(stages, runner=False, instances=instances).open_pull()
    barrier = threading.Barrier(4)
    with ThreadPoolExecutor(barrier.parties) as pool:
        list(pool.map(replica, [Fleet(world.bot) for _ in range(barrier.parties)]))
    tend(world)
    assert sorted(boot(world, cloud, machine).claim().stage for machine in cloud.running()) == ["One", "Two"]
    assert len(cloud.launches()) == 2


def test_a_machine_that_is_not_listed_yet_is_not_taken_for_lost(world, cloud):
    asked(world, cloud)
    tend(world)
    cloud.faults["DescribeInstances"] = lambda *_: Response("<DescribeInstancesResponse/>")
    tend(world, 240)
    assert len(cloud.launches()) == 1
    tend(world, 60)
    assert len(cloud.launches()) == 2


def test_a_machine_that_never_calls_in_ends_the_build(world, cloud):
    asked(world, cloud, start_timeout="2m", service_url="http://10.0.0.5:8000")
    tend(world)
    assert "--url http://10.0.0.5:8000 " in cloud.user_data(cloud.running()[0])
    tend(world, 119)
    assert world.replies() == []
    tend(world, 1)
    assert error_of(world).endswith(
        "did not call in within 2m. Its image needs `dgl-runner`, and it must be able to reach `http://10.0.0.5:8000`."
    )
    assert (cloud.running(), len(cloud.launches())) == ([], 1)


@pytest.mark.parametrize(
    ("takes_job", "opening"),
    [
        (False, f"3 machines of `{GPU}` ended before they took the job."),
        (True, "3 attempts were lost."),
    ],
)
@on_both
def test_a_machine_that_ends_by_itself_is_replaced_twice(world, cloud, takes_job, opening):
    asked(world, cloud)
    tend(world)
    for _ in range(3):
        if takes_job:
            assert boot(world, cloud).claim()
        cloud.terminate(*cloud.running())
        tend(world)
    error = error_of(world)
    assert error.startswith(opening)
    assert error.endswith("EC2 says `Client.UserInitiatedShutdown`: User initiated shutdown.")
    assert (cloud.running(), len(cloud.launches())) == ([], 3)


def test_a_silent_machine_is_replaced(world, cloud):
    asked(world, cloud)
    tend(world)
    (first,) = cloud.running()
    boot(world, cloud).claim()
    tend(world, 130)
    (second,) = cloud.running()
    assert second["InstanceId"] != first["InstanceId"]
    assert boot(world, cloud).claim()


def test_no_machine_outlives_its_cap(world, cloud):
    asked(world, cloud, max_lifetime="90s")
    tend(world)
    attempt = boot(world, cloud).claim()
    tend(world, 89)
    assert attempt.is_wanted()
    tend(world, 1)
    assert error_of(world) == "Its machine reached its lifetime of 1m 30s, and was stopped."
    assert (cloud.running(), attempt.is_wanted()) == ([], False)


@on_both
def test_the_cap_on_count_is_shared_fairly_and_counts_a_machine_that_will_not_stop(world, cloud):
    def builds():
        return sorted(tags(machine)["dgl-bot:build"].partition(" ")[2] for machine in cloud.running())

    greedy = asked(world, cloud, max_machines=2)
    world.say(greedy, "maintainer", f"@dgl-bot run {GPU} all")
    world.reply()
    ask(world, world.open_pull(), GPU)
    tend(world)
    assert builds() == ["pull 1 build 1", "pull 2 build 1"]

    cloud.refuse("TerminateInstances", "OperationNotPermitted", 400)
    world.say(greedy, "maintainer", "@dgl-bot cancel 1")
    world.reply()
    tend(world)
    tend(world, 15)
    assert "taken by earlier machines that could not be stopped" in world.reply()
    assert builds() == ["pull 1 build 1", "pull 2 build 1"]
    cloud.reset()
    tend(world)
    assert builds() == ["pull 1 build 2", "pull 2 build 1"]


def test_a_stage_starts_machines_only_of_instances_for_ci(world, cloud):
    stages = """stages:
      - {name: Lint, run: lint}
      - {name: Named, run: test, runs_on: big}
      - {name: GPU, run: test, runs_on: gpu, optional: true}"""
    instances = {
        GPU: instance(cloud),
        "t3.small": instance(cloud, ci=True),
        "big": instance(cloud, {"type": "c5.9xlarge"}, ci=True),
    }
    pull = world.start(stages, runner=False, instances=instances).open_pull()
    tend(world)
    assert world.stages(pull) == {"Lint": "queued", "Named": "queued", "GPU": "skipped"}
    assert {m["InstanceType"]: boot(world, cloud, m).finish_all() for m in cloud.running()} == {
        "t3.small": ["Lint"],
        "c5.9xlarge": ["Named"],
    }
    assert world.results() == [(1, "✅ CI test succeeded.")]


def test_a_standing_runner_comes_first_and_a_machine_helps_when_it_is_busy(world, cloud):
    stages = "stages: [{name: One, run: test}, {name: Two, run: test}]"
    world.start(stages, instances={"t3.small": instance(cloud, ci=True)}).open_pull()
    tend(world)
    first = world.runner.claim()
    assert cloud.launches() == []
    tend(world, 30)
    assert len(cloud.running()) == 1
    first.report()
    assert world.runner.claim().stage == "Two"
    tend(world)
    assert cloud.running() == []


def test_a_failing_instance_gives_way_to_the_next_and_to_a_busy_runner(world, cloud):
    stages = "stages: [{name: One, run: test}, {name: Two, run: test}]"
    cloud.refuse("RunInstances", "UnauthorizedOperation", 403)
    instances = {name: instance(cloud, ci=True) for name in ("t3.small", "t3.large")}
    pull = world.start(stages, instances=instances).open_pull()
    first = world.runner.claim()
    tend(world, 30)
    tend(world, 60)
    assert [call["InstanceType"] for call in cloud.launches()] == list(instances)
    assert world.stages(pull) == {"One": "running", "Two": "queued"}
    first.report()
    world.runner.online = False
    tend(world, 120)
    assert details_of(world.reply()).startswith("A machine of `t3.small` cannot be started.")


@on_both
def test_pull_requests_take_turns_at_a_single_machine(world, cloud):
    stages = "stages: [{name: One, run: test}, {name: Two, run: test}]"
    world.start(stages, runner=False, instances={"t3.small": instance(cloud, ci=True, max_machines=1)})
    world.open_pull()
    world.open_pull()
    for expected in ("pull 1", "pull 2", "pull 1"):
        tend(world)
        assert expected in tags(*cloud.running())["dgl-bot:build"]
        boot(world, cloud).claim().report()
    assert world.results() == [(1, "✅ CI test succeeded.")]


def test_no_machine_is_launched_that_could_not_reach_the_service(world, cloud):
    world.start(SUITES, runner=False, instances={GPU: instance(cloud)}, public_url="http://127.0.0.1:8000")
    ask(world, world.open_pull(), GPU)
    tend(world)
    assert error_of(world).endswith("set `public_url`, or the instance's `service_url`.")
    assert cloud.launches() == []


def test_a_fault_with_one_machine_keeps_no_other_running(world, cloud, monkeypatch):
    asked(world, cloud, start_timeout="1m")
    other = world.open_pull()
    ask(world, other, GPU)
    tend(world)
    world.say(other, "maintainer", "@dgl-bot cancel")
    world.reply()
    monkeypatch.setattr("dgl_bot.reports.machines.never_came", None)
    tend(world, 60)
    assert "pull 1" in tags(*cloud.running())["dgl-bot:build"]


def test_a_machine_that_cannot_run_its_job_says_what_it_lacks(world, cloud):
    stages = "stages: [{name: One, run: test, image: debian}]"
    world.start(stages, runner=False, instances={"t3.small": instance(cloud, ci=True)}).open_pull()
    tend(world)
    assert boot(world, cloud).claim() is None
    tend(world)
    assert details_of(world.reply()).startswith("The job needs Docker, for its `image`, and the machines of")
    assert cloud.running() == []


def test_a_launch_template_and_a_larger_disk(world, cloud):
    image = cloud.client.register_image(Name="runner")["ImageId"]
    cloud.client.create_launch_template(LaunchTemplateName="runner", LaunchTemplateData={"ImageId": image})
    instances = {
        "t3.small": instance(cloud, {"image": None, "launch_template": "runner"}),
        "t3.large": instance(cloud, {"image": image, "disk_gb": 200}),
    }
    pull = world.start(SUITES, runner=False, instances=instances).open_pull()
    for name in instances:
        ask(world, pull, name)
    tend(world)
    small, large = sorted(cloud.running(), key=lambda machine: machine["InstanceType"], reverse=True)
    (disk,) = cloud.client.describe_volumes(VolumeIds=[large["BlockDeviceMappings"][0]["Ebs"]["VolumeId"]])[
        "Volumes"
    ]
    assert (small["ImageId"], disk["Size"]) == (image, 200)


def test_the_settings_go_inside_what_a_template_has(cloud):
    image = cloud.client.register_image(Name="other")["ImageId"]
    root = cloud.client.describe_images(ImageIds=[image])["Images"][0]["RootDeviceName"]
    template = {
        "NetworkInterfaces": [
            {"DeviceIndex": 0, "AssociatePublicIpAddress": False, "SubnetId": "subnet-a"},
            {"DeviceIndex": 1, "Groups": ["sg-b"]},
        ],
        "BlockDeviceMappings": [
            {"DeviceName": root, "Ebs": {"Encrypted": True, "VolumeSize": 8}},
            {"DeviceName": "/dev/sdf", "Ebs": {"VolumeSize": 500}},
        ],
        "InstanceMarketOptions": {"MarketType": "spot", "SpotOptions": {"MaxPrice": "0.5"}},
        "MetadataOptions": {"HttpTokens": "optional", "InstanceMetadataTags": "disabled"},
    }
    cloud.client.create_launch_template(LaunchTemplateName="private", LaunchTemplateData=template)
    keys = {"subnets": ["subnet-1", "subnet-2"], "security_groups": "sg-1", "disk_gb": 200, "spot": True}
    cloud.refuse("RunInstances", "InsufficientInstanceCapacity")
    with pytest.raises(EngineError, match="InsufficientInstanceCapacity"):
        Ec2("owner", REGION, cloud.url).launch(order(cloud, image=image, launch_template="private", **keys))
    _, request = cloud.launches()
    assert request.keys().isdisjoint({"SubnetId", "SecurityGroupId.1"})
    assert request.items() >= {
        ("NetworkInterface.1.AssociatePublicIpAddress", "false"),
        ("NetworkInterface.1.SubnetId", "subnet-2"),
        ("NetworkInterface.1.SecurityGroupId.1", "sg-1"),
        ("NetworkInterface.2.SubnetId", "subnet-2"),
        ("NetworkInterface.2.SecurityGroupId.1", "sg-b"),
        ("BlockDeviceMapping.1.Ebs.Encrypted", "true"),
        ("BlockDeviceMapping.1.Ebs.VolumeSize", "200"),
        ("BlockDeviceMapping.2.Ebs.VolumeSize", "500"),
        ("InstanceMarketOptions.SpotOptions.MaxPrice", "0.5"),
        ("MetadataOptions.HttpTokens", "required"),
        ("MetadataOptions.InstanceMetadataTags", "disabled"),
    }


def test_a_templates_user_data_is_not_dropped_in_silence(world, cloud):
    cloud.client.create_launch_template(
        LaunchTemplateName="firewall", LaunchTemplateData={"UserData": "bmZ0"}
    )
    asked(world, cloud, ec2={"launch_template": "firewall"})
    tend(world)
    assert "`firewall` has user data, which would not run" in error_of(world)
    assert cloud.launches() == []
