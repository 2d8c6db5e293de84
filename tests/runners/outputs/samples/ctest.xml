<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="(empty)"
	tests="5"
	failures="2"
	disabled="1"
	skipped="1"
	time="0"
	>
	<testcase name="passes" classname="passes" time="0.00261062" status="run">
		<system-out></system-out>
	</testcase>
	<testcase name="fails" classname="fails" time="0.00204183" status="fail">
		<failure message=""/>
		<system-out>expected 2 rows, found 3
</system-out>
	</testcase>
	<testcase name="crashes" classname="crashes" time="0.00212947" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
	<testcase name="disabled" classname="disabled" time="0" status="disabled">
		<system-out>Disabled</system-out>
	</testcase>
	<testcase name="skips" classname="skips" time="0.00193492" status="notrun">
		<skipped message="SKIP_RETURN_CODE=77"/>
		<system-out></system-out>
	</testcase>
</testsuite>
