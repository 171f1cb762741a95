// Two jobs side by side: scores, classes, curves and the settings that differ.

import { call, find, list, path, withQuery } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { bytes, duration, jobName, moment, number, setting, title } from "../core/format.js";
import { results } from "../core/jobs.js";
import { curves } from "../parts/curves.js";
import { table } from "../parts/table.js";
import {
  card, change, datasetLink, field, heading, jobBadge, jobLink, muted, notice, offer, scoreBar,
} from "../parts/widgets.js";

const NOT_SCORES = ["support", "threshold"];

export async function compareView({ query, signal }) {
  const named = ["a", "b"].map((key) => query.get(key) && call(path`jobs/${query.get(key)}`, { signal }));
  const [recent, ...given] = await Promise.all([list("jobs", { most: 200, signal }), ...named]);
  const jobs = new Map([...recent.items, ...given.filter(Boolean)].map((job) => [job.id, job]));
  const scored = [...jobs.values()].filter((job) => Object.keys(job.metrics).length || given.includes(job));
  const options = [["", "Choose a job"], ...scored.map((job) => [job.id, `${jobName(job)} · ${moment(job.created_at)}`])];
  const pickers = ["a", "b"].map((name, index) => offer(h("select", { name, onchange }), options, given[index]?.id));
  const outcome = h("div", { class: "region" });
  let turn = 0;

  async function side(job) {
    const [{ report }, { items: points }, dataset] = await Promise.all([
      results(job, signal),
      call(path`jobs/${job.id}/metrics`, { signal }),
      find(path`datasets/${job.dataset_id}`, { signal }),
    ]);
    return { job, report, points, dataset };
  }

  async function draw() {
    const own = ++turn;
    const chosen = pickers.map((picker) => jobs.get(picker.value));
    const content = chosen.every(Boolean)
      ? await Promise.all(chosen.map(side)).then(comparison, (error) => notice("error", error.message))
      : muted("Choose two jobs.");
    if (own === turn) fill(outcome, content);
  }

  function onchange() {
    history.replaceState(null, "", withQuery("#/compare", { a: pickers[0].value, b: pickers[1].value }));
    draw();
  }

  await draw();
  const fields = h("div", { class: "fields halves" }, field("Job A", pickers[0]), field("Job B", pickers[1]));
  return [heading("Compare"), card("Jobs", fields), outcome];
}

function comparison(sides) {
  const [a, b] = sides;
  const samples = sides.map(({ report }) => report && `${report.dataset.sha256} ${report.split}`);
  const metrics = [...new Set(sides.flatMap(({ job }) => Object.keys(job.metrics)))];
  const overall = metrics.map((metric) => ({ metric, a: a.job.metrics[metric], b: b.job.metrics[metric] }));
  const byClass = classRows(a.report?.per_class ?? new Map(), b.report?.per_class ?? new Map());
  const charts = curves(sides.map(({ job, points }, index) => ({ name: `${"AB"[index]}: ${jobName(job)}`, points })));
  const classColumn = { name: "Class", cell: (row) => row.name, by: (row) => row.name };
  const advice = "Evaluate one with the other as its baseline to compare them on the same samples.";
  return [
    samples.every(Boolean) && samples[0] !== samples[1] &&
      notice("warning", `These scores are of different datasets or splits. ${advice}`),
    card("Overview", overview(sides)),
    overall.length > 0 && card("Scores", table("Scores", SCORE_COLUMNS, overall)),
    charts && card("Curves", charts),
    byClass.length > 0 && card("By class", table("Scores by class", [classColumn, ...SCORE_COLUMNS], byClass)),
    card("Settings that differ", settings(sides)),
  ];
}

const difference = (row) => (row.a == null || row.b == null ? null : row.b - row.a);

const SCORE_COLUMNS = [
  { name: "Metric", cell: (row) => title(row.metric), by: (row) => row.metric },
  { name: "A", cell: (row) => scoreBar(row.a), by: (row) => row.a },
  { name: "B", cell: (row) => scoreBar(row.b), by: (row) => row.b },
  { name: "B − A", cell: (row) => change(row.metric, difference(row)), by: difference, numeric: true },
];

const classRows = (a, b) =>
  [...new Set([...a.keys(), ...b.keys()])].flatMap((name) =>
    Object.keys({ ...a.get(name), ...b.get(name) })
      .filter((metric) => !NOT_SCORES.includes(metric))
      .map((metric) => ({ name, metric, a: a.get(name)?.[metric], b: b.get(name)?.[metric] })),
  );

const pairs = (label, first, rows) =>
  table(label, [first, "A", "B"].map((name, index) => ({ name, cell: (row) => row[index] })), rows);

function overview(sides) {
  const rows = [
    ["Job", ({ job }) => [jobLink(job), " ", jobBadge(job)]],
    ["Action", ({ job }) => [job.action, " ", h("small", {}, job.pipeline)]],
    ["Dataset", ({ dataset }) => (dataset ? datasetLink(dataset) : "Deleted")],
    ["Scored on", ({ report }) => report?.split && `${number(report.samples)} samples of ${report.split}`],
    ["Parameters", ({ report }) => report?.training && number(report.training.parameters)],
    ["Training time", ({ report }) => report?.training && duration(report.training.seconds_of_last_attempt)],
    ["ONNX file", ({ report }) => report?.parity && `${report.precision}, ${bytes(report.model.size)}`],
  ].map(([name, cell]) => [name, ...sides.map(cell)]);
  return pairs("Overview", "Fact", rows.filter(([, a, b]) => a || b));
}

const flat = (values, prefix = "") =>
  Object.entries(values).flatMap(([key, value]) =>
    value?.constructor === Object ? flat(value, `${prefix}${key}.`) : [[prefix + key, value]],
  );

function settings(sides) {
  const [a, b] = sides.map(({ job }) => new Map(flat(job.resolved_spec ?? job.spec)));
  const rows = [...new Set([...a.keys(), ...b.keys()])]
    .map((key) => [h("code", {}, key), setting(a.get(key)), setting(b.get(key))])
    .filter(([, first, second]) => first !== second);
  return rows.length ? pairs("Settings that differ", "Setting", rows) : muted("The settings are the same.");
}
