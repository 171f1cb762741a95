// The form that starts a job. Dry runs supply its defaults and its errors, and only what the user gave is sent.

import { call, find, list, path, pipelines } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { datasetName, jobName, moment, title } from "../core/format.js";
import { MODEL_HOLDERS, MODEL_MAKERS } from "../core/jobs.js";
import { clearFaults, showFaults } from "../parts/faults.js";
import { schemaForm } from "../parts/schema-form.js";
import { card, field, heading, linkButton, muted, notice, offer } from "../parts/widgets.js";

const FOLLOWERS = { evaluate: "Evaluate it, and go on only if it passes the gates", export: "Export it to ONNX" };
const NEEDS_NO_MODEL = ["train", "sweep", "convert"];
const DELAY_MS = 250;

/** The datasets and models that can be chosen. Those that the address names may be older than the lists reach. */
async function choices(query, signal) {
  const named = (kind, id) => id && find(`${kind}/${path`${id}`}`, { signal });
  const [datasets, jobs, aliases, dataset, parent] = await Promise.all([
    list("datasets", { most: 200, signal }),
    list("jobs", { query: { status: "succeeded" }, most: 200, signal }),
    call("aliases", { signal }),
    named("datasets", query.get("dataset")),
    named("jobs", query.get("parent")),
  ]);
  const distinct = (items) => [...new Map(items.filter(Boolean).map((item) => [item.id, item])).values()];
  const aliased = aliases.items.map(async ({ name, job_id: id }) => {
    const job = jobs.items.find((each) => each.id === id) ?? (await named("jobs", id));
    return { value: `@${name}`, text: `@${name}`, job };
  });
  const models = distinct([...jobs.items, parent])
    .filter((job) => MODEL_HOLDERS.includes(job.action) && (job.trial == null || job.id === parent?.id))
    .map((job) => ({ value: job.id, text: `${jobName(job)} · ${moment(job.created_at)}`, job }));
  return {
    datasets: distinct([...datasets.items, dataset]).filter((each) => each.task && each.status !== "invalid"),
    models: [...(await Promise.all(aliased)), ...models].filter((model) => model.job),
  };
}

