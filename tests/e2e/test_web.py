"""The pages in Chromium, on a real agent with real pods."""

import csv
import re
import socket
from urllib.parse import parse_qs

from playwright.sync_api import expect

from nodeagent.model.times import parse_time_s
from tests.e2e import lab
from tests.e2e.tunnel import tunnel_to
from tests.support.browser import chromium, drag_across, require_chromium, section, settled, tab
from tests.support.overviews import running_ui
from tests.support.waiting import wait_for

HOSTILE = "<img src=x onerror=alert(1)>"
HOSTILE_PROCESS = "<svg onload=x>"
LEAK = """
    [ -e /state/ran ] && exec sleep 9999
    touch /state/ran; sleep 4; exec dd if=/dev/zero of=/dev/null bs=100M
"""
WRITER = f"""
    dd if=/dev/zero of='/state/{HOSTILE}' bs=1M count=8
    printf '{HOSTILE_PROCESS}' > /proc/self/comm
    while sleep 1; do :; done
"""


def settings_of(page):
    return {key: value for key, (value,) in parse_qs(page.url.partition("?")[2]).items()}


def test_an_operator_follows_an_oom_kill_through_every_page(namespace, start_agent, tmp_path):
    require_chromium()
    state_dir = tmp_path / "state"
    agent = start_agent("--interval", "1s", "--state-dir", state_dir)
    app = {
        "volumeMounts": [{"name": "state", "mountPath": "/state"}],
        "resources": {"limits": {"memory": "32Mi"}},
    }
    volumes = [{"name": "state", "emptyDir": {}}]
    scripts = {"leak": LEAK, "writer": WRITER}
    lab.apply(
        *(lab.pod_manifest(namespace, *each, container=app, volumes=volumes) for each in scripts.items())
    )
    events = f"/api/v1/events?namespace={namespace}&type=OOMKilled"
    [kill] = wait_for(lambda: agent.get_json(events)["events"], 240, "the OOM kill", 1)
    lab.wait_until_ready(namespace, "writer")

    def knows_both_pods():
        """A page of a fixed range is not refreshed, and one of costs only seldom."""
        started = [each["podRef"]["namespace"] for each in agent.get_json("/api/v1/startup")["pods"]]
        billed = agent.get_json(f"/api/v1/cost?by=pod&namespace={namespace}")["rows"]
        return started.count(namespace) == len(billed) == 2

    wait_for(knows_both_pods, 120, "the pods' starts and costs", 1)

    with tunnel_to(agent.url) as url, chromium() as browser:
        with tab(browser) as page:
            follow_the_kill(page, url, namespace, parse_time_s(kill["time"]))
            copied, pods = zoom_and_sort(page)
        with tab(browser) as page:
            page.goto(copied)
            settled(page).reload()
            expect(settled(page).locator("table.pods tbody a")).to_have_text(pods)
            read_hostile_names(page, url, namespace)
            download_costs(page, namespace)
        with tab(browser) as page:
            see_a_cluster_with_an_agent_down(page, url, namespace)
            assert agent.stop() == 0
            see_the_copy(page, namespace, state_dir)


def follow_the_kill(page, url, namespace, killed_s):
    page.goto(url)
    page.get_by_role("link", name="See this node over time").click()
    settled(page).goto(page.url + "#/node/node-v1?events.all=1")
    page.locator("table.events tr", has_text=f"{namespace}/leak").get_by_role(
        "link", name="OOMKilled"
    ).click()
    expect(page.locator("h1")).to_have_text(f"{namespace}/leak")
    assert abs(parse_time_s(settings_of(settled(page))["at"]) - killed_s) < 0.001
    memory = page.locator(".chart", has_text="working set")
    expect(memory.locator("path.limit")).to_have_count(1)
    expect(memory.locator(".mark.bad")).to_have_count(1)
    expect(memory.locator(".moment")).to_have_count(1)
    expect(section(page, "Events")).to_contain_text("32Mi limit")
    expect(section(page, "Start")).to_contain_text("container start")


def zoom_and_sort(page):
    """Returns the address of the node's page after that, and the pods that it lists."""
    page.get_by_role("navigation").get_by_role("link", name="node-v1").click()
    expect(page.locator("h1")).to_have_text("node-v1")
    before = settings_of(settled(page))
    drag_across(page, page.locator(".chart").first, 0.5, 1)
    page.wait_for_url(lambda url: before["from"] not in url)
    start_s, end_s = parse_time_s(before["from"]), parse_time_s(before["to"])
    assert abs(parse_time_s(settings_of(page)["from"]) - (start_s + end_s) / 2) < 10
    page.get_by_role("searchbox").fill("ZOO-node-v1")
    page.locator("table.pods").get_by_role("button", name="Pod", exact=True).click()
    expect(page.locator("table.pods [aria-sort=ascending]")).to_have_text("Pod")
    pods = settled(page).locator("table.pods tbody a").all_inner_texts()
    assert pods[-1] == "zoo-node-v1/throttled"
    return page.url, pods


def read_hostile_names(page, url, namespace):
    page.goto(f"{url}/ui/#/cluster")
    page.get_by_role("searchbox").fill(f"{namespace}/WRI")
    page.locator("table.matches").get_by_role("link", name=f"{namespace}/writer").click()
    expect(section(page, "Largest and growing paths")).to_contain_text(f"/state/{HOSTILE}")
    expect(section(page, "Processes")).to_contain_text(HOSTILE_PROCESS)
    assert page.locator("img, [onload]").count() == 0


def download_costs(page, namespace):
    page.get_by_role("link", name="Cost", exact=True).click()
    page.locator("table.cost").get_by_role("link", name=namespace).click()
    expect(page.locator("table.cost")).to_contain_text("writer")
    expect(section(settled(page), "What to request")).to_contain_text("No advice for 2 containers")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    rows = list(csv.reader(download.value.path().read_text().splitlines()))
    assert sum("writer" in ",".join(row) for row in rows) == 1


def see_a_cluster_with_an_agent_down(page, url, namespace):
    with socket.create_server(("127.0.0.1", 0)) as free:
        down = f"127.0.0.1:{free.getsockname()[1]}"
    with running_ui("--agent", url, "--agent", down) as (_, link):
        page.goto(link + "#/cluster?events.all=1")
        expect(section(page, "Needs attention").get_by_role("alert").first).to_contain_text(down)
        expect(page.locator("table.events")).to_contain_text(f"{namespace}/leak")
        page.locator("table.nodes").get_by_role("link", name="node-v1").click()
        expect(page.locator(".treemap")).to_be_visible()
        assert "secret" not in settled(page).url
        page.goto("about:blank")


def see_the_copy(page, namespace, state_dir):
    with running_ui("--state-dir", state_dir) as (_, link):
        page.goto(f"{link}#/pod/node-v1/{namespace}/leak")
        expect(section(settled(page), "Verdict")).to_contain_text(re.compile("restarting.*OOM"))
