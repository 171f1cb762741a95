// Line charts of training curves.

import { fill, h, svg } from "../core/dom.js";
import { number, title } from "../core/format.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [300, 170, 46, 10, 8, 22];
const MOST_POINTS = 600;
const BOOKKEEPING = ["share_done"];

/** A chart for each value in `runs`, which are `{name, points}` with points as the API gives them. */
export function curves(runs) {
  const names = new Set(runs.flatMap((run) => run.points.flatMap((point) => Object.keys(point.values))));
  const rank = (name) => (name === "loss" ? 0 : name.startsWith("val_") ? 1 : name === "lr" ? 3 : 2);
  const charts = [...names]
    .filter((name) => !BOOKKEEPING.includes(name))
    .sort((a, b) => rank(a) - rank(b))
    .map((name) => chart(caption(name), runs.map((run) => thinned(run.points, name))))
    .filter(Boolean);
  if (!charts.length) return null;
  const legend = runs.map((run, index) => h("li", { class: `series-${index}` }, run.name));
  return [runs.length > 1 && h("ul", { class: "legend" }, legend), h("div", { class: "charts" }, charts)];
}

/** Every other curve is a term of the loss, even one that is named after the score that it improves. */
const caption = (name) => (/^val_|^lr$|loss$/.test(name) ? title(name) : `${title(name)} loss`);

function thinned(points, name) {
  const all = points.filter((point) => point.values[name] != null).map((point) => [point.step, point.values[name]]);
  const stride = Math.ceil(all.length / MOST_POINTS);
  return all.filter((_, index) => index % stride === 0 || index === all.length - 1);
}

/** Round values that enclose the range. */
function ticks(low, high) {
  if (high - low < 1e-12) [low, high] = [Math.min(0, low), Math.max(0, high) || (low ? 0 : 1)];
  const power = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power * 4.001 >= high - low);
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  return Array.from({ length: last - first + 1 }, (_, index) => Number(((first + index) * step).toPrecision(10)));
}

function chart(name, lines) {
  const all = lines.flat();
  if (!all.length) return null;
  const values = all.map(([, value]) => value);
  const levels = ticks(Math.min(...values), Math.max(...values));
  const end = Math.max(1, ...all.map(([step]) => step));
  const x = (step) => LEFT + ((WIDTH - LEFT - RIGHT) * step) / end;
  const y = (value) => TOP + ((HEIGHT - TOP - BOTTOM) * (levels.at(-1) - value)) / (levels.at(-1) - levels[0]);
  const [readout, dots] = [h("small"), svg("g")];

  function mark(step) {
    const nearest = (best, point) => (!best || Math.abs(point[0] - step) < Math.abs(best[0] - step) ? point : best);
    const found = lines.map((line) => line.reduce(nearest, null));
    const dot = (point, index) => svg("circle", { class: `series-${index}`, cx: x(point[0]), cy: y(point[1]), r: 3 });
    fill(dots, found.map((point, index) => point && dot(point, index)));
    const where = lines.length === 1 && ` at step ${number(found[0][0])}`;
    fill(readout, found.map((point) => number(point?.[1])).join(" and "), where);
  }

  function onpointermove(event) {
    const frame = event.currentTarget.getBoundingClientRect();
    mark((end * (((event.clientX - frame.left) * WIDTH) / frame.width - LEFT)) / (WIDTH - LEFT - RIGHT));
  }

  mark(end);
  const label = `${name} by step, between ${number(Math.min(...values))} and ${number(Math.max(...values))}`;
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label };
  const trace = (line) => line.map(([step, value]) => `${x(step).toFixed(1)},${y(value).toFixed(1)}`).join(" ");
  const drawing = svg(
    "svg",
    { ...frame, onpointermove, onpointerleave: () => mark(end) },
    levels.map((level) => [
      svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(level), y2: y(level) }),
      svg("text", { x: LEFT - 6, y: y(level) + 4, "text-anchor": "end" }, number(level)),
    ]),
    svg("text", { x: LEFT, y: HEIGHT - 4 }, "0"),
    svg("text", { x: WIDTH - RIGHT, y: HEIGHT - 4, "text-anchor": "end" }, `step ${number(end)}`),
    lines.map((line, index) => svg("polyline", { class: `series-${index}`, points: trace(line) })),
    dots,
  );
  return h("figure", { class: "chart" }, h("figcaption", {}, h("span", {}, name), readout), drawing);
}
