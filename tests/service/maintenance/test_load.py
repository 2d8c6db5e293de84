"""A small version of `benchmarks/replicas`: real processes, one killed and one stopped."""

from benchmarks.replicas.run import Size, measure
from tests.service import kits


def test_a_killed_replica_costs_no_job_its_one_result_and_no_build_its_one_comment(tmp_path):
    size = Size(runners=20, pulls=8, stages=10, job_seconds=0, restart=True)
    figures = measure(size, tmp_path, kits.new_database("postgresql"), kits.postgres().process.pid)
    assert (figures["jobs"], figures["failed_checks"]) == (80, [])
