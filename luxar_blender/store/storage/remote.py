"""A store in a directory on an HTTP server.

A file is absent if the server answers 404, or 403 as a bucket that may not be listed does.
"""

import hashlib
import json
import re
import threading
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from http import HTTPStatus
from math import inf
from typing import NamedTuple, Self
from urllib.parse import quote, urlsplit

import requests

from ...core import limits
from ...core.attributes import format_value
from ...errors import StoreError
from .base import Storage
from .disk_cache import DiskCache
from .http_client import (
    HttpClient,
    HttpStatusError,
    Validators,
    build_range_headers,
    get_server_time,
    get_validators,
    parse_date,
    read_body,
)
from .links import is_web_page
from .locations import ROOT_FILES
from .modification_times import ModificationTimes

_MAX_ERROR_BYTES = 2**16
_ERROR_CODE = re.compile(rb"<Code>([^<]*)")
"""The cause in the error documents of S3 and compatible servers."""


class _Reply(NamedTuple):
    status: int
    content: bytes
    validators: Validators
    headers: Mapping[str, str]


class HttpStorage(Storage):
    """Resolves a store's keys against a base URL. Create it with `open`."""

    is_remote = True

    def __init__(self, client: HttpClient, url: str) -> None:
        parts = urlsplit(url)
        directory, _, basename = parts.path.rstrip("/").rpartition("/")
        self._base_url = parts._replace(
            netloc=parts.netloc.rpartition("@")[2],
            path=directory if basename in ROOT_FILES else f"{directory}/{basename}",
            fragment="",
        )
        # A signed query must not end up in a log.
        self.name = self._base_url._replace(query="").geturl().rstrip("/")
        self._client = client
        self._root_files: dict[str, bytes | None] = {}
        """The root metadata files up to the first that exists, which is the last item."""
        self._root_validators: Validators = {}
        self._current_entries: set[str] = set()
        """The cache entries that the server has sent or confirmed since the store was opened."""
        self._verification_lock = threading.Lock()
        self._cache: DiskCache | None = None
        self._response_count = self._verified_response_count = 0
        """Responses received, and how many are verified to come from the opened version."""
        self._is_replaced = False

    @classmethod
    def open(cls, client: HttpClient, url: str) -> Self | None:
        """Return the store in the directory at `url`, or None if it has no zarr metadata."""
        storage, is_forbidden = cls(client, url), False
        for key in ROOT_FILES:
            reply = storage._fetch(key, limits.MAX_METADATA_BYTES)
            if reply.status == HTTPStatus.OK and not is_web_page(reply.content):
                storage._set_root(key, reply)
                return storage
            storage._root_files[key] = None
            is_forbidden |= reply.status == HTTPStatus.FORBIDDEN
        if is_forbidden:
            raise HttpStatusError("it", HTTPStatus.FORBIDDEN)
        return None

    def _set_root(self, key: str, reply: _Reply) -> None:
        self._root_files[key], self._root_validators = reply.content, reply.validators
        self._verified_response_count = self._response_count
        root_time, now = parse_date(reply.headers, "Last-Modified"), get_server_time(reply.headers)
        if root_time and now:
            # Some proxies give every file the current time, which is no sign of an upload.
            self.modification_times = ModificationTimes(root_time, now if reply.validators else inf)
        if (network := self._client.network).cache:
            identity = f"{self.name} {hashlib.sha256(reply.content).hexdigest()}"
            self._cache = DiskCache(network.cache, identity, network.cache_bytes)

    def _read(self, key: str, max_bytes: int, byte_range: slice | None) -> bytes | None:
        if key in self._root_files and not byte_range:
            return self._root_files[key]
        entry = f"{key} {byte_range}"
        # Metadata may be uploaded before its chunks, so it does not prove that a copy is current.
        validators, modification_time, content = {}, None, b""
        if self._cache and (cached := self._cache.get(entry)) is not None:
            header, _, content = cached.partition(b"\n")
            validators, modification_time = json.loads(header)
            if entry in self._current_entries:
                self._record_time(key, modification_time, now=None)
                return content
        headers = build_range_headers(byte_range.start, byte_range.stop) if byte_range else {}
        max_bytes = limits.MAX_CHUNK_BYTES if byte_range else max_bytes
        try:
            reply = self._fetch(key, max_bytes, validators, headers)
        finally:  # a replaced store may also be the cause of a failure
            self._response_count += 1
        if reply.status == HTTPStatus.FORBIDDEN and not self._means_absent(reply):
            raise HttpStatusError(format_value(key), reply.status)
        if reply.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            return None
        if reply.status != HTTPStatus.NOT_MODIFIED:
            modification_time = parse_date(reply.headers, "Last-Modified")
            is_cut = not byte_range or reply.status == HTTPStatus.PARTIAL_CONTENT
            content = reply.content if is_cut else reply.content[byte_range or slice(None)]
            if self._cache:
                header = json.dumps([reply.validators, modification_time]).encode()
                self._cache.put(entry, header + b"\n" + content)
        self._record_time(key, modification_time, get_server_time(reply.headers))
        self._current_entries.add(entry)
        return content

    def _record_time(self, key: str, modification_time: float | None, now: float | None) -> None:
        if self.modification_times and modification_time:
            self.modification_times.record(key, modification_time, now or -inf)

    def _means_absent(self, reply: _Reply) -> bool:
        """Return whether a 403 is the server's answer for a key that cannot exist.

        An expired signature or a ban refuses such a key too, but also the root metadata file.
        """
        control = self._absent_key_reply
        has_other_cause = {*_ERROR_CODE.findall(reply.content)} - {b"AccessDenied"}
        if control.status != reply.status or has_other_cause:
            return False
        self._verify_root()
        return True

    @cached_property
    def _absent_key_reply(self) -> _Reply:
        return self._fetch(uuid.uuid4().hex, _MAX_ERROR_BYTES)

    def _fetch(
        self,
        key: str,
        max_bytes: int,
        validators: Validators | None = None,
        headers: dict[str, str] | None = None,
    ) -> _Reply:
        """Return a reply with status 200, 206, 403, 404, or 304 if `validators` still match."""
        path = f"{self._base_url.path}/{quote(key, errors='replace')}"
        url, description = self._base_url._replace(path=path).geturl(), format_value(key)

        def read_reply(response: requests.Response) -> _Reply:
            status = response.status_code
            if status in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
                content = read_body(response, max_bytes, description)
            elif status in (403, 404) or (status == HTTPStatus.NOT_MODIFIED and validators):
                content = b""
                with suppress(StoreError):  # reading it also returns the connection to the pool
                    content = read_body(response, _MAX_ERROR_BYTES, description)
            else:
                raise HttpStatusError(description, status)
            return _Reply(status, content, get_validators(response), response.headers)

        if validators and "ETag" in validators:
            headers = {**(headers or {}), "If-None-Match": validators["ETag"]}
        elif validators:
            # If-Modified-Since would accept a replacement that has kept an older timestamp.
            with suppress(HttpStatusError):
                reply = self._client.fetch(url, description, read_reply, method="HEAD")
                is_unchanged = all(reply.headers.get(k) == v for k, v in validators.items())
                if reply.status == HTTPStatus.OK and is_unchanged:
                    return reply._replace(status=HTTPStatus.NOT_MODIFIED)
        return self._client.fetch(url, description, read_reply, headers)

    def list_directories(self, prefix: str) -> Iterable[str]:
        raise StoreError("no consolidated metadata, which a remote store needs; download it first")

    def has_changed(self) -> bool:
        if self.modification_times and self.modification_times.has_late_write:
            return True
        try:
            self._verify_root()
        except StoreError as error:
            raise StoreError(f"{self.name}: {error}") from error
        if self._is_replaced:
            self.invalidate_cache()
        return self._is_replaced

    def _verify_root(self) -> None:
        """Compare the root metadata file with the server's, once after any number of responses."""
        response_count = self._response_count
        with self._verification_lock:  # concurrent callers share one request
            if self._is_replaced or response_count <= self._verified_response_count:
                return
            response_count = self._response_count
            *_, (key, content) = self._root_files.items()
            reply = self._fetch(key, limits.MAX_METADATA_BYTES, self._root_validators)
            if reply.status == HTTPStatus.FORBIDDEN:
                raise HttpStatusError(format_value(key), reply.status)
            self._is_replaced = reply.status != HTTPStatus.NOT_MODIFIED and reply.content != content
            self._verified_response_count = response_count

    def invalidate_cache(self) -> None:
        if self._cache:
            self._cache.clear()
