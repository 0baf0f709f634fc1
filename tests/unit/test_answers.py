"""What we read from the head and first bytes of an answer. The challenge pages are model-written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from disthealth_core.http.answer import charset_of, link_of
from disthealth_core.http.credentials import Credentials, without_mail_addresses
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.framing import mended
from disthealth_core.http.requestable import redirected, requestable
from disthealth_core.http.robots import rules_in
from disthealth_core.http.walls import says_not_ready, wall_in_headers, wall_in_page
from disthealth_core.secrets import masked, split_secrets

REFUSAL = "<h1>403 Forbidden</h1>"
ARTICLE = "<p>How such walls work, and what they cost those who reuse data.</p>" * 80


@pytest.mark.parametrize(
    ("page", "wall"),
    [
        ("<title>Un instant…</title><script>window._cf_chl_opt = {}</script>", "Cloudflare"),
        ("<script src='/cdn-cgi/challenge-platform/h/b/orchestrate/chl_page/v1'></script>", "Cloudflare"),
        ('<script id="anubis_challenge" type="application/json">{}</script>', "Anubis"),
        ("<script>window.gokuProps = {}</script><div id='challenge-container'></div>", "AWS WAF"),
        ("<script src='https://a.token.awswaf.com/b/challenge.js'></script><noscript>Enable it</noscript>", "AWS WAF"),
        ("<iframe src='/_Incapsula_Resource?a=1'>Request unsuccessful. Incapsula incident ID: 1</iframe>", "Imperva"),
        ("<head><script src='/_Incapsula_Resource?SWJIYLWA=1'></script></head><body></body>", "Imperva"),
        ("<p>Please enable JS</p><script src='https://ct.captcha-delivery.com/c.js'></script>", "DataDome"),
        (f"{REFUSAL}<script src='/cdn-cgi/challenge-platform/scripts/jsd/main.js'></script>", None),
        ("<title>Attention Required! | Cloudflare</title><h1>Sorry, you have been blocked</h1>", "Cloudflare"),
        ("<title>example.org | 522: Connection timed out</title>Cloudflare Ray ID: 1", None),
        ("The requested URL was rejected. Please consult with your administrator.<br>Your support ID is: 1", "F5"),
        ("<title>Request Rejected</title>Uw verzoek is geweigerd. Support ID: 1", "F5"),
        ('<script>window["bobcmn"] = "1011";</script>', "F5"),
        ('<script>window["bobcmn"] = "1011";</script><h1>Our datasets</h1>', None),
        ("<title>Request rejected</title>Ask the archive for access.", None),
        ("<H1>Access Denied</H1>You don't have permission.<P>Reference&#32;&#35;18&#46;5a1c&#46;17", "Akamai"),
        ("<H1>Access Denied</H1>Log in first.", None),
        ('<script>xhr.open("POST", "/_sec/verify?provider=interstitial")</script>', "Akamai"),
        ("<title>Sucuri WebSite Firewall - Access Denied</title>", "Sucuri"),
        ("<H1>Service Unavailable - DNS failure</H1>Reference&#32;&#35;11&#46;5a1c&#46;17", None),
        (f"{REFUSAL}<script src='/_Incapsula_Resource?SWJIYLWA=1'></script>", None),
        (f"{REFUSAL}<script src='https://js.datadome.co/tags.js'></script>", None),
        (f"{REFUSAL}<script src='https://a.token.awswaf.com/b/challenge.js'></script>", None),
        (f"{ARTICLE}<code>_cf_chl_opt</code>", None),
    ],
)
def test_only_a_challenge_is_a_wall(page, wall):
    assert wall_in_page(f"<!doctype html><html>{page}</html>".encode()) == wall


@pytest.mark.parametrize(
    ("headers", "wall"),
    [
        ({"cf-mitigated": "challenge"}, "Cloudflare"),
        ({"x-amzn-waf-action": "captcha"}, "AWS WAF"),
        ({"x-datadome": "protected", "x-dd-b": "1"}, "DataDome"),
        ({"server": "cloudflare", "cf-ray": "1", "x-datadome": "protected", "x-iinfo": "1"}, None),
    ],
)
def test_standing_behind_a_service_is_not_a_wall(headers, wall):
    assert wall_in_headers(headers) == wall


@pytest.mark.parametrize(
    ("body", "is_wait"),
    [
        ('{"status": "processing", "processingTime": "2 seconds", "generating": {"csv": "10%"}}', True),
        ('{"message": "Up to date download file is being generated.", "status": "Pending", "created": "2026"}', True),
        ('{"status": "ExportingData", "recordCount": 0}', True),
        ('{"status": "InProgress", "progressInPercent": 40}', True),
        ('{"bag_status": "Not ready", "task_id": "7"}', True),
        ('{"state": "queued", "detail": "Try again in a minute"}', True),
        ('{"warning": {"status": 413, "label": "ASYNCHRONOUS_RESPONSE. Please try again later."}}', True),
        ("<e:Envelope><e:Body><n:syncResponse><queued><id>7</id></queued></n:syncResponse></e:Body>", True),
        ("<html><body>Please wait while we prepare your download.</body></html>", True),
        ("Your export is being prepared.\n", True),
        ("<html><body><p>The file is still being generated.</p></body></html>", True),
        ('{"status": "processing", "permits": [{"id": 1}]}', False),
        ('{"id": 7, "status": "pending", "message": "The permit is being processed"}', False),
        ('{"status": "error", "message": "The file is not ready. Try again."}', False),
        ('[{"status": "Pending", "message": "The file is being generated"}]', False),
        ("id,note\n1,The file is being generated\n", False),
        ("{not JSON", False),
    ],
)
def test_only_a_note_about_the_file_itself_is_a_wait(body, is_wait):
    assert says_not_ready(body.encode()) == is_wait


@pytest.mark.parametrize(
    ("link", "found"),
    [
        ('<?page=2>; rel="next"', "http://h/a?page=2"),
        ("</1>; rel=prev, </b,c>; REL=Next", "http://h/b,c"),
        ('</1>; title="x, <y>; rel=next"; rel=prev, </2>; rel="last next"', "http://h/2"),
        ('</1>; rel="next-archive"', None),
        ("<http://[>; rel=next", None),
    ],
)
def test_a_link_is_found_by_its_relation(link, found):
    assert link_of({"link": link}, "http://h/a", "next") == found


@pytest.mark.parametrize(("value", "charset"), [('a/b; Charset="ISO-8859-1"', "iso-8859-1"), ("a/b;x=y", None)])
def test_the_charset_is_read(value, charset):
    assert charset_of({"content-type": value}) == charset


@pytest.mark.parametrize(
    ("text", "closed", "delay_s"),
    [
        ("User-agent: *\nDisallow: /\nCrawl-delay: 9\n# disthealth", "", 0),
        ("User-agent: dist\nUser-agent: disthealthy\nDisallow: /", "", 0),
        ("\ufeffuser-agent: DistHealth/1.1 # us\rDisallow: /a\rCrawl-delay: 1.5", "a", 1.5),
        ("User-agent: *\nDisallow: /a\n\nUser-agent: x\nUser-agent: disthealth\nDisallow: /\nAllow: /a", "b", 0),
        ("User-agent: disthealth\nDisallow: /a\nUser-agent: *\nDisallow: /b\nCrawl-delay: 3", "a", 0),
        ("User-agent: disthealth\nCrawl-delay: 1e99", "", 3600),
        ("User-agent: disthealth\nCrawl-delay: nan", "", 0),
    ],
)
def test_only_a_group_that_names_us_is_obeyed(text, closed, delay_s):
    rules = rules_in(text.encode())
    assert ("".join(path for path in "ab" if not rules.allows(f"http://h/{path}")), rules.delay_s) == (closed, delay_s)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("http://h/?id=7&api_key=abc&x=1", "http://h/?id=7&api_key=***&x=1"),
        ("http://h/a;jsessionid=abc?X-Amz-Signature=abc", "http://h/a;jsessionid=***"),
        ("http://h/in?next=%2Fa%3Ftoken%3Dabc", "http://h/in?next=%2Fa%3Ftoken%3D***"),
        (
            "http://h/?apikey[0]=a&nextcloud_token=b&next_token=c",
            "http://h/?apikey[0]=***&nextcloud_token=***&next_token=c",
        ),
        ("http://h/?keyword=mills&author=x", "http://h/?keyword=mills&author=x"),
    ],
)
def test_keys_in_a_url_are_hidden(url, shown):
    assert masked(url) == shown


@pytest.mark.parametrize(
    ("url", "name", "secrets"),
    [
        ("http://h/c.ttl;jsessionid=abc?page=2", "http://h/c.ttl?page=2", ["jsessionid=abc"]),
        ("http://h/c?a=1;key=abc;b=2&token=d;e", "http://h/c?a=1;b=2", ["token=d;e", "key=abc"]),
        ("http://h/c;v=2?fields=a;b", "http://h/c;v=2?fields=a;b", []),
    ],
)
def test_a_sources_name_has_no_key_after_a_semicolon(url, name, secrets):
    assert split_secrets(url) == (name, secrets)


@given(st.lists(st.sampled_from([b"Content-Length: 5", b"content-length : 5, 5", b"A b: c", b"none", b"A: b", b" c"])))
def test_a_mended_head_is_sound_and_keeps_its_length(lines):
    head, is_framed = mended(b"\r\n".join([b"HTTP/1.1 200 OK", b"Server: s", *lines, b"", b""]))
    assert is_framed == any(b"ength" in line for line in lines)
    assert (b"A b" in head, b"none" in head, head.count(b"\r\n\r\n")) == (False, False, 1)


@given(st.text("ab./%2?=&~ é[", max_size=10), st.sampled_from(["h", "h:80", "h:8080", "h:99999", "a..b", "xn--"]))
def test_the_short_cut_for_plain_urls_changes_no_request(path, host):
    def sent(url):
        try:
            target = requestable(url)
        except RequestFailedError:
            return None
        return target.raw_host, target.port, target.raw_path_qs

    url = f"http://{host}/{path}"
    # A fragment is never sent, and takes the URL off the short cut.
    assert sent(url) == sent(f"{url}#")


@pytest.mark.parametrize(
    ("location", "wanted"),
    [
        ("../c//d?x=%2F%7e", "http://h/a/c//d?x=%2F%7e"),
        ("?page=2", "http://h/a/b%20b/f?page=2"),
        ("//Other:8080/x/../y#z", "http://other:8080/y"),
        (" /caf\xc3\xa9 1.csv ", "http://h/caf%C3%A9%201.csv"),
        ("HTTPS://me:secret@h/a;v=1", "https://h/a;v=1"),
        ("http://[", "http-error"),
        ("http://h:99999/", "http-error"),
        ("mailto:a@b", "http-error"),
        ("ftp://h/a", "not-checked"),
    ],
)
def test_a_location_is_resolved_without_being_respelt(location, wanted):
    try:
        found = str(redirected(requestable("http://h/a/b%20b/f?q=1"), 302, location)[0])
    except RequestFailedError as failure:
        found = failure.outcome
    assert found == wanted


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Write to ann.o'neil+data@city.example.", "Write to ***@***."),
        ('<a href="mailto:josé@städte.example">', '<a href="mailto:***@***">'),
        ("7,ann@gov.md;bo@b.org/cy@c.org", "7,***@***;***@***/***@***"),
        ("https://h/leave?who=ann%40city.example&x=1", "https://h/leave?who=***@***&x=1"),
        (r'{"error": "Ask ann\u0040city.example"}', '{"error": "Ask ***@***"}'),
        ("ann&#64;city.example", "***@***"),
        ("It reads: 1,ann@cit…", "It reads: 1,***@***"),
        *((text, text) for text in ("https://h/img/logo@2x.png", "logo@2x.png", "app@2.js", "icon@dark.svg")),
        *((text, text) for text in ("https://h/ann@city.example/a", "lib@1.2.3", '"Map"@en-GB.', '{"@id": "a.b"}')),
    ],
)
def test_mail_addresses_are_hidden_and_file_names_are_not(text, shown):
    assert without_mail_addresses(text) == shown


@pytest.mark.parametrize(
    ("text", "shown"), [("Bad key hunter2-lo…", "Bad key ***…"), ("…r2-long is bad", "…*** is bad")]
)
def test_a_key_that_a_quotation_cuts_in_two_is_hidden(text, shown):
    assert Credentials(requestable("http://h/?api_key=hunter2-long")).hidden_in(text) == shown
