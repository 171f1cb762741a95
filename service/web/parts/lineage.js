// Where a job's model came from, and what was made of it.

import { find, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { jobName, score, title } from "../core/format.js";
import { aliasMarks } from "./job-table.js";
import { card, datasetLink, jobBadge, jobLink } from "./widgets.js";

const MOST_ANCESTORS = 60;

/** The job and its ancestors, oldest first, each with its dataset. `cut` says why the line ends early. */
export async function ancestry(job, signal) {
  const jobs = [job];
  let cut = null;
  while (jobs[0].parent_id && !cut) {
    const parent = await find(path`jobs/${jobs[0].parent_id}`, { signal });
    if (!parent) cut = "A job that was deleted";
    else if (jobs.length > MOST_ANCESTORS) cut = "Earlier jobs";
    else jobs.unshift(parent);
  }
  const ids = [...new Set(jobs.map((each) => each.dataset_id))];
  const found = await Promise.all(ids.map((id) => find(path`datasets/${id}`, { signal })));
  return { cut, line: jobs.map((each) => ({ job: each, dataset: found[ids.indexOf(each.dataset_id)] })) };
}

export function lineage(job, { cut, line }, children, aliases, primary) {
  function step(each, dataset, attributes) {
    const metric = primary(each);
    const result = each.metrics[metric] != null && ` · ${title(metric)} ${score(each.metrics[metric])}`;
    const data = dataset !== undefined && [" on ", dataset ? datasetLink(dataset) : "a deleted dataset"];
    const name = each.id === job.id ? h("strong", {}, jobName(each)) : jobLink(each);
    const first = h("div", {}, name, " ", jobBadge(each), " ", aliasMarks(each, aliases));
    return h("li", attributes, first, h("small", {}, each.action, data, result));
  }
  return card(
    "Lineage",
    h(
      "ol",
      { class: "line" },
      cut && h("li", { class: "muted" }, cut),
      line.slice(0, -1).map((earlier) => step(earlier.job, earlier.dataset)),
      step(job, line.at(-1).dataset, { "aria-current": "true" }),
      children.toReversed().map((child) => step(child, undefined, { class: "child" })),
    ),
  );
}
