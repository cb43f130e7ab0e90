"""The pages that participants see. Nothing but the current trial is ever sent."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode

import jinja2
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse

from capvar_cli import limits
from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.studies import designs
from capvar_cli.studies.assignment import assign
from capvar_cli.studies.folder import IMAGES, load_study
from capvar_cli.studies.store import Progress, Store
from capvar_cli.studies.texts import completed, direction_of, matching_language
from capvar_cli.text.languages import language_name

PAGES = Path(__file__).with_name("pages")
# Prolific's name for it, MTurk's, and plain ones.
ID_PARAMETERS = ("PROLIFIC_PID", "workerId", "participant", "pid", "id")
LONGEST_ID = 100
# It holds the run's token, so that an id alone does not give the completion code.
COOKIE, COOKIE_SECONDS = "capvar-run", 7 * 24 * 3600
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


def _is_id(text: str) -> bool:
    # Braces are a platform's placeholder that it has not filled in, and would join all runs.
    return 0 < len(text) <= LONGEST_ID and text.isprintable() and "{" not in text


class _Site:
    """Addresses are relative and all at one depth, so that it works below a proxy's prefix."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._study, self._store = folder, load_study(folder), Store(folder)
        self._store.token_of("")  # a missing database is reported before anyone comes
        self._texts = {
            tag: completed(self._study.design, wording)
            for tag, wording in self._study.texts.items()
        }
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(PAGES), autoescape=True, trim_blocks=True
        )
        self._templates.globals.update(designs=designs, direction_of=direction_of)

    def _page(self, name: str, language: str, error: str = "", **values: Any) -> Response:
        texts = self._texts[language]
        page = self._templates.get_template(f"{name}.html")
        content = page.render(t=texts, language=language, error=error, **values)
        return HTMLResponse(content, 422 if error else 200)

    def notice(self, name: str, status: int, language: str | None = None) -> Response:
        """In each language of the pages, where the participant's is not known."""
        tags = [language] if language else list(self._texts)
        wordings = {self._texts[tag]["lang"]: self._texts[tag] for tag in tags}
        lines = {
            lang: designs.filled(wording[name], count=limits.ANSWER_CHARACTERS)
            for lang, wording in wordings.items()
        }
        page = self._page("notice", tags[0], lines=lines)
        page.status_code = status
        return page

    def refusal(self, request: Request, error: Exception) -> Response:
        status = getattr(error, "status_code", 404)
        return self.notice("too_long" if status == 413 else "unknown_link", status)

    def _progress(self, token: str) -> Progress:
        if not (progress := self._store.progress(token)):
            raise HTTPException(404)
        return progress

    def _onwards(self, token: str) -> Response:
        response = RedirectResponse(f"run?{urlencode({'token': token})}", 303)
        # Without a path, it belongs to the address that the browser sees.
        response.set_cookie(COOKIE, token, COOKIE_SECONDS, path=None, httponly=True)
        return response

    def _enter(self, token: str, proof: str | None = None) -> Response:
        progress = self._progress(token)
        if progress.is_finished and proof != token:
            return self.notice("finished", 200, progress.lang)
        return self._onwards(token)

    def welcome(self, request: Request) -> Response:
        query, texts = request.query_params, self._texts
        participant = next(filter(_is_id, (query.get(n, "").strip() for n in ID_PARAMETERS)), "")
        if token := self._store.token_of(participant):
            return self._enter(token, request.cookies.get(COOKIE))
        first = next(iter(texts))
        if language := matching_language(query.get("lang", ""), texts) if len(texts) > 1 else first:
            return self._page("consent", language, participant=participant)
        links = {
            f"?{urlencode({'participant': participant, 'lang': tag})}": wording["name"]
            if self._study.design == "captioning"
            else language_name(tag)
            for tag, wording in texts.items()
        }
        return self._page("languages", first, links=links)

    def consent(self, form: Form) -> Response:
        participant = form.get("participant", "").strip()
        if not (language := matching_language(form.get("lang", ""), self._texts)):
            raise HTTPException(422)
        if not _is_id(participant) or "agree" not in form:
            error = self._texts[language]["bad_id"]
            return self._page(
                "consent", language, error, participant=participant * _is_id(participant)
            )

        def trials(seen: Mapping[int, int], number: int) -> list[int | None]:
            survey = [None] * (self._study.design == "purpose")
            return [*assign(self._study, language, seen, number), *survey]

        self._store.enrol(participant, language, trials)
        return self._enter(self._store.token_of(participant) or "")

    def _trial(
        self, token: str, progress: Progress, form: designs.Form, error: str = ""
    ) -> Response:
        if progress.is_finished:
            code, url = self._study.completion_code, self._study.return_url
            return self._page("done", progress.lang, code=code, url=url)
        item = progress.items[progress.position]
        shown = {} if item is None else self._study.items[item]["shown"]
        return self._page(
            "survey" if item is None else self._study.design,
            progress.lang,
            error,
            **{"token": token, "position": progress.position, "form": form},
            total=sum(index is not None for index in progress.items),
            questions=designs.question_order(progress.number),
            text=shown.get("text"),
            text_en=shown.get("text_en"),
        )

    def trial(self, token: str = "") -> Response:
        return self._trial(token, self._progress(token), {})

    def answer(self, form: Form, token: str = "") -> Response:
        progress = self._progress(token)
        # Any other position is a second submit, or a page from the browser's history.
        if form.get("position") == str(progress.position) and not progress.is_finished:
            is_survey = progress.items[progress.position] is None
            check = designs.survey_answer if is_survey else designs.ANSWERS[self._study.design]
            try:
                self._store.save(
                    progress.number,
                    progress.position,
                    check(form, self._texts[progress.lang]),
                )
            except designs.RefusedAnswerError as error:
                return self._trial(token, progress, form, str(error))
        return self._onwards(token)

    def image(self, token: str = "", position: int = -1) -> Response:
        progress = self._progress(token)
        item = (
            progress.items[position]
            if position == progress.position < len(progress.items)
            else None
        )
        if item is None or "file" not in self._study.items[item]:
            raise HTTPException(404)
        content = (self._folder / IMAGES / self._study.items[item]["file"]).read_bytes()
        return Response(content, media_type="image/jpeg")


def _file(name: str, request: Request) -> Response:
    return FileResponse(PAGES / name, media_type=_FILES[name])


def build_site(folder: Path) -> FastAPI:
    site, app = _Site(folder), FastAPI(openapi_url=None, redirect_slashes=False)
    app.get("/")(site.welcome)
    app.post("/")(site.consent)
    app.get("/run")(site.trial)
    app.post("/run")(site.answer)
    app.get("/image")(site.image)
    for name in _FILES:
        app.add_route(f"/{name}", partial(_file, name))
    for kind in (404, 405, 413, 422, RequestValidationError):
        app.add_exception_handler(kind, site.refusal)

    @app.middleware("http")
    async def guarded(
        request: Request, go_on: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        try:
            response = await go_on(request)
        except (CapvarError, OSError) as error:
            log.say(f"error: {error}", always=True)
            response = site.notice("not_saved", 503)
        response.headers.update(_HEADERS)
        return response

    return app
