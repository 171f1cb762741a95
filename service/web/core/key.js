// Keeps the API key, and asks for one.

import { h } from "./dom.js";

const STORED = "tuneyard.key";
let asking = null;
let forgetButton = null;

export const currentKey = () => sessionStorage.getItem(STORED) ?? localStorage.getItem(STORED);

function keep(key, storage) {
  sessionStorage.removeItem(STORED);
  localStorage.removeItem(STORED);
  if (key) storage.setItem(STORED, key);
  forgetButton.hidden = !key;
}

export function watchKey(button, onForgotten) {
  forgetButton = button;
  button.hidden = !currentKey();
  button.addEventListener("click", () => {
    keep(null);
    onForgotten();
  });
}

/** Resolves to whether a key was given. Requests that are refused together share one dialog. */
export function askForKey() {
  asking ??= new Promise((resolve) => {
    const wasRefused = currentKey() !== null;
    keep(null);
    const key = h("input", { id: "key", type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
    const remember = h("input", { type: "checkbox" });
    const finish = (given) => {
      dialog.close();
      dialog.remove();
      asking = null;
      resolve(given);
    };
    const onsubmit = (event) => {
      event.preventDefault();
      keep(key.value.trim(), remember.checked ? localStorage : sessionStorage);
      finish(true);
    };
    const dialog = h(
      "dialog",
      { "aria-labelledby": "key-title", oncancel: () => finish(false) },
      h(
        "form",
        { class: "stack", onsubmit },
        h("h2", { id: "key-title" }, "This service needs an API key"),
        wasRefused && h("p", { class: "notice error", role: "alert" }, "That key is unknown or revoked."),
        h("p", { class: "muted" }, h("code", {}, "tuneyard keys create --project NAME"), " makes one."),
        h("div", { class: "field" }, h("label", { for: "key" }, "API key"), key),
        h("label", { class: "check" }, remember, "Remember it in this browser"),
        h("button", { class: "primary" }, "Continue"),
      ),
    );
    document.body.append(dialog);
    dialog.showModal();
  });
  return asking;
}
