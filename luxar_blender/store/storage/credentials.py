"""The secrets of URLs, held only in process memory and separately from the URLs.

A secret is a user name, a password, or any query parameter that is not known to be public.
"""

import hashlib
import os
import re
from functools import cache
from urllib.parse import parse_qs

URLS_VARIABLE = "LUXAR_URLS"
"""An environment variable with complete URLs, separated by whitespace."""

# A scheme of one letter is a Windows drive.
_URL = re.compile(
    r"(?P<scheme>\s*[a-z][a-z0-9+.-]+://)(?:[^/?#]*@)?(?P<address>[^?#]*)(?:\?(?P<query>[^#]*))?",
    re.IGNORECASE,
)
_PUBLIC_PARAMETER = re.compile(
    r"(?:alt|dl|download|export|file|filename|format|generation|id|name|path|preview|raw|redacted"
    r"|ref|rev|revision|src|utm_\w+|v|version|versionid)(?:=(?!.*(?:[?@;]|%3F|%40)).*)?"
    r"|\w+=(?:\d{1,3}|true|false)|",
    re.IGNORECASE,
)
_REDACTED_SUFFIX = re.compile(r"[?&]redacted=[0-9a-f]{16}$")

_urls_with_credentials: dict[str, str] = {}


def get_source_parameter(url: str) -> str:
    """Return the `src` parameter of a viewer link, or an empty string."""
    match = _URL.match(url)
    return parse_qs(match["query"] or "").get("src", [""])[0].strip() if match else ""


def unwrap_viewer_link(url: str) -> str:
    """Return the absolute URL in a viewer link's `src`, and any other location as it is."""
    while _URL.match(source := get_source_parameter(url)):
        url = source
    return url


def strip_credentials(location: str) -> str:
    """Return the form of a URL that may be saved or shown, and any other location as it is.

    A digest replaces the secret query parameters, since they may also select the file.
    """
    if not (match := _URL.match(unwrap_viewer_link(location))):
        return location
    address, parameters = match["scheme"] + match["address"], (match["query"] or "").split("&")
    public = [parameter for parameter in parameters if _PUBLIC_PARAMETER.fullmatch(parameter)]
    if public != parameters:
        public.append(f"redacted={_compute_query_digest(address, match['query'])}")
    query = "&".join(filter(None, public))
    return f"{address}?{query}" if query else address


def is_redacted(url: str) -> bool:
    """Return whether `strip_credentials` has removed parameters from `url`."""
    return bool(_REDACTED_SUFFIX.search(url))


@cache
def _compute_query_digest(address: str, query: str) -> str:
    """The hash is salted and slow, since a query may hold a short password."""
    secret, salt = query.encode(errors="replace"), address.encode(errors="replace")
    return hashlib.pbkdf2_hmac("sha256", secret, salt, 50_000, 8).hex()


def remember_credentials(location: str, replace: bool = True) -> str:
    """Keep a URL's credentials for `restore_credentials`, and return the URL without them."""
    stripped = strip_credentials(location)
    if stripped != location and (replace or stripped not in _urls_with_credentials):
        _urls_with_credentials[stripped] = location
    return stripped


def restore_credentials(location: str) -> str:
    """Return a location with the credentials last remembered for it, or in `URLS_VARIABLE`."""
    listed = {strip_credentials(url): url for url in os.environ.get(URLS_VARIABLE, "").split()}
    return (listed | _urls_with_credentials).get(location, location)
