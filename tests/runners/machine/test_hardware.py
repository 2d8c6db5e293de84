"""Against a stand-in that prints in the formats of NVIDIA's `nvidia-smi`. No real GPU takes part."""

import os

import pytest

from dgl_runner.agent.slots import Slots
from dgl_runner.machine import gpus, hardware
from dgl_runner.protocol import BenchmarkWork
from tests.runners.fake_service import until

T4, A100 = "GPU-1a2b3c4d-0000-1111-2222-333344445555", "GPU-1a9f8e7d-6666-7777-8888-99990000aaaa"
SLICES = ["MIG-0b0b0b0b-1111-5111-8111-111111111111", f"MIG-{A100}/2/0"]
ROWS = [
    f"0, {T4}, Tesla T4, 550.54.15, P8, [N/A]\n",
    f"1, {A100}, NVIDIA A100-SXM4-40GB, 550.54.15, P0, Disabled\n",
]
IN_MIG_MODE = ROWS[1].replace("Disabled", "Enabled")
LISTING = f"GPU 0: Tesla T4 (UUID: {T4})\nGPU 1: NVIDIA A100-SXM4-40GB (UUID: {A100})\n"
DIVIDED = f"  MIG 3g.20gb     Device  0: (UUID: {SLICES[0]})\n  MIG 1g.5gb Device 1: (UUID: {SLICES[1]})\n"
LOST = "Unable to determine the device handle for GPU0000:00:1E.0: Unknown Error\n"
NO_DRIVER = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\n"
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch\n"
QUERY = "--query-gpu=index,uuid,name,driver_version,pstate"
NONE_USABLE = "`nvidia-smi` lists none that a job can use: "


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    def answer(rows, listing=LISTING, code=0, driver="550.54.15\n"):
        files = {"rows": "".join(rows), "listing": listing, "code": str(code), "driver": driver}
        for name, text in files.items():
            (tmp_path / "new").write_bytes(text.encode())
            (tmp_path / "new").replace(tmp_path / name)

    (tmp_path / "nvidia-smi").write_text(
        f"""#!/bin/sh
        case "$*" in
          -L) cat {tmp_path}/listing ;;
          "{QUERY},mig.mode.current --format=csv,noheader") cat {tmp_path}/rows ;;
          "--query-gpu=driver_version --format=csv,noheader") cat {tmp_path}/driver ;;
          *) exit 2 ;;
        esac
        exit $(cat {tmp_path}/code)"""
    )
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    answer(ROWS)
    return answer


def found():
    return [gpu.uuid for gpu in gpus.discover().gpus]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_cards_and_their_driver(nvidia_smi, newline):
    nvidia_smi([row.replace("\n", newline) for row in ROWS], LISTING.replace("\n", newline))
    described = hardware.describe(gpus.discover().gpus)
    assert (described.gpus, described.gpu_driver) == (["Tesla T4", "NVIDIA A100-SXM4-40GB"], "550.54.15")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_divided_card_counts_as_its_slices(nvidia_smi, newline):
    nvidia_smi([ROWS[0], IN_MIG_MODE.replace("\n", newline)], (LISTING + DIVIDED).replace("\n", newline))
    assert found() == [T4, *SLICES]
    assert gpus.discover().gpus[1].name == "NVIDIA A100-SXM4-40GB MIG 3g.20gb"


def test_the_first_drivers_with_mig_give_a_slice_no_profile(nvidia_smi):
    nvidia_smi([IN_MIG_MODE], f"{LISTING}  MIG Device 0: (UUID: {SLICES[1]})\n")
    assert gpus.discover().gpus == [gpus.Gpu(SLICES[1], "NVIDIA A100-SXM4-40GB MIG", "550.54.15")]


def test_a_driver_from_before_mig_is_told_to_upgrade(nvidia_smi):
    assert gpus.old_driver() is None
    nvidia_smi(ROWS, driver="440.33.01\n440.33.01\n")
    assert gpus.old_driver() == gpus.Survey([], "The NVIDIA driver is 440.33.01; install 450 or newer.")


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        (IN_MIG_MODE, "is in MIG mode, and has no MIG device."),
        (ROWS[1].replace("P0", "[GPU requires reset]"), "says [GPU requires reset]."),
        (ROWS[1].replace("P0, Disabled", "[GPU is lost], [GPU is lost]"), "says [GPU is lost]."),
    ],
)
def test_a_card_that_is_listed_but_cannot_compute_is_left_out(nvidia_smi, monkeypatch, row, fault):
    nvidia_smi([row])
    assert gpus.discover() == gpus.Survey([], f"{NONE_USABLE}NVIDIA A100-SXM4-40GB {fault}")
    nvidia_smi([ROWS[0], row, "WARNING: infoROM is corrupted at gpu 0000:00:1E.0\n"])
    assert found() == [T4]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,0")
    assert found() == [T4]


