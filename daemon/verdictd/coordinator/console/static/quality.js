// The threshold slider.
import { fieldsOf, refresher, request } from "./requests.js";

const form = document.querySelector(".slider");
if (form) {
  const load = () => request(`${form.dataset.whatIf}?${fieldsOf(form)}`);
  const refresh = refresher(document.querySelector("#what-if"), load);
  form.addEventListener("input", ({ target }) => {
    form.querySelector("output").textContent = target.valueAsNumber.toFixed(2);
    refresh();
  });
}
