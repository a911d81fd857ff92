"""Turns the bytes of a user's file into text."""

import json


def encoding_of(start: bytes) -> str:
    """Return the codec for a file that begins so: UTF-8 with or without a BOM, or the UTF-16 that Windows writes."""
    return json.detect_encoding(start[:4])
