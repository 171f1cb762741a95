// One job: live while it runs, and then its results with those of the steps that followed it.

import { call, list, path, pipelines, withQuery } from "../core/api.js";
import { h, region } from "../core/dom.js";
import { duration, jobName, moment, number, percent, title } from "../core/format.js";
import { MODEL_HOLDERS, MODEL_MAKERS, hasResults, isFinal, primaryMetrics, results } from "../core/jobs.js";
import { live } from "../core/live.js";
import { activity } from "../parts/activity.js";
import { downloads } from "../parts/files.js";
import { aliasMarks } from "../parts/job-table.js";
import { ancestry, lineage } from "../parts/lineage.js";
import {
  button, card, columns, facts, folded, heading, jobBadge, jobLink, linkButton, muted, notice,
} from "../parts/widgets.js";
import { baseline, gates, trainedOn } from "../report/judgement.js";
import { changes, pruning, teacher, timing } from "../report/making.js";
import { proof } from "../report/proof.js";
import { confusion, scores, worst } from "../report/scores.js";
import { trials } from "../report/sweep.js";

export async function jobView({ id: idOrAlias, signal }) {
  const first = await call(path`jobs/${idOrAlias}`, { signal });
  const { id } = first;
  const [primary, catalogue, earlier] = await Promise.all([primaryMetrics(), pipelines(), ancestry(first, signal)]);
  const actions = catalogue.find((pipeline) => pipeline.name === first.pipeline)?.actions ?? [];
  const running = activity(id, signal);
  const loaded = new Map(); // By job. Results never change.
  const reportOf = (job) => job && loaded.get(job.id)?.report;
  const faults = h("div", { class: "region" });
  let ended = false;

  const control = (verb, attributes) => {
    const act = async () => {
      if (verb === "cancel" && !confirm("Cancel this job? It can't be resumed, and jobs that wait for it fail.")) return;
      await call(path`jobs/${id}/${verb}`, { method: "POST" });
      refresh();
    };
    return button(title(verb), act, attributes, faults);
  };
  const top = region((job, aliases) => {
    const controls = [
      job.status === "paused" ? control("resume", { class: "primary" }) : !job.requested && control("pause"),
      job.requested !== "cancel" && control("cancel", { class: "danger" }),
    ];
    const beside = [h("span", { role: "status" }, jobBadge(job)), aliasMarks(job, aliases)];
    return heading(jobName(job), beside, isFinal(job.status) ? nextSteps(job, actions) : controls);
  });
  const state = region(progress);
  const verdicts = region((job, judge) => [
    reportOf(job) && [gates(reportOf(job)), baseline(reportOf(job))],
    reportOf(judge) && gates(reportOf(judge), muted("From ", jobLink(judge), ".")),
  ]);
  const sweep = region(trials);
  const quality = region((job) => {
    const report = reportOf(job);
    return report && [scores(report), trainedOn(report), confusion(report), worst(report, job, signal)];
  });
  const making = region((job, exported) => [
    reportOf(job) && [changes, teacher, pruning, proof].map((section) => section(reportOf(job))),
    reportOf(exported) && proof(reportOf(exported), muted("From ", jobLink(exported), ".")),
  ]);
  const files = region((job, exported) => {
    const of = (one) => downloads(one, loaded.get(one.id).artifacts);
    const more = exported && [muted("From ", jobLink(exported), ":"), of(exported)];
    return hasResults(job) && card("Downloads", of(job), more);
  });
  const family = region((job, children, aliases) => lineage(job, earlier, children, aliases, primary));
  const summary = region((job) => [about(job), reportOf(job) && timing(reportOf(job))]);
  const spec = region((values) => h("pre", { class: "log", tabindex: 0 }, JSON.stringify(values, null, 2)));

  const refresh = await live(signal, 1000, async () => {
    // The job is read first, so that nothing from before its end is missed.
    const job = await call(path`jobs/${id}`, { signal });
    const [{ items: children }, { items: aliases }] = await Promise.all([
      list("jobs", { query: { parent_id: id }, signal }),
      call("aliases", { signal }),
      ended || running.refresh(),
    ]);
    ended = isFinal(job.status);
    const done = children.filter(hasResults);
    const exported = done.find((child) => child.action === "export");
    const judge = done.find((child) => child.spec.gates?.length);
    for (const each of [job, exported, judge]) {
      if (each && hasResults(each) && !loaded.has(each.id)) loaded.set(each.id, await results(each, signal));
    }
    // What changes every second is left out, so that only the progress is redrawn.
    const calm = (one) => one && { ...one, progress: null, waiting_reason: null, chain_status: null };
    const isTrial = (child) => child.trial != null;
    top.show(calm(job), aliases);
    state.show(job);
    verdicts.show(calm(job), calm(judge));
    if (job.action === "sweep") sweep.show(calm(job), children.filter(isTrial).map(calm), reportOf(job)?.sweep, primary(job));
    for (const part of [quality, summary]) part.show(calm(job));
    for (const part of [making, files]) part.show(calm(job), calm(exported));
    family.show(calm(job), children.filter((child) => !isTrial(child)).map(calm), aliases);
    spec.show(job.resolved_spec ?? job.spec);
    return ![job.status, job.chain_status, ...children.map((child) => child.status)].every(isFinal);
  });
  const wide = [state, verdicts, sweep, quality, running.charts, making, running.journal];
  return [top, faults, columns([wide, card("Spec", folded("Every setting", spec))], [files, family, summary])];
}

function nextSteps(job, actions) {
  const start = (text, action) =>
    actions.includes(action) && linkButton(text, withQuery("#/jobs/new", { action, parent: job.id }));
  const succeeded = job.status === "succeeded";
  return [
    succeeded && MODEL_MAKERS.includes(job.action) && [start("Retrain", "train"), start("Export", "export")],
    succeeded && MODEL_HOLDERS.includes(job.action) && [
      start("Evaluate", "evaluate"),
      linkButton("Set alias", withQuery("#/aliases", { job: job.id })),
    ],
    hasResults(job) && linkButton("Compare", withQuery("#/compare", { a: job.id })),
  ];
}

function progress(job) {
  if (isFinal(job.status)) return job.error && notice("error", h("code", {}, job.error.code), " ", job.error.message);
  const { fraction, stage, step, epoch, eta_seconds: left } = job.progress;
  const told = [
    percent(fraction),
    stage,
    epoch != null && `epoch ${number(epoch)}`,
    step != null && job.action !== "sweep" && `step ${number(step)}`,
    job.status === "running" && left != null && `about ${duration(left)} left`,
  ];
  return card(
    "Progress",
    h("progress", { value: fraction, "aria-label": "Done" }),
    muted(told.filter(Boolean).join(" · ")),
    job.waiting_reason && notice("info", job.waiting_reason),
    job.requested && notice("info", `The job has been asked to ${job.requested}.`),
  );
}

function about(job) {
  const seconds = job.started_at && job.finished_at && (new Date(job.finished_at) - new Date(job.started_at)) / 1000;
  return card(
    "About",
    facts([
      ["Action", job.action],
      ["Pipeline", job.pipeline],
      ["Preset", job.spec.preset],
      ["Backbone", job.spec.model?.backbone],
      ["Trial", job.trial],
      ["Moves alias", job.alias && `@${job.alias}`],
      ["Attempt", job.attempt > 1 && job.attempt],
      ["Created", moment(job.created_at)],
      ["Took", seconds && duration(seconds)],
      ["Id", h("code", {}, job.id)],
    ]),
  );
}
