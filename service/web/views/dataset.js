// One dataset: its samples, classes, findings, versions and jobs.

import { call, find, list, path, withQuery } from "../core/api.js";
import { h, region } from "../core/dom.js";
import { anything, bytes, datasetName, moment, number, title } from "../core/format.js";
import { primaryMetrics } from "../core/jobs.js";
import { live } from "../core/live.js";
import { gallery } from "../parts/files.js";
import { jobTable } from "../parts/job-table.js";
import { paged } from "../parts/paged.js";
import { table } from "../parts/table.js";
import { uploadForm } from "../parts/upload.js";
import {
  badge, card, chips, columns, datasetLink, facts, folded, heading, linkButton, muted, notice, tiles,
} from "../parts/widgets.js";

const MOST_CLASSES = 60;
const MOST_BASES = 60;

export async function datasetView({ id, signal }) {
  const primary = await primaryMetrics();
  const render = (items) => items.length > 0 && card("Jobs", jobTable(items, primary));
  const [top, wide, narrow] = [region(header), region(contents), region(about)];
  const [first, jobs] = await Promise.all([
    call(path`datasets/${id}`, { signal }),
    paged("jobs", { query: () => ({ dataset_id: id }), render, signal }),
  ]);
  const [bases, form] = [await basesOf(first, signal), h("div")];
  const newVersion = card("New version", folded("Add, relabel or remove samples", form));

  function contents(dataset, samples) {
    if (dataset.status === "checking") return checking(dataset);
    const areCharacters = dataset.classes.every((name) => [...name].length === 1);
    const pictures = samples.map(({ key, split, classes, picture }) => ({
      route: path`datasets/${id}/samples/${picture}`,
      name: key,
      note: [split, classes.join(areCharacters ? " " : ", ")].filter(Boolean).join(" · "),
    }));
    const shown = pictures.length ? gallery(pictures, signal) : muted("This dataset has no sample pictures.");
    return [dataset.status === "ready" && [overview(dataset), card("Samples", shown)], findings(dataset)];
  }

  await live(signal, 700, async () => {
    const dataset = await call(path`datasets/${id}`, { signal });
    const [samples, versions] = await Promise.all([
      call(path`datasets/${id}/samples`, { signal }),
      list("datasets", { query: { base_id: id }, signal }),
    ]);
    top.show(dataset);
    wide.show(dataset, samples.items);
    narrow.show(dataset, bases, versions.items);
    // The form depends on the task, which may be known only now.
    if (dataset.status === "ready" && !form.firstChild) form.append(await uploadForm(dataset, signal));
    newVersion.hidden = dataset.status !== "ready";
    return [dataset, ...versions.items].some((each) => each.status === "checking");
  });
  return [top, columns([wide, jobs.element, newVersion], narrow)];
}

/** Oldest first. Null stands for one that was deleted. */
async function basesOf(dataset, signal) {
  const line = [dataset];
  while (line[0]?.base_id && line.length <= MOST_BASES) {
    line.unshift(await find(path`datasets/${line[0].base_id}`, { signal }));
  }
  return line.slice(0, -1);
}

function header(dataset) {
  const train = linkButton("Start a job", withQuery("#/jobs/new", { dataset: dataset.id }), "primary");
  return [
    heading(datasetName(dataset), badge(dataset.status), dataset.task && dataset.status !== "invalid" && train),
    dataset.error && notice("error", dataset.error.message),
  ];
}

const checking = (dataset) =>
  card(
    "Checking",
    h("progress", { value: dataset.progress, "aria-label": "Checked" }),
    muted(dataset.waiting_reason ?? "Reading the labels and decoding every file."),
  );

function overview({ splits, classes }) {
  const rest = classes.slice(MOST_CLASSES);
  const counts = Object.entries(splits).map(([split, count]) => [title(split), number(count)]);
  return card(
    "Splits and classes",
    tiles([...counts, ["Classes", number(classes.length)]]),
    chips(classes.slice(0, MOST_CLASSES)),
    rest.length > 0 && folded(`${number(rest.length)} more`, chips(rest)),
  );
}

function findings(dataset) {
  const told = (finding) => [finding.file && h("div", {}, h("code", {}, finding.file)), finding.message];
  const columns = [
    { name: "Severity", cell: (finding) => badge(finding.severity) },
    { name: "Finding", cell: told },
    { name: "Code", cell: (finding) => h("small", { class: "whole" }, finding.code), by: (finding) => finding.code },
  ];
  if (!dataset.findings.length) return card("Findings", muted("The check found nothing wrong."));
  return card("Findings", table("Findings", columns, dataset.findings, { most: 20 }));
}

function about(dataset, bases, versions) {
  const step = (one, attributes) =>
    h(
      "li",
      attributes,
      h("div", {}, one === dataset ? h("strong", {}, datasetName(one)) : datasetLink(one), " ", badge(one.status)),
      h("small", {}, moment(one.created_at), one.status === "ready" && ` · ${anything(one.splits)}`),
    );
  return [
    card(
      "About",
      facts([
        ["Task", dataset.task && title(dataset.task)],
        ["Format", dataset.format],
        ["Size", dataset.size && bytes(dataset.size)],
        ["Folder", dataset.path],
        ["Copied from", dataset.url],
        ["Created", moment(dataset.created_at)],
        ["Id", h("code", {}, dataset.id)],
      ]),
    ),
    card(
      "Versions",
      h(
        "ol",
        { class: "line" },
        bases.map((base) => (base ? step(base) : h("li", { class: "muted" }, "A dataset that was deleted"))),
        step(dataset, { "aria-current": "true" }),
        versions.toReversed().map((version) => step(version, { class: "child" })),
      ),
    ),
  ];
}
