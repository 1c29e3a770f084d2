import re

import pytest

from haizea_rm.daemon.http.page_refresh import REST, PageRefresh
from tests.support.site import at
from tests.support.visitor import Visitor, Web


def pieces(page, lease_id):
    """For each of its bars in a day's view: what it does, from which hour, to which."""
    return [
        [
            (kind, round(float(x) * 0.24), round((float(x) + float(width)) * 0.24))
            for kind, x, width in re.findall(r'class="(\w+)" x="([\d.]+)%" y="\d+" width="([\d.]+)%"', bar)
        ]
        for bar in re.findall(rf'href="/leases/{lease_id}" class="bar.*?</a>', page.html, re.DOTALL)
    ]


def free(page):
    return re.findall(r'y="15" text-anchor="middle">([^<]*)<', page.html)


def test_an_empty_site_says_what_to_do_first(site, anyone):
    assert "Nothing is booked yet" in anyone.get("/").text
    site.book("10:00", name="class")
    site.book("+90d", name="exam")
    text = anyone.get("/").text
    assert ("Nothing is booked" in text, "class" in text, "exam" in text) == (False, True, True)


def test_preempted_work_is_one_bar_before_and_after_it_finishes(site, anyone):
    work = site.book("best_effort", "4h")
    promise = site.book("11:00", "2h", numnodes=2)
    site.run_until("12:00")
    page = anyone.get("/?view=day")
    assert pieces(page, work) == [[("finished", 9, 11), ("suspended", 11, 13), ("queued", 13, 15)]]
    assert pieces(page, promise) == [[("running", 11, 13)]] * 2
    assert "Mon 1 Mar 2027, 13:01" in anyone.get("/queue").text
    site.run_until("16:00")
    site.restart()
    page = Visitor(Web(site)).get("/?view=day")
    assert pieces(page, work) == [[("finished", 9, 11), ("suspended", 11, 13), ("finished", 13, 15)]]


def test_free_cores_leave_out_promises_maintenance_and_hosts_that_are_down(site, anyone):
    site.book("best_effort", "20h")
    site.book("12:00", "2h")
    site.book("15:00", "1h", numnodes=2)
    site.rpc.create_maintenance({"hosts": "h2", "start": at("18:00"), "duration": "2h"})
    assert free(anyone.get("/?view=day")) == [""] * 4 + ["2", "2", "1", "0\N{EN DASH}2", "2", "1", "2", "2"]
    site.rpc.set_host_state("h1", "down", "no power")
    page = anyone.get("/?view=day&owner=nobody")
    assert free(page)[4:7] == ["1", "1", "0"]
    assert "down: no power" in page.text
    assert "at risk" in anyone.get("/?state=at-risk").html.partition('id="agenda"')[2]


def test_free_cores_count_a_host_once_however_many_windows_it_is_in(site, anyone):
    site.rpc.create_maintenance({"hosts": "h1", "start": at("12:00"), "end": at("16:00")})
    site.rpc.create_maintenance({"hosts": "h1", "start": at("14:00"), "end": at("18:00")})
    assert free(anyone.get("/?view=day"))[5:10] == ["2", "1", "1", "1", "2"]


def test_a_day_with_a_clock_change_has_its_own_length(make_site):
    anyone = Visitor(Web(make_site(timezone="Europe/Madrid")))
    page = anyone.get("/?view=day&from=2027-10-31")
    begin, end = map(int, re.search(r'data-begin="(\d+)" data-end="(\d+)"', page.html).groups())
    assert (end - begin, "Europe/Madrid" in page.text) == (25 * 3600, True)
    form = anyone.get(f"/book?since={begin + 3 * 3600}&until={begin + 5 * 3600}")
    assert 'value="2027-10-31 02:00:00+01:00"' in form.html


def test_filters_and_whose_leases_stand_out(make_site):
    hosts = [
        {"name": "h1", "cpu": 4, "memory": 4096},
        {"name": "g1", "cpu": 4, "memory": 4096, "tags": ["gpu"]},
    ]
    web = Web(make_site(auth="tokens", hosts=hosts))
    ana, bob = web.signed_in("ana"), web.signed_in("bob")
    ana.post("/book", name="first", start="now", duration="1h")
    bob.post("/book", name="second", start="+2h", duration="1h", tags="GPU")
    for query, names in ("owner=Bob", ["second"]), ("tag=gpu", ["second"]), ("state=running", ["first"]):
        assert [name for name in ("first", "second") if name in ana.get(f"/?{query}").text] == names
    assert ("★ second" in ana.get("/").text, "★ second" in bob.get("/").text) == (False, True)


def test_a_large_site_is_grouped_and_counts_what_it_leaves_out(make_site):
    site = make_site(hosts=[{"name": "n[0001-1000]", "cpu": 1, "memory": 1024}])
    anyone = Visitor(Web(site))
    for _ in range(10):
        site.book("10:00", numnodes=5)
    page = anyone.get("/")
    assert len(re.findall(r"n\d+ to n\d+", page.text)) == 20
    assert "+7 more" in page.text
    assert "10 leases in this week" in page.text
    assert len(pieces(anyone.get("/?hosts=n0001..n0020"), 2)) == 5


def test_users_text_stays_text(site, anyone):
    text = "<img src=x>\"'{{ 7*7 }}"
    site.book("now", name=text)
    site.book("best_effort", name=text, numnodes=2)
    site.rpc.set_host_state("h2", "draining", text)
    pages = [anyone.get(path) for path in ("/", "/leases/1", "/queue", "/hosts", "/hosts/h2")]
    for page in *pages, anyone.post("/book", start="now", duration="1h"):
        assert (text in page.text, "<img src=x" in page.html) == (True, False)


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/?view=year", 400, "View:"),
        ("/?from=soon", 400, "From:"),
        ("/?state=x", 400, "State:"),
        ("/queue?page=0", 400, "Page:"),
        ("/?hosts=h1..h9", 404, "no host 'h9'"),
        ("/?" + "a=1&" * 200, 400, "100 fields"),
        ("/leases/7", 404, "no lease 7"),
        ("/static/../router.py", 404, "no page"),
        ("/book?since=x&until=1", 400, "Since:"),
        ("/?from=9998-12-30&view=month&tag=%ff", 200, "No host has the tag"),
    ],
)
def test_an_odd_address_is_explained(anyone, path, status, cause):
    page = anyone.get(path)
    assert (page.status, cause in page.text) == (status, True)


def test_open_pages_hear_of_a_change_and_of_nothing_else(site, anyone):
    version = anyone.get("/changes").html
    assert f'data-version="{version}"' in anyone.get("/").html
    site.wait(10)
    assert anyone.get("/changes").html == version
    site.book("10:00", name="class")
    assert anyone.get("/changes").html != version
    assert "class" in anyone.get("/", Haizea_Refresh="1").text


def test_the_daemon_rests_from_refreshing(site):
    page_refresh = PageRefresh(site.clock)

    async def refresh():
        async with page_refresh.refreshing():
            site.clock.advance(1)

    known = page_refresh.announced
    assert list(refresh().__await__()) == []
    page_refresh.host_changed(None, None)
    site.clock.advance(REST - 1)
    assert page_refresh.announced == known != page_refresh.version
    site.clock.advance(1)
    assert page_refresh.announced == page_refresh.version
