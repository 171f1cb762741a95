// All jobs, newest first.

import { call, pipelines, withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { title } from "../core/format.js";
import { primaryMetrics } from "../core/jobs.js";
import { jobTable } from "../parts/job-table.js";
import { paged } from "../parts/paged.js";
import { card, field, heading, linkButton, muted, offer } from "../parts/widgets.js";

const STATUSES = ["queued", "running", "paused", "succeeded", "failed", "cancelled"];

export async function jobsView({ query, signal }) {
  const primary = await primaryMetrics();
  const filter = (name, values) =>
    offer(h("select", { name, onchange }), [["", "Any"], ...values.map((one) => [one, title(one)])], query.get(name));
  const status = filter("status", STATUSES);
  const action = filter("action", [...new Set((await pipelines()).flatMap((pipeline) => pipeline.actions))]);
  const filters = () => ({ status: status.value, action: action.value });
  const { element, refresh } = await paged("jobs", {
    query: filters,
    extra: () => call("aliases", { signal }),
    render: (jobs, aliases) => (jobs.length ? jobTable(jobs, primary, aliases.items) : muted("No jobs to show.")),
    signal,
  });

  function onchange() {
    history.replaceState(null, "", withQuery("#/jobs", filters()));
    refresh();
  }

  return [
    heading("Jobs", null, linkButton("Start a job", "#/jobs/new", "primary")),
    card("All jobs", h("div", { class: "fields" }, field("Status", status), field("Action", action)), element),
  ];
}
