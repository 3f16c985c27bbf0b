import PAGE from "inline:page";
import { answer, type HttpAnswer, NO_STORE, NOT_FOUND } from "../../wire/http.ts";
import { OPERATOR_PATH } from "../edge/router.ts";

const PAGE_HEADERS = {
  ...NO_STORE,
  "Content-Security-Policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "Cross-Origin-Opener-Policy": "same-origin",
};
const pageAnswer = (type: string, text: string) => answer(200, `${type}; charset=utf-8`, text, PAGE_HEADERS);
const PAGE_FILES = new Map([
  ["/", pageAnswer("text/html", PAGE.html)],
  ["/style.css", pageAnswer("text/css", PAGE.style)],
  ["/icon.svg", pageAnswer("image/svg+xml", PAGE.icon)],
  ["/page/app.js", pageAnswer("text/javascript", PAGE.script)],
]);

export function pageFile(route: string): HttpAnswer {
  // Relative, so that it also works where a proxy serves us under a longer path.
  if (route === "") return answer(308, "text/plain", "", { Location: `${OPERATOR_PATH.slice(1)}/` });
  return PAGE_FILES.get(route) ?? NOT_FOUND;
}
