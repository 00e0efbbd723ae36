"""Resolves a published link to the file or directory behind it, whatever its format."""

import json
import re
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

import requests

from ...errors import StoreError
from .credentials import (
    URLS_VARIABLE,
    get_source_parameter,
    is_redacted,
    strip_credentials,
    unwrap_viewer_link,
)
from .disk_cache import DiskCache
from .http_client import (
    HttpClient,
    HttpStatusError,
    Validators,
    build_range_headers,
    check_link_target,
    get_validators,
)
from .locations import ROOT_FILES
from .network import NetworkConfig

_HEAD_BYTES = 512
_MAX_VIEWER_LINKS = 5
_CACHE_KEY = "file info"


class FileInfo(NamedTuple):
    """What a request for the start of a file reveals."""

    head: bytes
    """Its first bytes, by which to recognize the format."""
    size: int | None
    """None if the server does not support byte ranges."""
    validators: Validators


@dataclass(frozen=True)
class Link:
    """A resolved link. Its URLs have no password, but may have secret query parameters."""

    client: HttpClient
    url: str
    """The address before any redirects, since their targets may expire."""
    final_url: str
    file_info: FileInfo | None
    """None if the address is no file: a directory, a web page, or a failed request."""
    cache: DiskCache | None

    @property
    def name(self) -> str:
        """The address for messages."""
        return _get_name(self.url)

    @property
    def is_moved(self) -> bool:
        """Whether it redirects elsewhere, rather than only to a trailing slash."""
        return _get_name(self.final_url) != self.name


def resolve_link(url: str, network: NetworkConfig) -> Link:
    """Follow redirects and the `src` of viewer links. A viewer's own page is rarely fetched."""
    client, name, is_redirected = HttpClient(network), "", False
    try:
        for _ in range(_MAX_VIEWER_LINKS):
            # The default entry of ~/.netrc must not reach a host that a server has chosen.
            url = client.authorize(url, use_netrc=not is_redirected)
            name = _get_name(url)
            source = get_source_parameter(url)
            if unwrap_viewer_link(url) == url:
                link = _probe_url(client, url)
                url, is_redirected = link.final_url, True
                source = get_source_parameter(url)
                # A file may have a tracking parameter of the same name.
                if link.file_info or not re.search(r"[./]", source):
                    return link
            check_link_target(url, target := urljoin(url, source))
            url = target
        raise StoreError("the viewer links form a loop")
    except StoreError as error:
        raise StoreError(f"{name}: {error}") from error
    except ValueError:  # its message may quote a part of the password
        raise StoreError(
            "not a valid web address: check its host and port, and write any of / ? # [ ] in a "
            "password as %2F %3F %23 %5B %5D"
        ) from None


def parse_content_range(response: requests.Response) -> tuple[int, int] | None:
    """Return the offset of a partial response and the size of its file."""
    header = response.headers.get("Content-Range", "")
    match = re.fullmatch(r"bytes (\d{1,18})-\d+/(\d{1,18})", header)
    is_partial = response.status_code == HTTPStatus.PARTIAL_CONTENT
    return (int(match[1]), int(match[2])) if match and is_partial else None


def is_web_page(head: bytes) -> bool:
    """Test the content: some servers declare every file without a known suffix as HTML."""
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|!--)", head, re.IGNORECASE))


def _get_name(url: str) -> str:
    return urlsplit(url)._replace(query="").geturl().rstrip("/")


def _should_follow_redirect(url: str, target: str) -> bool:
    """Stop before a viewer's page, and before the listing of a directory."""
    return unwrap_viewer_link(target) == target and not _is_directory_redirect(url, target)


def _is_directory_redirect(url: str, target: str) -> bool:
    return target.partition("?")[0] == f"{url.partition('?')[0]}/"


def _probe_url(client: HttpClient, url: str) -> Link:
    if is_redacted(url):
        raise StoreError(
            "its query may hold a token, which a .blend file never does: relink the store with "
            f"its complete URL, or list that in the environment variable {URLS_VARIABLE}"
        )
    if urlsplit(url).path.rpartition("/")[2] in ROOT_FILES:
        return Link(client, url, url, None, None)
    network, identity = client.network, strip_credentials(url)
    cache = DiskCache(network.cache, identity, network.cache_bytes) if network.cache else None
    headers, cached = build_range_headers(0, _HEAD_BYTES), None
    if cache and (entry := cache.get(_CACHE_KEY)):
        head, size, validators = json.loads(entry)
        cached = FileInfo(bytes.fromhex(head), size, validators)
        headers["If-None-Match"] = validators["ETag"]
    try:
        final_url, info = client.fetch(
            url,
            "it",
            partial(_read_probe, cached),
            headers,
            should_follow=_should_follow_redirect,
        )
    except HttpStatusError:  # a server may fail for a directory and still serve its files
        final_url, info = url, None
    if cache and info and info != cached and "ETag" in info.validators:
        cache.put(_CACHE_KEY, json.dumps([info.head.hex(), *info[1:]]).encode())
    return Link(client, url, final_url, info, cache)


def _read_probe(
    cached: FileInfo | None, response: requests.Response
) -> tuple[str, FileInfo | None]:
    if response.status_code == HTTPStatus.NOT_MODIFIED:
        _ = response.content  # returns the connection to the pool
        return response.url, cached
    head = b""
    for block in response.iter_content(2 * _HEAD_BYTES):
        if len(head := head + block) > _HEAD_BYTES:  # the server has ignored the range
            break
    if response.status_code not in (200, 206) or not head or is_web_page(head):
        return response.url, None
    content_range = parse_content_range(response)
    size = content_range[1] if content_range else None
    return response.url, FileInfo(head[:_HEAD_BYTES], size, get_validators(response))
