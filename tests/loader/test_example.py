import pytest

from boltpipe.examples import graphsage

pytestmark = pytest.mark.slow


def test_graphsage_learns_far_above_chance(capsys):
    graphsage.main(["--nodes", "8000", "--min-accuracy", "0.8"])
    assert "Test accuracy" in capsys.readouterr().out


def test_it_cannot_without_the_sampled_neighbours():
    with pytest.raises(SystemExit, match="below the required 40%"):
        graphsage.main(["--nodes", "8000", "--fanout", "0", "--min-accuracy", "0.4"])
