// A leaderboard's entries against their dates, for a series of checkpoints.

import { html, useMemo, useState } from "../vendor/htm-preact.js";
import { axis, Chart, level, stroke } from "../chart.js";
import { counted, interval, isExact, padded, score } from "../format.js";

const MOST_JOINED = 40;
const MOST_NAMED = 12;
const DAY = 86400;

/** Without the owner, as in meta-llama/, where that leaves the names distinct. */
function shortNames(entries) {
  const ends = entries.map(({ name }) => name.split("/").at(-1));
  return new Set(ends).size === new Set(entries.map(({ name }) => name)).size ? ends : entries.map(({ name }) => name);
}

const gap = ([left, top, right, bottom], [x, y]) => Math.hypot(Math.max(left - x, 0, x - right), Math.max(top - y, 0, y - bottom));

/** The chosen model first, then the highest. A name that would cover another, or could be taken for another point's, is left to the table. */
function drawNames(plot, colours, { dated, chosen }, points) {
  const { ctx, bbox } = plot;
  const [names, size] = [shortNames(dated), 12 * devicePixelRatio];
  const taken = points.map(([x, y]) => [x - size / 3, y - size / 3, x + size / 3, y + size / 3]);
  const isFree = (box) => taken.every((other) => box[2] < other[0] || other[2] < box[0] || box[3] < other[1] || other[3] < box[1]);
  const fits = (box) => box[0] >= bbox.left && box[2] <= bbox.left + bbox.width && box[1] >= 0 && box[3] <= bbox.top + bbox.height;
  const order = [...dated.keys()].sort((a, b) => (dated[b] === chosen) - (dated[a] === chosen) || dated[b].estimate - dated[a].estimate);
  ctx.save();
  Object.assign(ctx, { font: `${size}px system-ui`, textAlign: "left", textBaseline: "top", fillStyle: colours.text });
  for (const place of order) {
    const [[x, y], { width }] = [points[place], ctx.measureText(names[place])];
    const corners = [y - size / 2, y - 1.5 * size, y + size / 2].flatMap((top) => [x + 0.6 * size, x - 0.6 * size - width].map((left) => [left, top, left + width, top + size]));
    const isClear = (box) => points.every((point, other) => other === place || gap(box, point) > gap(box, [x, y]) + size / 2);
    const box = corners.find((one) => fits(one) && isFree(one) && isClear(one));
    if (box) ctx.fillText(names[place], box[0], box[1]);
    if (box && taken.push(box) - points.length >= MOST_NAMED) break;
  }
  ctx.restore();
}

function drawIntervals(plot, colours, context) {
  const { dated, chosen } = context;
  const y = (value) => plot.valToPos(value, "y", true);
  for (const end of [chosen.low, chosen.high]) level(plot, colours.warn, 1, end);
  const points = dated.map((entry) => [plot.valToPos(new Date(entry.date) / 1000, "x", true), y(entry.estimate)]);
  if (dated.length <= MOST_JOINED) stroke(plot, colours.line, 2, points);
  dated.forEach((entry, place) => stroke(plot, colours.accent, 2, [[points[place][0], y(entry.low)], [points[place][0], y(entry.high)]]));
  drawNames(plot, colours, context, points);
}

function dates(_, ticks, __, ___, step) {
  const written = (tick) => new Date(1000 * tick).toISOString();
  return ticks.map((tick) => written(tick).slice(0, 10) + (step < DAY ? `\n${written(tick).slice(11, step < 60 ? 19 : 16)} UTC` : ""));
}

const options = (colours, latest) => ({
  padding: [16, 40, 0, 0],
  tzDate: (seconds) => uPlot.tzDate(new Date(1000 * seconds), "Etc/UTC"),
  scales: {
    x: { range: (_, first, last) => (first === last ? [first - DAY, last + DAY] : padded([first - 5, last + 5], 0.04)) },
    y: { range: () => padded([...latest().dated, latest().chosen].flatMap((entry) => [entry.low, entry.high]), 0.08) },
  },
  axes: [axis(colours, { values: dates, space: 80 }), axis(colours)],
  series: [
    {},
    { paths: () => null, points: { show: true, size: 7, stroke: colours.text, fill: colours.text } },
    { paths: () => null, points: { show: true, size: 9, width: 2, stroke: colours.accent, fill: colours.card } },
  ],
  hooks: { drawAxes: [(plot) => drawIntervals(plot, colours, latest())] },
});

export function Timeline({ entries, chosen, scale, names }) {
  const [hovered, setHovered] = useState(null);
  const dated = useMemo(() => entries.filter((entry) => entry.date).sort((a, b) => new Date(a.date) - new Date(b.date)), [entries]);
  const data = useMemo(() => {
    const scores = (exact) => dated.map((entry) => (isExact(entry) === exact ? entry.estimate : null));
    return [dated.map((entry) => new Date(entry.date) / 1000), scores(true), scores(false)];
  }, [dated, chosen]);
  if (!dated.length) return html`<p class="notice">None of these models has a date, so there is no chart. A history gets dates from a column “date”.</p>`;
  const entry = dated[hovered] ?? (chosen.date ? chosen : dated.at(-1));
  const undated = entries.length - dated.length;
  return html`<${Chart} options=${options} data=${data} context=${{ dated, chosen }} onHover=${setHovered} description="The scores of ${dated.length} models by date. The table below lists them." />
    <ul class="key">${Object.entries(names).map(([mark, name]) => html`<li><i class=${mark}></i>${name}</li>`)}</ul>
    <p class="small">${entry.name}, ${entry.date.slice(0, 10)}: ${score(entry.estimate, scale)} ${!isExact(entry) && `(${interval(entry, scale)})`}</p>
    ${undated > 0 && html`<p class="notice">The chart lacks ${counted(undated, "model")} without a date, which ${undated === 1 ? "is" : "are"} last in the table.</p>`}`;
}
