// What an export proved about its file, and what a reduced precision or another resize costs.

import { h } from "../core/dom.js";
import { anything, bytes, number, score, title } from "../core/format.js";
import { table } from "../parts/table.js";
import { badge, card, change, facts, factsOf, folded, muted } from "../parts/widgets.js";

export function proof(report, source) {
  if (!report.parity) return null;
  if (!report.model) return card("Over budget", source, facts([budget(report)]), precisions(report));
  const checkColumns = [
    { name: "Result", cell: () => badge("passed") }, // An export that fails a check leaves no report.
    { name: "Check", cell: ([name]) => name },
    { name: "Found", cell: ([, found]) => found },
  ];
  const { batch_sizes: batches, edge_cases: edges, frame_sizes: frames, score_on_other_inputs: other } = report.parity;
  return card(
    "The export's proof",
    source,
    table("Checks", checkColumns, checks(report)),
    facts([
      ["Verified on", anything(report.verified_on)],
      budget(report),
      ["Batch sizes tried", anything(batches)],
      frames && ["Frame sizes tried", frames.map((size) => size.join("×")).join(", ")],
      edges?.length > 0 && ["Edge cases tried", anything(edges)],
      other && ["On other inputs", `${title(other.metric)} ${score(report.metrics[other.metric])}; trained ${score(other.trained)}`],
      ["Resized by OpenCV", opencv(report)],
      ["SHA-256", h("code", {}, report.model.sha256)],
    ]),
    precisions(report),
    report.reduction && folded(`How it was reduced to ${report.precision}`, factsOf(report.reduction)),
    folded("Inputs, outputs and operators", tensors(report), muted(anything(report.operators))),
  );
}

/** The report's `parity` is always of the fp32 graph. Its `metrics` are those of the file that is offered. */
function checks({ parity, reduction, frames, opset, precision, metrics }) {
  const graph = reduction ? "The fp32 graph" : "The file";
  const { final, score: scored } = parity;
  const close = Object.entries(parity.continuous ?? {});
  return [
    ["ONNX checker", `Standard operators of opset ${opset}`],
    ...close.map(([name, { max_abs_error: error, tolerance }]) => [
      ["Tensor ", h("code", {}, name)],
      `${graph} differs from PyTorch by ${number(error)}; ${number(tolerance)} is allowed`,
    ]),
    final && ["Final predictions", `${graph} matches ${number(final.matched)} of PyTorch's ${number(final.total)}`],
    scored && [
      title(scored.metric),
      [
        `${score(metrics[scored.metric])} from the file, `,
        // A file that takes frames is scored at the images' own size, but held against training on antialiased ones.
        (reduction || frames) &&
          `${score(scored.exported)} from ${graph.toLowerCase()}${frames ? " on antialiased images" : ""}, `,
        `${score(scored.trained)} in training`,
      ],
    ],
    reduction && [
      `Cost of ${precision}`,
      `${title(reduction.metric)} drops by ${score(reduction.drop)}; ${reduction.allowed} is allowed`,
    ],
  ].filter(Boolean);
}

function opencv({ opencv_resize: resized, metrics }) {
  if (!resized?.metrics) return resized?.skipped;
  return Object.entries(resized.metrics).map(([name, value]) => {
    const difference = value == null || metrics[name] == null ? null : value - metrics[name];
    return h("div", {}, `${title(name)} ${score(value)} (`, change(name, difference), ")");
  });
}

function budget({ max_bytes: size, max_latency_ms: latency }) {
  return ["Budget", [size && bytes(size), latency && `${latency} ms`].filter(Boolean).join(", ") || null];
}

function precisions({ comparison }) {
  if (!comparison) return null;
  const metric = (name) => ({ name: title(name), cell: ([, row]) => score(row.metrics[name]), numeric: true });
  const columns = [
    { name: "Precision", cell: ([name]) => name },
    { name: "Size", cell: ([, row]) => bytes(row.size), numeric: true },
    { name: "Latency", cell: ([, row]) => `${anything(row.latency_ms)} ms`, numeric: true },
    { name: "Batch", cell: ([, row]) => row.batch, numeric: true },
    { name: "Threads", cell: ([, row]) => row.threads, numeric: true },
    ...Object.keys(comparison.fp32.metrics).map(metric),
  ];
  return table("Precisions", columns, Object.entries(comparison));
}

const tensors = (report) =>
  facts(
    ["inputs", "outputs"].flatMap((side) =>
      Object.entries(report[side]).map(([name, about]) => [`${title(side).slice(0, -1)} ${name}`, anything(about)]),
    ),
  );
