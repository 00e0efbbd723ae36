"""HTTP requests with retries, redirects and credentials that are bound to an origin."""

import io
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from typing import IO, Any
from urllib.parse import unquote_to_bytes, urljoin, urlsplit

import requests
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth
from requests.utils import default_user_agent, get_netrc_auth
from urllib3.util import parse_url

from ...core import limits, thread_pools
from ...errors import StoreError
from .network import NetworkConfig

_MAX_REDIRECTS = 5
_MAX_RETRY_AFTER_SECONDS = 60
_RETRYABLE_STATUSES = {408, 429, 500, 502, 503, 504}
_DEFAULT_PORTS = {"http": 80, "https": 443}
_REMEDIES: Mapping[int, str] = {
    HTTPStatus.UNAUTHORIZED: (
        "; it needs a valid user name and password, which a .blend file never holds: open or "
        "relink the store as https://USER:PASSWORD@HOST/PATH, or list the host in ~/.netrc"
    ),
    HTTPStatus.FORBIDDEN: "; the address is wrong or private, or its signature has expired",
}

type Origin = tuple[str, str, int]
type Validators = dict[str, str]
"""The response headers that identify one version of a file; empty if none do."""


class HttpStatusError(StoreError):
    """The server answered with a status that the request cannot use."""

    def __init__(self, description: str, status: int) -> None:
        remedy = _REMEDIES.get(status, "")
        super().__init__(f"cannot fetch {description}: the server answered {status}{remedy}")


def get_validators(response: requests.Response) -> Validators:
    headers = response.headers
    if "Last-Modified" in headers and headers["Last-Modified"] == headers.get("Date"):
        return {}  # it may change again within this second; many ETags are timestamps too
    if "ETag" in headers:
        return {"ETag": headers["ETag"]}
    if "Last-Modified" not in headers:
        return {}
    is_whole = response.status_code == HTTPStatus.OK
    names = ("Last-Modified", "Content-Length") if is_whole else ("Last-Modified",)
    return {name: headers[name] for name in names if name in headers}


def parse_date(headers: Mapping[str, str], name: str) -> float | None:
    """Return a header's date in seconds since the epoch; None if it is absent or invalid."""
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get(name, "")):
            return mktime_tz(date)
    return None


def get_server_time(headers: Mapping[str, str]) -> float | None:
    """Return the time of a response by the server's clock, even if a proxy has cached it."""
    date, age = parse_date(headers, "Date"), headers.get("Age", "")
    return date and date + (int(age[:9]) if age.isdecimal() else 0)


def build_range_headers(start: int, stop: int | None) -> dict[str, str]:
    """Return the headers that request bytes from `start`, which counts from the end if negative."""
    range_spec = start if stop is None else f"{start}-{stop - 1}"
    return {"Range": f"bytes={range_spec}", "Accept-Encoding": "identity"}


def copy_body(
    response: requests.Response,
    out: IO[bytes],
    max_bytes: int,
    description: str,
    report_progress: Callable[[int], None] = lambda _: None,
) -> None:
    """Replace the content of `out` with a response's body of at most `max_bytes`."""
    out.seek(0)
    out.truncate()
    for block in response.iter_content(2**18):
        limits.check_limit(out.tell() + len(block), max_bytes, "bytes", description)
        out.write(block)
        report_progress(out.tell())


def read_body(response: requests.Response, max_bytes: int, description: str) -> bytes:
    copy_body(response, body := io.BytesIO(), max_bytes, description)
    return body.getvalue()


def check_link_target(url: str, target: str) -> None:
    """Raise StoreError unless a redirect or a viewer link may lead from `url` to `target`."""
    scheme = urlsplit(target).scheme
    if scheme not in _DEFAULT_PORTS:
        raise StoreError("the link leads to an address that is neither HTTP nor HTTPS")
    if scheme == "http" and urlsplit(url).scheme == "https":
        raise StoreError(
            "the link leads from HTTPS to unencrypted HTTP; if that is intended, open the final "
            "http:// address itself"
        )