export async function newJobView({ query, signal }) {
  const [catalogue, { datasets, models }] = await Promise.all([pipelines(), choices(query, signal)]);
  if (!datasets.length) {
    return [heading("Start a job"), card("A job needs a dataset", linkButton("Add a dataset", "#/datasets", "primary"))];
  }
  const byName = (name) => catalogue.find((each) => each.name === name);
  const [action, parent, dataset, pipeline] = ["action", "parent_id", "dataset_id", "pipeline"].map((name) =>
    h("select", { name, onchange: () => arrange() }),
  );
  const name = h("input", { name: "name", autocomplete: "off" });
  const alias = h("input", { name: "alias", autocomplete: "off" });
  const device = offer(h("select", { name: "device" }), ["auto", "cpu", "cuda"].map((one) => [one, one]));
  const priority = h("input", { name: "priority", type: "number", placeholder: 0 });
  const limit = h("input", { name: "time_limit_seconds", type: "number", step: "any", placeholder: "None" });
  const start = h("button", { class: "primary" }, "Start");
  const [settings, followers, faults, warnings] = [0, 1, 2, 3].map(() => h("div", { class: "region" }));
  const pipelineHelp = h("span");
  let [spec, steps, built, timer, trying, once] = [null, [], null, null, null, null];

  /** Each choice narrows those after it. */
  function arrange(wanted = {}) {
    const runsFiles = ["evaluate", "infer"].includes(action.value);
    const usable = models.filter(({ value, job }) => {
      const hasWeights = MODEL_MAKERS.includes(job.action) || value.startsWith("@");
      return action.value !== "convert" && (runsFiles || hasWeights);
    });
    const isOptional = NEEDS_NO_MODEL.includes(action.value);
    const none = ["", isOptional ? "None" : "Choose a model"];
    offer(parent, [none, ...usable.map(({ value, text }) => [value, text])], wanted.parent);
    const model = usable.find(({ value }) => value === parent.value)?.job;
    const source = model && byName(model.pipeline);
    const fitting = datasets.filter((each) => !source || each.task === source.task);
    const listed = fitting.map((each) => [each.id, `${datasetName(each)} · ${moment(each.created_at)}`]);
    offer(dataset, source ? [["", "The model's own"], ...listed] : listed, wanted.dataset);
    const task = source?.task ?? fitting.find((each) => each.id === dataset.value).task;
    const able = catalogue.filter((each) => each.task === task);
    const offered = source && action.value !== "distill" ? [source] : able;
    offer(pipeline, offered.map((each) => [each.name, each.name]), pipeline.value || source?.name);
    build(byName(pipeline.value));
  }

  function build(chosen) {
    if (built === `${chosen.name} ${action.value}`) return;
    built = `${chosen.name} ${action.value}`;
    const rivals = models.filter(({ job }) => byName(job.pipeline)?.task === chosen.task);
    const hints = {
      metric: chosen.metrics.map((metric) => [metric, title(metric)]),
      baseline_id: rivals.map(({ value, text }) => [value, text]),
    };
    fill(pipelineHelp, chosen.summary);
    spec = schemaForm(chosen.schemas[action.value] ?? { properties: {} }, "spec", { hints });
    fill(settings, spec.element);
    steps = (MODEL_MAKERS.includes(action.value) ? Object.keys(FOLLOWERS) : []).map((next) => {
      const own = schemaForm(chosen.schemas[next], next, { hints });
      const fold = h("details", { open: next === "evaluate" }, h("summary", {}, `${title(next)} settings`), own.element);
      const show = () => (fold.hidden = !box.checked);
      const isUsual = next === "export" && action.value !== "prune";
      const box = h("input", { type: "checkbox", name: `then_${next}`, checked: isUsual, onchange: show });
      show();
      return { action: next, box, own, element: [h("label", { class: "check" }, box, FOLLOWERS[next]), fold] };
    });
    fill(followers, steps.length > 0 && card("Then", steps.map((step) => step.element)));
  }

  const chosenSteps = () => steps.filter((step) => step.box.checked);

  function body() {
    const text = (input) => input.value.trim() || undefined;
    const amount = (input) => (input.value ? Number(input.value) : undefined);
    const then = chosenSteps().map((step) => ({ action: step.action, spec: step.own.value() }));
    const job = {
      action: action.value,
      parent_id: text(parent),
      dataset_id: text(dataset),
      pipeline: pipeline.value,
      name: text(name),
      device: device.value,
      priority: amount(priority),
      time_limit_seconds: amount(limit),
      spec: spec.value(),
      then: then.length ? then : undefined,
    };
    (then.at(-1) ?? job).alias = text(alias);
    return job;
  }

  /** The API names a later step by its place, and the form by its action. */
  function refuse(error) {
    const renamed = (error.errors ?? []).map(({ field: at, message }) => ({
      field: at
        .replace(/^then\.\d+\.alias$/, "alias")
        .replace(/^then\.(\d+)\.spec/, (_, index) => chosenSteps()[index]?.action),
      message,
    }));
    return showFaults(form, faults, { message: error.message, errors: renamed });
  }

  async function dryRun() {
    trying?.abort();
    trying = new AbortController();
    const own = AbortSignal.any([signal, trying.signal]);
    try {
      const plan = await call("jobs", { method: "POST", query: { dry_run: true }, json: body(), signal: own });
      clearFaults(form, faults);
      spec.showDefault(plan.spec);
      chosenSteps().forEach((step, index) => step.own.showDefault(plan.then[index]?.spec));
      fill(warnings, plan.warnings.map((warning) => notice("warning", warning)));
    } catch (error) {
      if (!own.aborted) refuse(error);
    }
  }

  function oninput() {
    once = null;
    clearTimeout(timer);
    timer = setTimeout(dryRun, DELAY_MS);
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (start.ariaDisabled) return;
    start.ariaDisabled = "true";
    clearTimeout(timer);
    trying?.abort();
    // Pressing again after a lost reply gives the same job, and not a second one.
    once ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
    try {
      const job = await call("jobs", { method: "POST", json: body(), headers: { "Idempotency-Key": once } });
      if (!signal.aborted) location.hash = path`#/jobs/${job.id}`;
    } catch (error) {
      refuse(error)?.focus();
    } finally {
      start.ariaDisabled = null;
    }
  }

  const fields = (...all) => h("div", { class: "fields" }, all);
  const form = h(
    "form",
    { class: "stack", novalidate: true, oninput, onchange: oninput, onsubmit },
    card(
      "What to run",
      fields(
        field("Action", action),
        field("Model", parent, "The one to start from, learn from or work on."),
        field("Dataset", dataset),
        field("Pipeline", pipeline, pipelineHelp),
      ),
    ),
    card("Settings", muted("An empty field shows its default. Only what you fill in is sent."), settings),
    followers,
    card(
      "Name and scheduling",
      fields(
        field("Name", name),
        field("Alias", alias, "Moved to the model once every step has succeeded."),
        field("Device", device),
        field("Priority", priority, "Higher runs first."),
        field("Time limit in seconds", limit),
      ),
    ),
    h("div", { class: "submit" }, start, h("div", { class: "stack" }, faults, warnings)),
  );
  const actions = [...new Set(catalogue.flatMap((each) => each.actions))];
  offer(action, actions.map((one) => [one, title(one)]), query.get("action"));
  arrange({ parent: query.get("parent"), dataset: query.get("dataset") });
  await dryRun();
  return [heading("Start a job"), form];
}
