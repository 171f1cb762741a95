// Pictures and downloads. They are fetched by script, because a link can't carry the key.

import { request } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes } from "../core/format.js";
import { artifactRoute } from "../core/jobs.js";
import { button } from "./widgets.js";

const blobUrl = async (route, signal) => URL.createObjectURL(await (await request(route, { signal })).blob());

/** Each of `pictures` is `{route, name, note}`. */
export const gallery = (pictures, signal) => h("div", { class: "gallery" }, pictures.map((one) => figure(one, signal)));

function figure({ route, name, note }, signal) {
  const image = h("img", { alt: name });
  const opener = h("button", { type: "button", title: "Enlarge", onclick: () => enlarge(image) });
  blobUrl(route, signal).then(
    (url) => {
      image.src = url;
      opener.append(image);
      signal.addEventListener("abort", () => URL.revokeObjectURL(url));
    },
    (error) => opener.replaceWith(h("p", { class: "muted" }, error.message)),
  );
  return h("figure", {}, opener, h("figcaption", {}, h("span", {}, name), note && h("small", {}, note)));
}

function enlarge(image) {
  const close = () => dialog.close();
  const dialog = h(
    "dialog",
    { class: "picture", "aria-label": image.alt, onclose: () => dialog.remove(), onclick: close },
    image.cloneNode(),
    h("div", { class: "heading" }, h("span", {}, image.alt), h("div", { class: "actions" }, button("Close", close))),
  );
  document.querySelector("main").append(dialog);
  dialog.showModal();
}

export async function download(route, name) {
  const url = await blobUrl(route);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

export function downloads(job, artifacts) {
  const row = ({ name, size, sha256 }) => {
    const attributes = { class: "link", title: `SHA-256 ${sha256}`, "aria-label": `Download ${name}` };
    const save = button(name, () => download(artifactRoute(job, name), name), attributes);
    return h("li", {}, save, h("small", {}, bytes(size)));
  };
  return h("ul", { class: "rows" }, artifacts.filter(({ name }) => !/^worst_\d+\.jpg$/.test(name)).map(row));
}
