"""Non-blocking slice loading for a viewport, which displays the finest LOD loaded so far."""

from collections.abc import Sequence

from ...errors import LuxarError
from ...store.model.source import Query
from ...store.streaming.read_job import ReadJob
from ..data.loading import store_registry
from .synced_instance import InstanceKey, LodRequest, SyncedInstance


class ViewportStreamer:
    """Runs one job at a time, so that scrubbing shows slices instead of cancelling them all."""

    def __init__(self) -> None:
        self._job: ReadJob | None = None
        self._pending_requests: dict[InstanceKey, LodRequest] = {}
        self._failures: dict[Query, LuxarError] = {}

    def update_instances(self, instances: Sequence[SyncedInstance], errors: dict[int, str]) -> bool:
        """Advance the `instances` whose slices are missing. Return whether any is still loading."""
        is_busy = self._job is not None and not self._job.done
        if self._job:
            self._failures |= dict(self._job.errors)
        requests: dict[InstanceKey, LodRequest] = {}
        for synced in instances:
            if error := next(filter(None, map(self._failures.get, synced.queries)), None):
                errors[synced.key[0]] = str(error)
                synced.displayed_lod = None
            else:
                requests[synced.key] = self._advance_instance(synced)
        self._pending_requests = {
            key: request for key, request in self._pending_requests.items() if key in requests
        }
        if not requests and not is_busy:
            self._job = None
        elif not is_busy:
            self._pending_requests = requests
            self._job = store_registry.fetch_slices(
                [q for request in requests.values() for q in request.queries]
            )
        return bool(requests)

    def _advance_instance(self, synced: SyncedInstance) -> LodRequest:
        """Display the best loaded LOD of `synced`, and return its next request."""
        # The slice may have changed since this request, but it is still the newest data available.
        pending = self._pending_requests.get(synced.key)
        if (
            pending
            and pending.node is synced.resolved.node
            and synced.try_display(pending, store_registry.slice_cache.peek)
        ):
            del self._pending_requests[synced.key]
        next_request = synced.final_request
        for preview in reversed(synced.get_preview_requests()):
            if synced.try_display(preview, store_registry.slice_cache.peek):
                break
            if not any(query in self._failures for query in preview.queries):
                next_request = preview
        return next_request