@pytest.mark.parametrize(
    ("said", "code"),
    [
        (NO_DRIVER, 9),
        ("No devices were found\n", 6),
        (LOST, 15),
        (MISMATCH + "NVML library version: 550.90\n", 18),
        ("0, 1a2b3c4d-0000-1111-2222-333344445555, Orin (nvgpu), 540.4.0, [N/A], [N/A]\n", 0),
    ],
)
def test_an_error_is_no_gpu(nvidia_smi, said, code):
    nvidia_smi([said], said, code)
    assert gpus.discover() == gpus.Survey([], NONE_USABLE + said.splitlines()[0])


def test_an_nvidia_smi_that_hangs_is_no_gpu(nvidia_smi, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\nexec sleep 600")
    monkeypatch.setattr(gpus, "_PATIENCE", 0.1)
    assert gpus.discover() == gpus.Survey([], NONE_USABLE + "it gave no answer in 0.1 s.")


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        ("1", [A100]),
        ("1, 0", [A100, T4]),
        ("GPU-1a2b", [T4]),
        ("GPU-1a", []),
        ("0,-1,1", [T4]),
        ("0,0", [T4]),
        ("", []),
    ],
)
def test_the_runners_own_cuda_visible_devices_limits_it(nvidia_smi, monkeypatch, visible, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert found() == expected


def test_each_job_has_its_own_gpu_and_a_cpu_job_has_none(nvidia_smi, service, start_runner, tmp_path):
    def job(name, **fields):
        script = f"echo $CUDA_VISIBLE_DEVICES; until test -e {tmp_path}/{name}; do sleep 0.05; done"
        return service.stage(script, **fields)

    first, second, third, on_cpu = job("first"), job("rest"), job("rest"), job("rest", gpu=False)
    start_runner("--slots", "4")
    until(lambda: first.output and second.output and on_cpu.output)
    assert (service.hellos[0].detected, third.claim_id) == (["cpu", "gpu"], None)
    (tmp_path / "first").touch()
    until(lambda: third.output)
    (tmp_path / "rest").touch()
    attempts = (first, second, third, on_cpu)
    assert [attempt.output for attempt in attempts] == [[T4], [A100], [T4], ["-1"]]
    used = [(attempt.wait().hardware.gpus, attempt.result.hardware.gpu_driver) for attempt in attempts[1::2]]
    assert used == [(["NVIDIA A100-SXM4-40GB"], "550.54.15"), ([], None)]


def test_a_runner_whose_gpu_is_lost_hands_the_job_back_and_pauses_until_it_returns(
    nvidia_smi, service, start_runner
):
    start_runner(prelude="from dgl_runner.machine import readiness; readiness._CHORE_INTERVAL = 0.1")
    until(lambda: service.hellos)
    nvidia_smi([ROWS[0], LOST], code=15)
    fault = f"`nvidia-smi` no longer lists NVIDIA A100-SXM4-40GB ({A100})."
    first, second = service.stage("true"), service.stage("echo $CUDA_VISIBLE_DEVICES")
    assert (first.wait().outcome, first.result.message) == ("abandoned", fault)
    until(lambda: service.statuses == [fault])
    assert second.claim_id is None
    nvidia_smi(ROWS)
    assert (second.wait().outcome, second.output) == ("succeeded", [f"{T4},{A100}"])


def test_gpus_are_shared_out_evenly_and_a_comparison_takes_every_slot(silent_service):
    slots, stages = Slots(2, list("abcde")), [silent_service.stage("true").assignment for _ in range(2)]
    assert [slots.take(stage) for stage in stages] == [["a", "b"], ["c", "d"]]
    assert (slots.has_room, slots.gpus_taken) == (False, True)
    for stage in stages:
        slots.give_back(stage)
    comparison = silent_service.offer(BenchmarkWork(suites=[], selection=[])).assignment
    assert (slots.take(comparison), slots.has_room) == (list("abcde"), False)
    slots.give_back(comparison)
    assert slots.has_room


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/box\n",
            {"pod/cpu.max": "50000 100000", "pod/box/cpu.max": "max 100000", "pod/box/memory.max": "4096"},
        ),
        (
            "4:cpu,cpuacct:/docker/1\n3:memory:/docker/1\n",
            {
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "4096",
            },
        ),
    ],
)
def test_a_container_has_the_hardware_that_its_limits_allow(tmp_path, monkeypatch, membership, files):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(hardware, "_CGROUPS", tmp_path)
    monkeypatch.setattr(hardware, "_MEMBERSHIP", tmp_path / "membership")
    described = hardware.describe([])
    assert (described.cores, described.memory_bytes) == (1, 4096)
