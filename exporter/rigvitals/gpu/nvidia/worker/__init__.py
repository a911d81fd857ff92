"""The child process that talks to the driver. It stays small: no asyncio, no dataclasses, no logging."""
