// Pictures and downloads. They are fetched by script, because a link can't carry the key.

import { request } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, jobName, shortId } from "../core/format.js";
import { artifactRoute, precisionOf } from "../core/jobs.js";
import { badge, button, jobLink } from "./widgets.js";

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

/** Every export has a model.onnx, so the list and the saved file both name the job and its precision. */
export function downloads(job, artifacts) {
  const precision = job.action === "export" && precisionOf(job);
  const mark = [precision, shortId(job.id)].filter(Boolean).join("-");
  const row = ({ name, size, sha256 }) => {
    const label = `Download ${name} of ${jobName(job)}${precision ? `, ${precision}` : ""}`;
    const saved = name.replace(/^[^.]*/, `$&-${mark}`);
    const attributes = { class: "link", title: `SHA-256 ${sha256}`, "aria-label": label };
    return h("li", {}, button(name, () => download(artifactRoute(job, name), saved), attributes), h("small", {}, bytes(size)));
  };
  return h(
    "div",
    {},
    h("p", { class: "muted" }, "From ", jobLink(job), " ", precision && badge(precision)),
    h("ul", { class: "rows" }, artifacts.filter(({ name }) => !/^worst_\d+\.jpg$/.test(name)).map(row)),
  );
}