def _get_origin(url: str) -> Origin:
    # The parser that opens the connection: `urlsplit` finds another host in some malformed URLs.
    parts = parse_url(url)
    scheme = parts.scheme or ""
    return scheme, parts.host or "", parts.port or _DEFAULT_PORTS.get(scheme, 0)


class HttpClient:
    """A thread-safe pool of connections. Only origins passed to `authorize` get credentials."""

    def __init__(self, network: NetworkConfig) -> None:
        self.network = network
        self._credentials: dict[Origin, HTTPBasicAuth] = {}
        self._settings: dict[Origin, Any] = {}
        """Proxies and certificates. Reading them from the environment is slow."""
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"luxar-blender {default_user_agent()}"
        for scheme in _DEFAULT_PORTS:
            adapter = HTTPAdapter(pool_maxsize=4 * thread_pools.FETCH_THREAD_COUNT)
            self._session.mount(f"{scheme}://", adapter)
        weakref.finalize(self, self._session.close)

    def authorize(self, url: str, *, use_netrc: bool = True) -> str:
        """Use the credentials in `url` or in ~/.netrc for its origin; return `url` without them."""
        parts = urlsplit(url)
        _ = parts.port  # raises ValueError if an unescaped password has ended the host early
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
        origin = scheme, host, _ = _get_origin(url)
        if parts.username is not None:
            user, password = map(unquote_to_bytes, (parts.username, parts.password or ""))
            self._credentials[origin] = HTTPBasicAuth(user, password)
        elif use_netrc and (entry := get_netrc_auth(url)):
            self._credentials.setdefault(origin, HTTPBasicAuth(*entry))
        if scheme == "http" and origin in self._credentials:  # for a redirect to HTTPS
            self._credentials.setdefault(("https", host, 443), self._credentials[origin])
        return url

    def fetch[T](
        self,
        url: str,
        description: str,
        read_response: Callable[[requests.Response], T],
        headers: Mapping[str, str] | None = None,
        *,
        method: str = "GET",
        should_follow: Callable[[str, str], bool] = lambda _url, _target: True,
    ) -> T:
        """Return the result of `read_response`. Both it and the request may be retried.

        If `should_follow` rejects a redirect, that is the response, and its `url` is the target.
        """
        retry_after = 0
        for attempt in range(self.network.retries + 1):
            time.sleep(attempt and max(self.network.backoff * 2 ** (attempt - 1), retry_after))
            try:
                with self._send_request(method, url, headers or {}, should_follow) as response:
                    if response.status_code not in _RETRYABLE_STATUSES:
                        return read_response(response)
                    if attempt == self.network.retries:
                        raise HttpStatusError(description, response.status_code)
                    if (delay := response.headers.get("Retry-After", "")).isdecimal():
                        retry_after = min(int(delay[:9]), _MAX_RETRY_AFTER_SECONDS)
            except requests.Timeout:
                cause = f"no answer in {self.network.timeout:g} s"
            except requests.exceptions.SSLError:
                cause = "the secure connection failed; is the server's certificate valid?"
            except (requests.RequestException, ValueError) as error:
                cause = f"the connection failed ({type(error).__name__})"
        raise StoreError(f"cannot fetch {description}: {cause}")

    def _send_request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        should_follow: Callable[[str, str], bool],
    ) -> requests.Response:
        session = self._session
        for _ in range(_MAX_REDIRECTS):
            if not self.network.allowed():
                raise StoreError("online access is off; allow it in Blender's System preferences")
            if (origin := _get_origin(url)) not in self._settings:
                self._settings[origin] = session.merge_environment_settings(
                    url, {}, stream=True, verify=None, cert=None
                )
            # Without an `auth`, requests would send the default entry of ~/.netrc to any host.
            auth = self._credentials.get(origin, lambda request: request)
            response = session.send(
                session.prepare_request(requests.Request(method, url, headers, auth=auth)),
                timeout=self.network.timeout,
                allow_redirects=False,
                **self._settings[origin],
            )
            if not (location := session.get_redirect_target(response)):
                return response
            response.close()
            check_link_target(url, target := urljoin(url, location))
            if not should_follow(url, target):
                response.url = target
                return response
            url = target
        raise StoreError("the server redirects in a loop")
