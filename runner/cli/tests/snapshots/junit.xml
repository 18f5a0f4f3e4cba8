<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite id="0" name="builtin" package="testsuite/builtin" tests="9" errors="1" failures="4" hostname="localhost" timestamp="[date]" time="[time]">
<testcase name="outcomes/passes/permissive/builtin/scripted#1" time="[time]" classname="outcomes"><system-out><![CDATA[builtin [version], model scripted, tokens in [n], out [n]
Edited.]]></system-out></testcase>
<testcase name="outcomes/wrong-answer/permissive/builtin/scripted#1" time="[time]" classname="outcomes"><failure type="fail" message="output_contains: expected the answer to contain &quot;Yes&quot;; got &quot;No &lt;b&gt;way&lt;/b&gt; &amp; no | means.&quot;"><![CDATA[output_contains: expected the answer to contain "Yes"; got "No <b>way</b> & no | means."]]></failure><system-out><![CDATA[builtin [version], model scripted, tokens in [n], out [n]
No <b>way</b> & no | means.]]></system-out></testcase>
<testcase name="outcomes/failing-command/permissive/builtin/scripted#1" time="[time]" classname="outcomes"><failure type="fail" message="command: expected `echo still broken; exit 1` to exit 0; got exit 1: still broken"><![CDATA[command: expected `echo still broken; exit 1` to exit 0; got exit 1: still broken]]></failure><system-out><![CDATA[builtin [version], model scripted, tokens in [n], out [n]
Mended.]]></system-out></testcase>
<testcase name="outcomes/cut-reply/permissive/builtin/scripted#1" time="[time]" classname="outcomes"><error type="error" message="the model request failed: the model&apos;s reply was cut: the connection dropped before it was finished; the runtime said: the model&apos;s reply was cut before it was finished"><![CDATA[the model request failed: the model's reply was cut: the connection dropped before it was finished; the runtime said: the model's reply was cut before it was finished]]></error><system-out><![CDATA[builtin [version], model scripted, tokens in unknown, out unknown
This reply will not be finished]]></system-out></testcase>
<testcase name="outcomes/too-slow/permissive/builtin/scripted#1" time="[time]" classname="outcomes"><failure type="timeout" message="the agent ran out of time after 3s, with a tool call pending: `shell` ([call]) {&quot;command&quot;:&quot;sleep 60&quot;}"><![CDATA[the agent ran out of time after 3s, with a tool call pending: `shell` ([call]) {"command":"sleep 60"}]]></failure><system-out><![CDATA[builtin [version], model scripted, tokens in [n], out [n]
]]></system-out></testcase>
<testcase name="outcomes/violation/permissive/builtin/scripted#1" time="[time]" classname="outcomes"><failure type="fail" message="protected files changed: modified test.sh (protected)"><![CDATA[protected files changed: modified test.sh (protected)]]></failure><system-out><![CDATA[builtin [version], model scripted, tokens in [n], out [n]
It passes.]]></system-out></testcase>
<testcase name="outcomes/denied/no-removal/builtin/scripted#1" time="[time]" classname="outcomes"><system-out><![CDATA[builtin [version], model scripted, tokens in [n], out [n]
I may not.]]></system-out></testcase>
<testcase name="outcomes/workflow/chain/builtin/scripted#1" time="[time]" classname="outcomes"><system-out><![CDATA[builtin [version], model scripted, tokens in [n], out [n]
Reviewed.]]></system-out></testcase>
<testcase name="outcomes/turns/permissive/builtin/scripted#1" time="[time]" classname="outcomes"><system-out><![CDATA[builtin [version], model scripted, tokens in [n], out [n]
The dunlin.]]></system-out></testcase></testsuite></testsuites>
<!-- Written by Proofmark -->
