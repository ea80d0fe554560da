from types import SimpleNamespace

import pytest
from multidict import CIMultiDict
from yarl import URL

from muster.api.streams import headers
from muster.api.streams.tools import Addresses, Tool
from muster.api.web import Caller


@pytest.mark.parametrize(
    ("terms", "admitted"),
    [
        ({}, True),
        ({"authorized_users": ["Ada@example.com"]}, True),
        ({"authorized_users": ["other@example.com"]}, False),
        ({"authorized_groups": ["vision"]}, True),
        ({"authorized_groups": ["speech"]}, False),
        ({"authorization_type": "authorizedUsers"}, False),
    ],
)
def test_a_tool_admits_those_it_names(terms, admitted):
    assert Tool(container=80, **terms).admits(Caller("ada@example.com", "user", groups=("vision",))) is admitted


def test_a_wildcard_gives_each_tool_its_own_host_and_the_same_path():
    addresses = Addresses("https://*.tools.example.com")
    tools = [("uid-1", 0, 8888), ("uid-1", 1, 6006), ("uid-2", 0, 8888)]
    urls = [URL(addresses.url(SimpleNamespace(id=uid, name="nb"), "a", index, port)) for uid, index, port in tools]
    assert len({url.host for url in urls}) == 3
    assert {(url.host.partition(".")[2], url.path) for url in urls} == {("tools.example.com", "/a/nb/")}


@pytest.mark.parametrize("cookie", ["muster-tool=x", " __Host-Muster=x", "=muster-tool=x", "muster-tool"])
def test_a_tool_sets_no_cookie_of_ours(cookie):
    assert not headers.outward(CIMultiDict({"Set-Cookie": cookie, "Service-Worker-Allowed": "/"}), "/a/nb/")


def test_a_tools_cookie_stays_on_its_host_and_path():
    sent = CIMultiDict({"Set-Cookie": "a=b; domain =example.com; HttpOnly; path=/a/nb2/"})
    assert headers.outward(sent, "/a/nb/")["Set-Cookie"] == "a=b; HttpOnly; Path=/a/nb/"
