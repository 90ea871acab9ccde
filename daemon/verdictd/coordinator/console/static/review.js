// Labelling from the keyboard. Labels are saved in the order given, while the next item is being read.
import { fieldsOf, request } from "./requests.js";

const queue = document.querySelector(".queue");
const items = [...document.querySelectorAll(".item")];
const status = document.querySelector("#status");
let current = null;
let saving = Promise.resolve();
let unsaved = 0;

function select(item) {
  if (!item) return;
  current?.classList.remove("current");
  current = item;
  item.classList.add("current");
  item.focus({ preventScroll: true });
  item.scrollIntoView({ block: "nearest" });
}

function save(item, label) {
  const body = fieldsOf(item);
  const result = item.querySelector("output");
  body.set("label", label);
  body.set("script", "yes");
  result.textContent = "saving…";
  unsaved += 1;
  saving = saving.then(async () => {
    try {
      await request(item.action, { method: "POST", body });
      result.textContent = label === "dismiss" ? "dismissed" : label;
      item.classList.remove("failed");
      item.classList.add("done");
    } catch (error) {
      result.textContent = `Not saved. ${error.message}`;
      item.classList.remove("done");
      item.classList.add("failed");
    }
    unsaved -= 1;
    const failed = queue.querySelectorAll(".failed").length;
    const done = `${queue.querySelectorAll(".done").length} of ${items.length - 1} done`;
    status.textContent = failed ? `${done}; ${failed} NOT SAVED` : done;
  });
}

function copyAddress() {
  const address = current.querySelector(".address");
  if (!address) return;
  getSelection().selectAllChildren(address);
  status.textContent = document.execCommand("copy") ? "Copied" : "Selected";
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1 }[event.key];
  const button = [...current.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key);
  if (step) select(items[items.indexOf(current) + step]);
  else if (event.key === "c") copyAddress();
  else if (button && !event.repeat) button.click(); // a key that is held down must not label the whole page
  else return;
  event.preventDefault();
}

if (queue) {
  queue.classList.add("scripted");
  select(items[0]);
  addEventListener("keydown", onKey);
  addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
  queue.addEventListener("submit", (event) => {
    event.preventDefault();
    save(event.target, event.submitter.value);
    select(event.target.nextElementSibling);
  });
  queue.addEventListener("click", async (event) => {
    const link = event.target.closest("a");
    if (link) {
      event.preventDefault();
      await saving;
      location.assign(link.href);
    } else if (!event.target.closest("button")) {
      select(event.target.closest(".item"));
    }
  });
}
