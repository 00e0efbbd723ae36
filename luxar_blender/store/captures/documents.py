"""The JSON documents of SOG and glTF."""

import json

from ...core import limits
from ...core.attributes import Attributes
from ...errors import StoreError


def parse_document(content: bytes, error_context: str) -> Attributes:
    """Return the JSON object in `content`."""
    limits.check_limit(len(content), limits.MAX_METADATA_BYTES, "bytes", error_context)
    try:
        return Attributes(json.loads(content), error_context)
    except (ValueError, RecursionError) as error:
        raise StoreError(f"{error_context} is not valid JSON: {error}") from None
