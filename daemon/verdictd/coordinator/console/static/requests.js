// Talking to the console without leaving the page.

// The reply's text. A failure throws, with the message of the error page.
export async function request(url, options = {}) {
  const reply = await fetch(url, options).catch(() => {
    throw new Error("The daemon can't be reached.");
  });
  const text = await reply.text();
  if (reply.redirected) throw new Error("The session has ended. Load the page again to sign in.");
  if (!reply.ok) {
    const page = new DOMParser().parseFromString(text, "text/html");
    throw new Error(page.querySelector("#message")?.textContent ?? `The daemon answered ${reply.status}.`);
  }
  return text;
}

export const fieldsOf = (form) => new URLSearchParams(new FormData(form));

// Gives a function that fills `target` with what `load` returns. One load runs at a time, and the last call wins.
export function refresher(target, load) {
  let wanted = false;
  return async () => {
    wanted = true;
    if (target.ariaBusy === "true") return;
    target.ariaBusy = "true";
    while (wanted) {
      wanted = false;
      try {
        target.innerHTML = await load();
      } catch (error) {
        target.textContent = error.message;
      }
    }
    target.ariaBusy = "false";
  };
}
