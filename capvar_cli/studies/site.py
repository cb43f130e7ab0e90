"""`study serve`: the pages that participants see. Nothing but the current trial is ever sent."""

import hashlib
import secrets
import socket
import unicodedata
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, urlencode

import jinja2
import PIL.Image
import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse

from capvar_cli import limits
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.studies import designs
from capvar_cli.studies.folder import Progress, Store, folded, resume_code
from capvar_cli.text.languages import language_name

PAGES = Path(__file__).with_name("pages")
# Prolific's name for it, MTurk's, and plain ones.
ID_PARAMETERS = ("PROLIFIC_PID", "workerId", "participant", "pid", "id")
LONGEST_ID = 100
COOKIE_SECONDS = 7 * 24 * 3600
# Windows would take the types from its registry, which often calls scripts plain text.
_FILES = {"study.css": "text/css", "sliders.js": "text/javascript", "draft.js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self' data:; style-src 'self'; "
    "script-src 'self'; form-action 'self'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


async def _form(request: Request) -> dict[str, str]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limits.FORM_BYTES:
            raise HTTPException(413)
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


Form = Annotated[dict[str, str], Depends(_form)]


def _id_in(text: str) -> str:
    """Empty for what is no id, such as a platform's {placeholder}, which would join all runs."""
    text = unicodedata.normalize("NFKC", text).strip()
    return text if len(text) <= LONGEST_ID and text.isprintable() and "{" not in text else ""


class _Site:
    """Addresses are relative and all at one depth, so that it works below a proxy's prefix."""

    def __init__(self, folder: Path) -> None:
        self._store = store = Store(folder)
        store.identity()  # a missing database is reported before anyone comes
        self._design, stored = store.study.design, store.study.texts
        if self._design != "translation" and not any(store.images.glob("*")):
            raise CapvarError(f"{store.images} has no images. Copy the study's whole folder.")
        self._texts = {tag: designs.completed(self._design, stored[tag]) for tag in stored}
        loader = jinja2.FileSystemLoader(PAGES)
        self._templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
        self._templates.globals.update(designs=designs, limits=limits, key=secrets.token_urlsafe)

    def _page(self, name: str, language: str, error: str = "", **values: Any) -> Response:
        page = self._templates.get_template(f"{name}.html")
        content = page.render(t=self._texts[language], language=language, error=error, **values)
        return HTMLResponse(content, 422 if error else values.get("status", 200))

    def notice(self, name: str, status: int) -> Response:
        """In each language of the pages, since the participant's is not known."""
        lines = {wording["lang"]: wording[name] for wording in self._texts.values()}
        return self._page("notice", next(iter(self._texts)), lines=lines, status=status)

    def refusal(self, request: Request, error: Exception) -> Response:
        status = getattr(error, "status_code", 404)
        return self.notice("too_long" if status == 413 else "unknown_link", status)

    def _progress(self, token: str) -> Progress:
        if not (progress := self._store.progress(token)):
            raise HTTPException(404)
        return progress

    def _onwards(self, request: Request, token: str, **note: str) -> Response:
        response = RedirectResponse(f"run?{urlencode({'token': token, **note})}", 303)
        name, is_https = f"capvar-{self._store.identity()}", request.url.scheme == "https"
        # Without a path, it belongs to the address that the browser sees.
        response.set_cookie(name, token, COOKIE_SECONDS, path=None, secure=is_https, httponly=True)
        return response

    def _enter(self, request: Request, participant: str, proof: str, fault: str = "") -> Response:
        """Others may know an id, so a run opens only with its token or its resume code."""
        progress = self._progress(token := self._store.token_of(participant))
        if token in (proof, *request.cookies.values()) or proof == folded(resume_code(token)):
            return self._onwards(request, token)
        error = self._texts[progress.lang].get(fault, "")
        state = "finished" if progress.is_finished else "under_way"
        return self._page("resume", progress.lang, error, participant=participant, state=state)

    def resume(self, request: Request, form: Form) -> Response:
        typed = "".join(filter(str.isalnum, folded(form.get("code", ""))))
        return self._enter(request, form.get("participant", ""), typed, "wrong_code")

    def welcome(self, request: Request) -> Response:
        query, tags = request.query_params, list(self._texts)
        participant = next(filter(None, (_id_in(query.get(n, "")) for n in ID_PARAMETERS)), "")
        if self._store.token_of(participant):
            return self._enter(request, participant, "")
        language = designs.matching_language(query.get("lang", ""), tags) if tags[1:] else tags[0]
        if language:
            return self._page("consent", language, participant=participant)
        is_translated = self._design == "captioning"
        names = {t: self._texts[t]["name"] if is_translated else language_name(t) for t in tags}
        return self._page("languages", tags[0], participant=participant, names=names)

    def consent(self, request: Request, form: Form) -> Response:
        participant = _id_in(form.get("participant", ""))
        if not (language := designs.matching_language(form.get("lang", ""), self._texts)):
            raise HTTPException(422)
        if not participant or "agree" not in form:
            error = self._texts[language]["bad_id"]
            return self._page("consent", language, error, participant=participant)
        # The token comes from the page's random key, so a double click locks nobody out.
        key = form.get("key") or secrets.token_urlsafe()
        token = hashlib.sha256(f"{key} {participant}".encode()).hexdigest()[:32]
        self._store.enrol(participant, token, language)
        return self._enter(request, participant, token)

    def _lacks_image(self, progress: Progress) -> bool:
        try:
            if progress.image:
                PIL.Image.open(progress.image).close()
        except OSError:
            log.warn(f"{progress.image} cannot be read, so its trials are skipped. Restore it.")
            return True
        return False

    def _trial(self, progress: Progress, form: dict[str, str], **said: str) -> Response:
        if progress.is_finished:
            code, url = self._store.study.completion_code, self._store.study.return_url
            return self._page("done", progress.lang, code=code, url=url, **said)
        said |= {"token": progress.token, "code": resume_code(progress.token)}
        return self._page(progress.page, progress.lang, progress=progress, form=form, **said)

    def trial(self, token: str = "", note: Literal["", "answered", "skipped"] = "") -> Response:
        while self._lacks_image(progress := self._progress(token)):
            self._store.save(progress, designs.SKIPPED)
            note = "skipped"
        return self._trial(progress, {}, note=note)

    def answer(self, request: Request, form: Form, token: str = "") -> Response:
        progress = self._progress(token)
        # Any other position is a second submit, or a page from an old tab.
        if form.get("position") == str(progress.position) and not progress.is_finished:
            if self._lacks_image(progress):
                return self._onwards(request, token)
            read = getattr(designs.Form(form, self._texts[progress.lang]), progress.page)
            try:
                if self._store.save(progress, read()):
                    return self._onwards(request, token)
            except designs.RefusedAnswerError as error:
                return self._trial(progress, form, error=str(error))
        return self._onwards(request, token, note="answered")

    def image(self, token: str = "", position: int = -1) -> Response:
        progress = self._progress(token)
        if position != progress.position or not progress.image:
            raise HTTPException(404)
        return Response(progress.image.read_bytes(), media_type="image/jpeg")


def _file(name: str, request: Request) -> Response:
    return FileResponse(PAGES / name, media_type=_FILES[name])


def _app(folder: Path) -> FastAPI:
    site, app = _Site(folder), FastAPI(openapi_url=None, redirect_slashes=False)
    app.get("/")(site.welcome)
    app.post("/")(site.consent)
    app.post("/resume")(site.resume)
    app.get("/run")(site.trial)
    app.post("/run")(site.answer)
    app.get("/image")(site.image)
    for name in _FILES:
        app.add_route(f"/{name}", partial(_file, name))
    for kind in (404, 405, 413, 422, RequestValidationError):
        app.add_exception_handler(kind, site.refusal)

    @app.middleware("http")
    async def guarded(request: Request, go_on: Callable[..., Awaitable[Response]]) -> Response:
        try:
            response = await go_on(request)
        except (CapvarError, OSError) as error:
            log.say(f"error: {error}", always=True)
            response = site.notice("not_saved", 503)
        response.headers.update(_HEADERS)
        return response

    return app


def serve_study(folder: Path, host: str, port: int) -> None:
    app, is_ipv6 = _app(folder), ":" in host
    try:
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        fault = f"cannot listen on {host}, port {port}: {error.strerror}"
        raise CapvarError(f"{fault}. Change --port or --host.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}/"
        log.say(f"serving at {address} (add ?participant=ID); Ctrl-C stops it", always=True)
        # The access log would hold IP addresses and tokens.
        config = uvicorn.Config(
            app, access_log=False, log_level="error", timeout_graceful_shutdown=5
        )
        uvicorn.Server(config).run([listener])
