"""One request to the authority that the user named. This is custody's only use of the network."""

import http.client
import urllib.error
import urllib.parse
import urllib.request

from custody.errors import BadInput, RunFailed
from custody.stamps.replies import MAX_REPLY_BYTES

TIMEOUT_SECONDS = 30
_HEADERS = {"Content-Type": "application/timestamp-query", "User-Agent": "custody"}


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *arguments: object, **options: object) -> None:
        return None


def require_url(tsa: str) -> None:
    try:
        parts = urllib.parse.urlsplit(tsa)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if usable and parts.username is not None:
        raise BadInput("the authority's URL holds a login, and custody sends none: fetch that stamp with `openssl ts`")
    if not usable or not tsa.isascii() or not tsa.isprintable() or " " in tsa:
        raise BadInput(f"{tsa!r} is not the URL of a time-stamp authority: give one that begins http:// or https://")


def post(tsa: str, query: bytes) -> bytes:
    opener = urllib.request.build_opener(_NoRedirects)
    try:
        with opener.open(urllib.request.Request(tsa, query, _HEADERS), timeout=TIMEOUT_SECONDS) as response:
            reply: bytes = response.read(MAX_REPLY_BYTES + 1)
    except urllib.error.HTTPError as error:
        error.close()
        moved = error.headers.get("Location")
        remedy = f"It points to {moved[:200]}: name that URL if you trust it." if moved else "Check the URL, or retry."
        raise RunFailed(f"the authority {tsa} answered HTTP {error.code}, so nothing was stamped. {remedy}") from error
    except (OSError, http.client.HTTPException, UnicodeError) as error:
        raise RunFailed(
            f"no reply from the authority {tsa} ({getattr(error, 'reason', error)}), so nothing was stamped. "
            "Try again later, or name another."
        ) from error
    if len(reply) > MAX_REPLY_BYTES:
        raise RunFailed(f"{tsa} sent more than {MAX_REPLY_BYTES:,} bytes, which is no time stamp: check the URL")
    return reply
