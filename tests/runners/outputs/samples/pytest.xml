<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="2" skipped="1" tests="5" time="0.064"><testcase classname="test_demo" name="test_passes" time="0.001" /><testcase classname="test_demo" name="test_fails[Z\xfcrich]" time="0.001"><failure message="AssertionError: assert 'Zürich' == 'Genève'&#10;  &#10;  - Genève&#10;  + Zürich">city = 'Zürich'

    @pytest.mark.parametrize("city", ["Zürich"])
    def test_fails(city):
&gt;       assert city == "Genève"
E       AssertionError: assert 'Zürich' == 'Genève'
E         
E         - Genève
E         + Zürich

test_demo.py:11: AssertionError</failure></testcase><testcase classname="test_demo" name="test_skipped" time="0.000"><skipped type="pytest.skip" message="needs a GPU">test_demo.py:12: needs a GPU</skipped></testcase><testcase classname="test_demo" name="test_fails_twice" time="0.001"><failure message="assert (1 + 1) == 3">leaky = None

    def test_fails_twice(leaky):
&gt;       assert 1 + 1 == 3
E       assert (1 + 1) == 3

test_demo.py:15: AssertionError</failure></testcase><testcase classname="test_demo" name="test_fails_twice" time="0.000"><error message="failed on teardown with &quot;OSError: could not close&quot;">@pytest.fixture
    def leaky():
        yield
&gt;       raise OSError("could not close")
E       OSError: could not close

test_demo.py:6: OSError</error></testcase></testsuite></testsuites>