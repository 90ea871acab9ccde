// Keeps the preview of a lift in step with its form.
import { fieldsOf, refresher, request } from "./requests.js";

const LONGEST_QUERY = 4000;

const question = document.querySelector("#question");
question.addEventListener("submit", () => {
  const isLong = `${fieldsOf(question)}`.length > LONGEST_QUERY;
  question.method = isLong ? "post" : "get";
  question.elements.form_key.disabled = !isLong;
});

const lift = document.querySelector("#lift");
if (lift) {
  const load = () => request(lift.dataset.preview, { method: "POST", body: fieldsOf(lift) });
  const refresh = refresher(document.querySelector("#preview"), load);
  lift.addEventListener("change", ({ target }) => target.name !== "note" && refresh());
  if (location.hash === "#lift") {
    addEventListener("load", () => setTimeout(() => lift.querySelector(".primary").focus()));
  }
}
