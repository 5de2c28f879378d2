"""The console at `/` and the API's reference at `/docs`: static files that load nothing else."""

from __future__ import annotations

from pathlib import Path

from fastapi import FastAPI, HTTPException
from fastapi.responses import FileResponse

_STATIC = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser then refuses to parse any string as markup, even for our own code.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def mount(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    def console() -> FileResponse:
        return static("index.html")

    @app.get("/docs", include_in_schema=False)
    def reference() -> FileResponse:
        return static("docs.html")

    @app.get("/console/{name}", include_in_schema=False)
    def static(name: str) -> FileResponse:
        for path in _STATIC.iterdir():
            if path.name == name and path.suffix in _TYPES:
                return FileResponse(path, headers=_HEADERS, media_type=_TYPES[path.suffix])
        raise HTTPException(404)
