"""A researcher hears of their own workload, on simulated nodes."""

import asyncio
import json

from standardwebhooks import Webhook

from tests.support.receivers import http  # noqa: F401
from tests.support.waiting import eventually


async def test_a_workload_that_starts_reaches_slack_and_a_webhook(site, muster, teams, http):  # noqa: F811
    hook, slack = site.name("hook"), site.name("slack")
    secret = muster.json(f"channel create {hook} --webhook {http.url}/hook")["signingSecret"]
    muster(f"channel create {slack} --slack -", stdin=f"{http.url}/slack\n")
    try:
        assert f"{slack}: delivered" in (await asyncio.to_thread(muster, f"channel test {slack}")).stdout
        muster(f"subscription create {hook} -t workload.running")
        muster(f"subscription create {slack} -t workload.running -p {teams[0]}")
        assert "not a type of event" in muster(f"subscription create {hook} -t workload.flying", code=None).stderr
        assert {"own workloads", f"project {teams[0]}"} <= {row["About"] for row in muster.rows("subscription list")}
        muster(f"training submit a1 -i IMAGE -g 1 -p {teams[0]}")

        await eventually(lambda: http.to("/hook") and len(http.to("/slack")) == 2)
        event = Webhook(secret).verify(http.to("/hook")[0].body, dict(http.to("/hook")[0].headers))
        assert (event["type"], event["data"]["name"]) == ("dev.muster.workload.running", "a1")
        message = json.loads(http.to("/slack")[1].body)
        assert message["text"] == "Workload a1 is running"
        assert f"{site.sandbox.api_url}/workloads/{event['data']['id']}" in str(message["blocks"])
        await eventually(lambda: [row["State"] for row in muster.rows(f"channel log {hook}")] == ["delivered"])
        assert muster(f"channel resend {hook}").stdout == "Queued 0 deliveries again.\n"
        muster(f"channel update {hook} --no-batch")
        assert {c["name"]: c["config"] for c in muster.json("channel list")}[hook] == {"batch": False}
    finally:
        muster(f"channel delete {hook}")
        muster(f"channel delete {slack}")
    assert not [each for each in muster.json("subscription list") if {hook, slack} & set(each["channels"])]
