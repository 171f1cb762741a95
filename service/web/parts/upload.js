// The form that sends an archive, as a new dataset or as a version of `base`.

import { call, path, pipelines, request } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { bytes, title } from "../core/format.js";
import { retrying, sendFile } from "../core/tus.js";
import { formDraft } from "./draft.js";
import { clearFaults, showFaults } from "./faults.js";
import { transfer } from "./transfers.js";
import { field, folded, narrowingField, offer } from "./widgets.js";

export async function uploadForm(base, signal) {
  const tasks = (await pipelines()).filter((pipeline) => pipeline.default);
  const file = h("input", { type: "file", name: "file", class: "unseen", onchange: showFile });
  const task = h("select", { name: "task", onchange: showTask });
  offer(task, [["", "Recognise it"], ...tasks.map((one) => [one.task, title(one.task)])]);
  const name = h("input", { name: "name", placeholder: base?.name ?? "The file's name" });
  const format = narrowingField("Label format", "format");
  const remove = h("textarea", { name: "options.remove", rows: 2, spellcheck: "false" });
  const send = h("button", { class: "primary" }, base ? "Make version" : "Upload");
  const [chosen, optionsHolder] = [h("strong"), h("div")];
  const faults = h("div", { class: "region" });
  const draft = formDraft();
  let options;

  function showFile() {
    const [archive] = file.files;
    fill(chosen, archive ? `${archive.name} (${bytes(archive.size)})` : "Drop a zip or tar archive here");
  }

  function showTask() {
    const known = tasks.find((one) => one.task === (base?.task ?? task.value));
    const { formats, dataset_options: schema } = known ?? { ...tasks[0], formats: [] };
    const isShared = (key) => tasks.every((one) => key in one.dataset_options.properties);
    const omit = Object.keys(schema.properties).filter((key) => key === "remove" || !(known || isShared(key)));
    format.narrow([["", "Recognise it"], ...formats.map((one) => [one, one])]);
    draft.rebuild((schemaForm) => (options = schemaForm(schema, "options", { omit })));
    const inherited = ([key, option]) => [key, option.per_upload ? option.default : base.options[key]];
    if (base) options.showDefault(Object.fromEntries(Object.entries(schema.properties).map(inherited)));
    fill(optionsHolder, options.element);
  }

  function ondrop(event) {
    zone.classList.remove("over");
    if (!event.dataTransfer.files.length) return;
    file.files = event.dataTransfer.files;
    showFile();
    (base ? send : task).focus();
  }

  function fields() {
    const removed = remove.value.split("\n").map((line) => line.trim()).filter(Boolean);
    if (!file.files.length && !removed.length) {
      throw new Error(base ? "Choose an archive, or name samples to remove." : "Choose an archive first.");
    }
    draft.check();
    const body = new FormData();
    body.set(...(base ? ["base_id", base.id] : ["task", task.value]));
    body.set("name", name.value.trim());
    body.set("format", format.select.value);
    body.set("options", JSON.stringify({ ...options.value(), ...(removed.length && { remove: removed }) }));
    return body;
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (send.ariaDisabled) return;
    send.ariaDisabled = "true";
    clearFaults(form, faults);
    const [archive] = file.files;
    const sending = transfer(archive?.name ?? "a version");
    const warn = (leaving) => leaving.preventDefault();
    addEventListener("beforeunload", warn);
    try {
      const body = fields();
      // A wrong field or key is better found before the archive has been sent.
      await request("datasets", { method: "POST", query: { dry_run: true }, body, signal: sending.signal });
      if (archive) body.set("upload_id", await sendFile(archive, sending));
      const headers = { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
      const create = () => call("datasets", { method: "POST", body, headers, signal: sending.signal });
      const dataset = await retrying(create, sending.signal, sending.showOutage);
      // The upload outlives its view, but doesn't pull the user back from another.
      if (!signal.aborted) location.hash = path`#/datasets/${dataset.id}`;
      sending.followCheck(dataset);
    } catch (error) {
      if (sending.signal.aborted) return;
      if (signal.aborted) return sending.showFailure(error);
      sending.remove();
      showFaults(form, faults, error)?.focus();
    } finally {
      removeEventListener("beforeunload", warn);
      send.ariaDisabled = null;
    }
  }

  const zone = h(
    "label",
    { class: "drop", ondrop, ondragover: () => zone.classList.add("over"), ondragleave: () => zone.classList.remove("over") },
    file,
    chosen,
    h("small", {}, base ? "with new or relabelled samples, or choose one" : "or choose one"),
  );
  const form = h(
    "form",
    { class: "stack", onsubmit },
    zone,
    h("div", { class: "fields" }, !base && field("Task", task), field("Name", name), format.element),
    base && field("Samples to remove", remove, "One name or pattern a line, such as train/cats/*."),
    folded("Options", optionsHolder),
    draft.element,
    faults,
    send,
  );
  showFile();
  showTask();
  return form;
}
