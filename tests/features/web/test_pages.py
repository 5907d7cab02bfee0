"""The pages in Chromium, on made-up figures. tests/e2e/test_web.py opens them on a real node."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, section, settled, tab
from tests.support.fake_cluster import status
from tests.support.overviews import made_up_agent, running_ui

HOSTILE = "<b>x</b>/#?%"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def link(copy):
    with running_ui("--state-dir", copy) as (_, printed):
        yield printed


def test_a_gap_breaks_the_line_and_is_shaded(browser, link):
    with tab(browser) as page:
        page.goto(link + "#/pod/node/shop/web-0000?from=2025-06-16T00:00:00Z&to=2025-06-16T00:08:00Z")
        chart = settled(page).locator(".chart").first
        assert "secret" not in page.url
        assert chart.locator("path.first").get_attribute("d").count("M") == 2
        gap = chart.locator(".gap")
        assert [round(float(gap.get_attribute(name)[:-1])) for name in ("x", "width")] == [25, 51]
        expect(chart.locator("figcaption")).to_contain_text("request 200m")
        expect(section(page, "Events")).to_contain_text("killed <img src=x onerror=alert(1)>\\u202e")


def test_a_pods_own_absence_is_a_gap_and_shared_storage_is_drawn_once(browser, link):
    def without_a_minute(route):
        history = route.fetch().json()
        route.fulfill(json=history | {"points": history["points"][:5] + history["points"][17:]})

    def with_a_shared_volume(route):
        disk = route.fetch().json()
        first, second, third = ({**each, "usedBytes": 1000} for each in disk["owners"][:3])
        route.fulfill(
            json=disk | {"owners": [first, second | {"shareRatio": 0.5}, third | {"shareRatio": 0.5}]}
        )

    with tab(browser) as page:
        page.route("**/data/history?*", without_a_minute)
        page.route("**/data/disk?*", with_a_shared_volume)
        page.goto(link)
        assert settled(page).locator(".chart path.first").first.get_attribute("d").count("M") == 3
        areas = [
            box["width"] * box["height"]
            for box in (each.bounding_box() for each in page.locator(".treemap rect").all())
        ]
        assert areas[0] == pytest.approx(areas[1] + areas[2], rel=0.05)


def test_the_keyboard_picks_a_moment_zooms_and_sorts(browser, link):
    with tab(browser, timezone_id="Asia/Tokyo") as page:
        page.goto(link)
        expect(section(settled(page), "Pods")).to_contain_text("2 pods at 2025-06-16 09:07:59")
        page.locator(".plot").first.focus()
        for key in ("Home", "ArrowRight", "Enter"):
            page.keyboard.press(key)
        expect(section(page, "Pods")).to_contain_text("3 pods at 2025-06-16 09:00:09")
        page.keyboard.press("+")
        page.wait_for_url(lambda url: "from=2025-06-15T23:47:59Z&to=2025-06-16T00:07:59Z" in url)
        section(page, "Pods").get_by_role("button", name="Pod", exact=True).press("Enter")
        expect(page.locator("table.pods tbody a")).to_have_text([f"shop/web-000{n}" for n in range(3)])


def test_a_narrow_dark_window_does_not_scroll_sideways(browser, link):
    with tab(browser, viewport={"width": 360, "height": 700}, color_scheme="dark") as page:
        for address in ("#/cluster", "#/node/node", "#/pod/node/shop/web-0002"):
            page.goto(link + address)
            assert settled(page).evaluate("() => document.documentElement.scrollWidth") == 360
            expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 24)")


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("#/nowhere", "there is no page nowhere"),
        ("#/node/node?from=noon", "from=noon is no time"),
        ("#/node/%E0", "This address is wrong"),
        ("#/node/other", "there is no node other here"),
        ("#/node/node?from=2025-06-01T00:00:00Z&to=2025-06-02T00:00:00Z", "2025-06-16T00:00:04Z"),
        ("#/cost", "only a running agent can give"),
    ],
)
def test_a_page_that_has_nothing_to_show_says_why(browser, link, address, words):
    with tab(browser, expected_errors=("status of 404", "status of 502")) as page:
        page.goto(link + address)
        expect(page.locator("main")).to_contain_text(words)


def test_a_refresh_keeps_the_place_and_a_failed_one_says_so(browser, cluster):
    for number in range(60):
        cluster.add_node(f"node-{number}", made_up_agent(f"node-{number}", pod=HOSTILE))
    with (
        running_ui("--kubeconfig", cluster.kubeconfig) as (process, printed),
        tab(browser, expected_errors=("ERR_CONNECTION_REFUSED",)) as page,
    ):
        page.clock.install()
        page.goto(printed)
        assert settled(page).locator("main b").count() == 0
        expect(page.locator("table.events")).to_contain_text(f"shop/{HOSTILE} app")
        page.locator("table.nodes").get_by_role("button", name="Memory").click()
        chosen = page.locator("table.nodes").get_by_role("link", name="node-40")
        chosen.focus()
        chosen.select_text()
        place = "() => [getSelection().toString(), document.activeElement.textContent, scrollY > 300]"
        assert page.evaluate(place) == ["node-40", "node-40", True]

        cluster.agents["agent-node-7"] = lambda request: status(503, "connection refused")
        page.clock.fast_forward(11_000)
        expect(section(page, "Needs attention").get_by_role("alert")).to_contain_text("node-7")
        assert page.evaluate(place) == ["node-40", "node-40", True]
        expect(page.locator("table.nodes [aria-sort=descending]")).to_have_text("Memory")

        process.terminate()
        process.wait()
        page.clock.fast_forward(11_000)
        expect(page.get_by_role("alert").first).to_contain_text("The figures below are old")
